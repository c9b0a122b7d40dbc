"""Learns the weights of the evidence from the candidates themselves, with or without links.

An entity has one partner at most, so of two candidates that share an entity one is wrong. That
is enough to tell how often pairs with some evidence are right. Expectation maximisation takes
turns: each pair's chance among its rivals, and then a logistic regression on those chances.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from kgjax.data import Links
from kgjax.methods.matching import Evidence, Weights
from kgjax.ops.pairs.beliefs import match_chances
from kgjax.ops.pairs.sinkhorn import PerPair

_QUICK_ITERATIONS = 4
# The offset is all but free.
_OFFSET_PULL = 0.01
_FIRST_STEPS = 8
_MOST_FITTED = 100_000
_MOST_EAGERNESS = 8.0


class Candidates(NamedTuple):
    pairs: Links
    # Whether a person gave the pair as a link; and whether nothing that a person gave decides it.
    is_link: Bool[np.ndarray, " pairs"]
    is_open: Bool[np.ndarray, " pairs"]
    # How many entities each side has.
    shape: tuple[int, int]


def learn(
    candidates: Candidates, evidence: Evidence, prior: Weights, pull: float, turns: int
) -> tuple[Weights, float]:
    """The weights, and what to add to every logit for the share of entities with a partner.

    The last feature is 1, and its weight the offset. `pull` draws the weights to `prior`.
    """
    pairs, is_link, is_open, shape = candidates
    weights, eagerness = prior, 0.0
    pulls = np.append(np.full(len(prior) - 1, pull), _OFFSET_PULL)
    fitted = slice(None, None, len(pairs) // _MOST_FITTED + 1)
    sample, open_pairs = evidence[fitted].astype(np.float64), pairs[is_open]
    chances = is_link.astype(np.float64)
    for turn in range(turns):
        logits = (evidence @ weights.astype(evidence.dtype))[is_open] + eagerness
        chances[is_open] = match_chances(open_pairs, logits, _QUICK_ITERATIONS)
        # The prior may be far from the first fit, and half-way weights would lose the matches.
        weights = weights if turn else np.zeros_like(prior)
        for _ in range(1 if turn else _FIRST_STEPS):
            weights = _newton_step(sample, chances[fitted], weights, prior, pulls)
        eagerness = _eagerness(chances.sum(), shape)
    return weights, eagerness


def _eagerness(matched: float, shape: tuple[int, int]) -> float:
    """The fewer entities are left without a partner, the more it costs to leave two more."""
    alone = np.maximum(1 - matched / np.add(shape, 1), 1e-6)
    return min(float(-np.log(alone).sum()), _MOST_EAGERNESS)


def _newton_step(
    evidence: Evidence, chances: PerPair, weights: Weights, prior: Weights, pulls: Weights
) -> Weights:
    """Of a logistic regression. The step is halved until it is an improvement."""

    def cost(weights: Weights) -> float:
        logits = evidence @ weights
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return softplus.sum() - chances @ logits + pulls @ (weights - prior) ** 2 / 2

    fitted = (1 + np.tanh(evidence @ weights / 2)) / 2
    slope = (fitted - chances) @ evidence + pulls * (weights - prior)
    curvature = (evidence.T * (fitted * (1 - fitted))) @ evidence + np.diag(pulls)
    step, before = np.linalg.solve(curvature, slope), cost(weights)
    tried = (weights - step / 2**halvings for halvings in range(12))
    return next((found for found in tried if cost(found) <= before), weights)
