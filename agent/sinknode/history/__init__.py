"""Past clean values and incidents, stored in SQLite for the status page, reports and `sinknode incidents`."""
