"""Whether two models differ on the same test facts."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from kgjax.evaluation.ranking import bootstrap_interval, metric_by_query

# Each of a model's runs, then each side that is asked for, then each fact or link.
RunRanks = Float[np.ndarray, "_runs sides facts"]


class Difference(NamedTuple):
    """A mean, and the ends of its 95% interval."""

    mean: float
    low: float
    high: float


def paired_difference(ranks: RunRanks, baseline: RunRanks, metric: str) -> Difference:
    """One model's metric less another's, over resampled facts.

    Both are judged on each resample, so facts that are hard for both add no doubt. A model is the
    mean of its runs, and the interval leaves out how another seed might have differed.

    >>> paired_difference(np.array([[[1.0, 2.0]]]), np.array([[[2.0, 2.0]]]), "mrr")
    Difference(mean=0.25, low=0.0, high=0.5)
    """
    ours, theirs = (metric_by_query(each, metric).mean(axis=(0, 1)) for each in (ranks, baseline))
    gaps = ours - theirs
    return Difference(float(gaps.mean()), *bootstrap_interval(gaps, np.random.default_rng(0)))
