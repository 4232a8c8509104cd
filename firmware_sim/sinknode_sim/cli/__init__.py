"""Subcommands that simulate motes."""
