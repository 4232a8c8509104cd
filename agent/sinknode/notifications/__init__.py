"""Delivers alerts through Apprise, from a durable queue."""
