"""Injects faults and events into traces."""
