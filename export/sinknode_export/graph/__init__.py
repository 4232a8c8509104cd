"""Turns the exported graph of one slot into the graph that the agent runs over many slots."""
