"""Scores a method on a site."""
