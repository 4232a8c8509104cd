"""Traffic matrix completion."""
