"""Publishes a trace through a lossy channel."""
