"""Numba kernels. Each has a plain form elsewhere, which a test holds it to."""

from etils import epy

# Each loads at its first use, since numba is slow to import and a short command may need none.
with epy.lazy_imports():
    from kgjax.ops.cpu import aggregation, candidates, cones, distances, paths, ranks, rows, updates

__all__ = ["aggregation", "candidates", "cones", "distances", "paths", "ranks", "rows", "updates"]
