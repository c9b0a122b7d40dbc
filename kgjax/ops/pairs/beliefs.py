"""The chance of each candidate pair, when no entity may have two partners."""

import numpy as np
from jaxtyping import Float, Int

from kgjax.data import Links
from kgjax.ops.pairs.sinkhorn import PerPair

# Float64 must still tell a sum of odds from its largest term.
_LARGEST_LOGIT = 30.0
_CROWD = 5


def match_chances(pairs: Links, logits: PerPair, iterations: int = 12) -> PerPair:
    """Each pair's marginal over the matchings, which weigh exp(the sum of their pairs' logits).

    This is belief propagation, which is exact where the pairs form no cycle.

    >>> match_chances(np.array([[0, 0], [0, 1]]), np.log([3.0, 1.0])).round(3).tolist()
    [0.6, 0.2]
    """
    left, right = (ids.astype(np.intp) for ids in pairs.T)
    odds = np.exp(np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT, dtype=np.float64))
    from_right = np.ones(len(odds))
    for _ in range(iterations):
        from_left = odds / _rivalry(left, odds * from_right)
        from_right = 1 / _rivalry(right, from_left)
    odds /= _rivalry(left, odds * from_right)
    odds *= from_right
    return odds / (1 + odds)


def _rivalry(ids: Int[np.ndarray, " pairs"], odds: PerPair) -> PerPair:
    """The odds of an entity's other pairs, and 1 for having no partner."""
    return np.bincount(ids, odds)[ids] - odds + 1


def crowding(
    pairs: Links, scores: PerPair, shape: tuple[int, int]
) -> list[Float[np.ndarray, " _"]]:
    """For each entity of either side, the mean score of the few candidates after its best.

    Those are not its partner, so they show what a score is worth in its neighbourhood.
    """
    found = []
    for ids, size in zip(pairs.T, shape, strict=True):
        places = places_among_rivals(ids, scores)
        totals = np.bincount(ids, scores * ((places > 0) & (places <= _CROWD)), size)
        found.append((totals / _CROWD).astype(np.float32))
    return found


def best_places(pairs: Links, scores: PerPair) -> Int[np.ndarray, " pairs"]:
    """The better of each pair's places among the rivals of its two entities."""
    return np.minimum(*(places_among_rivals(ids, scores) for ids in pairs.T))


def places_among_rivals(
    ids: Int[np.ndarray, " pairs"], scores: PerPair
) -> Int[np.ndarray, " pairs"]:
    """Each pair's place among those of its entity, from 0 for the best.

    >>> places_among_rivals(np.array([4, 4, 2]), np.array([0.1, 0.7, 0.3])).tolist()
    [1, 0, 0]
    """
    # One sort of integers is several times as fast as a sort by two keys.
    falling = (scores.max(initial=0) - scores).astype(np.float32).view(np.int32)
    order = np.argsort(ids.astype(np.int64) << 32 | falling, kind="stable")
    counts = np.bincount(ids)
    places = np.empty(len(ids), np.int32)
    places[order] = np.arange(len(ids)) - (np.cumsum(counts) - counts)[ids[order]]
    return places
