"""Parses the text of single cells: numbers, units and times."""
