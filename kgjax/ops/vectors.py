"""Vectors as directions."""

from jaxtyping import Array, Float


def unit(vectors: Float[Array, "*rows width"]) -> Float[Array, "*rows width"]:
    """Vectors of length 1. Zero stays zero, with a finite gradient."""
    return vectors * ((vectors * vectors).sum(-1, keepdims=True) + 1e-12) ** -0.5
