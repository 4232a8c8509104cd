"""Checks that need all values of a trace."""
