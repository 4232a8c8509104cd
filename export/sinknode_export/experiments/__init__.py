"""Experiments behind `sinknode reproduce`."""
