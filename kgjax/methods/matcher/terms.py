"""The evidence for candidate pairs, as the terms of a linear logit."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from kgjax.ops.pairs.sinkhorn import PerPair


class Term(NamedTuple):
    """One kind of evidence, for some pairs."""

    channel: str
    # What a unit of it adds to the logit, before anything is learned.
    prior: float
    values: PerPair


def evidence_of(terms: Sequence[Term]) -> Float[np.ndarray, "pairs terms"]:
    return np.stack([term.values for term in terms], axis=1, dtype=np.float32)


def taken(terms: Sequence[Term], rows: Bool[np.ndarray, " pairs"]) -> list[Term]:
    return [term._replace(values=term.values[rows]) for term in terms]


def weighted_sum(terms: Sequence[Term], weights: Iterable[float]) -> PerPair:
    parts = (term.values * np.float32(x) for term, x in zip(terms, weights, strict=True))
    return functools.reduce(np.add, parts)


def contributions(terms: Sequence[Term], weights: Float[np.ndarray, " _"]) -> dict[str, PerPair]:
    """What each channel adds to each pair's logit. An offset may follow the terms' weights."""
    found: dict[str, PerPair] = {}
    for term, weight in zip(terms, weights, strict=False):
        added = term.values.astype(np.float32) * np.float32(weight)
        found[term.channel] = added + found.get(term.channel, 0)
    return found
