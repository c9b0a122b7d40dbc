"""Losses on the unit vectors of linked entities. Row i of `left` is linked to row i of `right`."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from kgjax.objectives.losses import MASKED, masked_mean

Vectors = Float[Array, "links dim"]
Counts = Bool[Array, " links"]
Scalar = Float[Array, ""]


def hinge_loss(left: Vectors, right: Vectors, *, margin: float, where: Counts) -> Scalar:
    """max(0, d - margin) + max(0, margin - d'), for cosine distances.

    d is to the partner, and d' to the row before's, which in a shuffled batch is a random one.
    """
    linked, other = (1 - (left * rows).sum(1) for rows in (right, jnp.roll(right, 1, axis=0)))
    has_other = where & jnp.roll(where, 1) & (len(where) > 1)
    return masked_mean(jax.nn.relu(linked - margin), where) + masked_mean(
        jax.nn.relu(margin - other), has_other
    )


def contrastive_loss(
    left: Vectors, right: Vectors, *, margin: float, where: Counts, negative_weight: float = 1.0
) -> Scalar:
    """The smooth L1 distance of each link's cosine from the margin, and of all other pairs' from 0.

    It is the links' mean plus a multiple of the others' mean.

    >>> float(contrastive_loss(jnp.eye(2), jnp.eye(2), margin=1.5, where=jnp.ones(2, bool)))
    0.125
    """
    left, right = (jnp.where(where[:, None], side, 0) for side in (left, right))
    linked, count = (left * right).sum(1), where.sum(dtype=left.dtype)
    # No cosine passes 1, so each costs half its square. Their sum needs no matrix of all pairs.
    squares = ((left.T @ left) * (right.T @ right)).sum() - (linked**2).sum()
    others = squares / 2 / jnp.maximum(count * (count - 1), 1)
    return masked_mean(optax.huber_loss(linked - margin), where) + negative_weight * others


def info_nce(left: Vectors, right: Vectors, *, temperature: float, where: Counts) -> Scalar:
    """The cross-entropy of picking the partner among the batch, averaged over both directions."""
    logits = jnp.where(where[:, None] & where[None], left @ right.T / temperature, MASKED)
    rivals = (jax.nn.logsumexp(logits, axis=0) + jax.nn.logsumexp(logits, axis=1)) / 2
    return masked_mean(rivals - (left * right).sum(1) / temperature, where)
