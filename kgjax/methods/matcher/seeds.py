"""The first seeds, where nobody gave any: pairs that one channel alone is clear about."""

import numpy as np

from kgjax.data import Links
from kgjax.ops.pairs.beliefs import places_among_rivals
from kgjax.ops.pairs.sinkhorn import PerPair

# The most that a runner-up may have of the best score.
_CLOSEST_RIVAL = 0.7


def clear_pairs(pairs: Links, scores: PerPair, least: float) -> Links:
    """The pairs that score at least `least`, and well above any other of either entity.

    >>> pairs = np.array([[0, 0], [0, 1], [1, 2], [1, 3], [2, 4]])
    >>> clear_pairs(pairs, np.array([0.9, 0.2, 0.9, 0.8, 0.1]), 0.5).tolist()
    [[0, 0]]
    """
    is_clear = scores >= least
    for ids in pairs.T:
        places, runners_up = places_among_rivals(ids, scores), np.zeros(ids.max(initial=0) + 1)
        runners_up[ids[places == 1]] = scores[places == 1]
        is_clear &= (places == 0) & (runners_up[ids] <= _CLOSEST_RIVAL * scores)
    return pairs[is_clear]
