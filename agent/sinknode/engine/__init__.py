"""The deterministic core: readings and ticks in, outputs out. It uses no clock, socket or disk."""
