"""Unrolled networks against their iterative solvers."""
