"""Status page, reports and metrics."""
