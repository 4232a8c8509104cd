"""Determines which column of a trace has the time, the node, the quantity and the values."""
