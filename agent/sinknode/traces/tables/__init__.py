"""Reads files as headers and rows of cells."""
