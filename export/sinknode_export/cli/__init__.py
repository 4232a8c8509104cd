"""Subcommands that train or score models."""
