"""A library that is slow to import, and that a short command may not need."""

from etils import epy

with epy.lazy_imports():
    from scipy import sparse

__all__ = ["sparse"]
