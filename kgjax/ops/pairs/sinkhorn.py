"""Shares each entity out among its candidates, on a list of pairs."""

import numpy as np
from jaxtyping import Bool, Float

from kgjax.data import Links
from kgjax.ops.deferred import sparse

PerPair = Float[np.ndarray, " pairs"]

_LARGEST_LOGIT = 200.0


def sinkhorn(pairs: Links, logits: PerPair, iterations: int = 30) -> PerPair:
    """Scales exp(logits) until each entity's pairs, with its choice of no partner, add up to 1.

    That choice has the logit 0.

    >>> sinkhorn(np.array([[0, 0]]), np.log([2.0])).round(3).tolist()
    [0.5]
    """
    left, right = pairs.T
    kernel = np.exp(np.minimum(logits, _LARGEST_LOGIT, dtype=np.float64))
    matrix = sparse.csr_array((kernel, (left, right)), tuple(pairs.max(axis=0, initial=0) + 1))
    right_scale = np.ones(matrix.shape[1])
    for _ in range(iterations):
        right_scale = 1 / (1 + matrix.T @ (1 / (1 + matrix @ right_scale)))
    return kernel * right_scale[right] / (1 + matrix @ right_scale)[left]


def is_mutual_best(pairs: Links, scores: PerPair) -> Bool[np.ndarray, " pairs"]:
    """Whether a pair is the one best of both its entities. A tie has no winner."""
    is_best = np.ones(len(pairs), bool)
    for ids in pairs.T:
        best = np.full(ids.max(initial=0) + 1, -np.inf)
        np.maximum.at(best, ids, scores)
        is_top = scores == best[ids]
        is_best &= is_top & (np.bincount(ids, is_top)[ids] == 1)
    return is_best
