"""Takes out of a matching's chances what neighbouring pairs lend each other in a circle."""

from __future__ import annotations

import numpy as np
from jaxtyping import Int

from kgjax.data import GraphPair, Links
from kgjax.ops.pairs.shared_features import adjacency
from kgjax.ops.pairs.sinkhorn import PerPair

_ITERATIONS = 10
_NEARLY_CERTAIN = 1 - 1e-12


def without_echoes(
    pair: GraphPair,
    links: Links,
    found: Int[np.ndarray, "pairs 2"],
    chances: PerPair,
    support: PerPair,
) -> PerPair:
    """The chances of `found`, where `support` of each one's logit came from matched neighbours.

    A round counts every accepted neighbour as certain, even one that was accepted only because of
    this very pair. Here each counts by the chance that it would have without this pair's help.
    """
    both = np.concatenate([found, links])
    left, right = (
        adjacency(side)[ids][:, ids] for side, ids in zip(pair.sides, both.T, strict=True)
    )
    edges = (left * right).tocoo()
    order = np.lexsort((edges.col, edges.row))
    takers, givers = (x[order][(edges.row != edges.col)[order]] for x in (edges.row, edges.col))
    # The edges are symmetric, so this finds each one's opposite.
    opposite = np.lexsort((takers, givers))
    clipped = np.clip(chances, 1 - _NEARLY_CERTAIN, _NEARLY_CERTAIN)
    logits = np.append(np.log(clipped / (1 - clipped)), np.full(len(links), np.inf))
    shares = np.append(np.maximum(support, 0), np.zeros(len(links)))
    shares = (shares / np.maximum(np.bincount(takers, minlength=len(both)), 1))[takers]
    doubts = np.zeros(len(takers))
    for _ in range(_ITERATIONS):
        lost = np.bincount(takers, shares * doubts, len(both))
        alone = (logits - lost)[takers] - shares * (1 - doubts)
        doubts = _chance(-alone)[opposite]
    return _chance(logits - np.bincount(takers, shares * doubts, len(both)))[: len(found)]


def _chance(logits: PerPair) -> PerPair:
    return np.exp(-np.logaddexp(0, -logits))
