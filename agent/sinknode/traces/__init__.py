"""Reads trace files as readings."""
