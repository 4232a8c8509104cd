"""Training by running the pipeline on streams with known faults, gaps and events."""
