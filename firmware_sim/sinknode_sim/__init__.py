"""Simulated motes: replay, radio loss, injected faults and events."""
