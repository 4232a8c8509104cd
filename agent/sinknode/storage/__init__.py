"""The state directory: journal, snapshots and output queue."""
