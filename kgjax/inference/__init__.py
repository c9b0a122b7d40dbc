"""A saved model at work."""

from kgjax.inference.model import Model

__all__ = ["Model"]
