"""Learns a classifier from many old labels and a few new ones."""
