"""Predicts the quality of links that were never measured."""
