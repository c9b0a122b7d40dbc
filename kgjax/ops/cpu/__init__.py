"""Numba kernels. Each has a plain form elsewhere, which a test holds it to."""
