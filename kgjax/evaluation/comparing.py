"""Whether two models differ on the same test facts."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from kgjax.evaluation.ranking import bootstrap_interval, metric_by_query

# Each of a model's runs, then each side that is asked for, then each fact or link.
RunRanks = Float[np.ndarray, "_runs sides facts"]


class Difference(NamedTuple):
    """A mean, and the ends of its 95% interval."""

    mean: float
    low: float
    high: float


def by_side(ranks: pd.DataFrame) -> Float[np.ndarray, "sides facts"]:
    """A table of `evaluate`'s ranks as an array. A pair's links have one side."""
    return ranks["rank"].to_numpy(np.float32).reshape(2 if "side" in ranks else 1, -1)


def paired_difference(ranks: RunRanks, baseline: RunRanks, metric: str) -> Difference:
    """One model's metric less another's. A model is the mean of its runs.

    The interval is over resampled facts. Both models are judged on each resample, so facts that
    are hard for both add no doubt. If both have several runs, it also covers Welch's interval
    over those.

    >>> paired_difference(np.array([[[1.0, 2.0]]]), np.array([[[2.0, 2.0]]]), "mrr")
    Difference(mean=0.25, low=0.0, high=0.5)
    """
    ours, theirs = (metric_by_query(each, metric).mean(axis=1) for each in (ranks, baseline))
    gaps = ours.mean(axis=0) - theirs.mean(axis=0)
    low, high = bootstrap_interval(gaps, np.random.default_rng(0))
    runs = ours.mean(axis=1), theirs.mean(axis=1)
    if min(map(len, runs)) > 1 and any(np.ptp(each) for each in runs):
        from scipy import stats

        errors = np.array([each.var(ddof=1) / len(each) for each in runs])
        freedom = errors.sum() ** 2 / (errors**2 / [len(each) - 1 for each in runs]).sum()
        over_seeds = stats.t.interval(0.95, freedom, gaps.mean(), errors.sum() ** 0.5)
        low, high = min(low, over_seeds[0]), max(high, over_seeds[1])
    return Difference(float(gaps.mean()), float(low), float(high))
