"""Classical methods for comparison. Each is fitted to a whole site, which a live agent cannot do."""
