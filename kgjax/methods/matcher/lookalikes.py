"""Two kinds of lookalikes that weighing the evidence gets wrong: copies, and near twins."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, UInt64

from kgjax.data import Links
from kgjax.data.keys import pair_keys
from kgjax.ops.pairs.sinkhorn import PerPair

# Slips go together even in true pairs, since some records are written more carelessly than others.
_TOLERANCE = 3.0
_LEAST_TWINS = 3
# A value differs if it agrees this much less than the median pair's, or than nearly all pairs'.
_SLACK, _QUANTILES = 0.02, (0.5, 0.03)
# The chance that two near twins are the same, if they differ on a name and a date, and if not.
# People move house and prices change, but another name with another birthday is someone else.
_SAME_DESPITE_NAME_AND_DATE, _SAME_OTHERWISE = 0.3, 0.65
# How many of a person's verdicts those chances are worth.
_PRIOR_VERDICTS = 0.7


class Findings(NamedTuple):
    """What two corresponding attributes say of some pairs."""

    attributes: tuple[int, int]
    is_name: bool
    is_date: bool
    # From 0 to 1, and NaN where a value is missing.
    agreement: PerPair


def pooled(pairs: Links, shares: PerPair, contents: list[UInt64[np.ndarray, " _"]]) -> PerPair:
    """The shares, where the first copy of a record takes over half of its other copies' shares.

    Equal records are as likely to be one thing as several. Both sides' copies pair off in order.

    >>> contents = [np.array([5], np.uint64), np.array([7, 7, 8], np.uint64)]
    >>> pooled(np.array([[0, 0], [0, 1], [0, 2]]), np.array([0.4, 0.4, 0.1]), contents).round(1)
    array([0.6, 0.4, 0.1])
    """
    codes = [pd.factorize(side)[0] for side in contents]
    ends = list(zip(codes, pairs.T, strict=True))
    rows = np.flatnonzero(np.logical_or(*((np.bincount(x)[x] > 1)[ids] for x, ids in ends)))
    groups = pd.DataFrame(pairs[rows]).groupby(pair_keys(*(x[ids[rows]] for x, ids in ends)))
    places, copies = groups.rank("dense"), groups.transform("nunique").max(axis=1)
    found = shares.copy()
    found[rows] *= np.where(places[0] == places[1], (1 + copies) / 2, 1)
    return np.minimum(found, 1)


def twin_discounts(
    columns: list[Findings],
    is_link: Bool[np.ndarray, " pairs"],
    is_rejected: Bool[np.ndarray, " pairs"],
) -> PerPair:
    """What to multiply the chance of each likely pair by, for being one of many near twins.

    Housemates, or a film and its sequel, have no rival if their own partners are missing. They show
    only as a group: a true pair slips on each attribute by itself, while twins differ on two at
    once. So the pairs that agree on one attribute tell how often true pairs differ on another, and
    pairs that differ on it far more often are in doubt. Verdicts on a few of them settle the rest.
    """
    discounts = np.ones(len(is_link))
    for one, other in itertools.permutations(columns, 2):
        if any(np.equal(one.attributes, other.attributes)):
            continue
        is_telling = (one.is_name and other.is_date) or (one.is_date and other.is_name)
        same = _SAME_DESPITE_NAME_AND_DATE if is_telling else _SAME_OTHERWISE
        for twins, explained in _excesses(one, other, ~is_rejected):
            prior = explained + (1 - explained) * same
            yes, no = np.sum(twins & is_link), np.sum(twins & is_rejected)
            share = (yes + _PRIOR_VERDICTS * prior) / (yes + no + _PRIOR_VERDICTS)
            discounts[twins] = np.minimum(discounts[twins], share)
    return discounts


def _excesses(
    one: Findings, other: Findings, may_be_true: Bool[np.ndarray, " pairs"]
) -> Iterator[tuple[Bool[np.ndarray, " pairs"], float]]:
    """The groups of pairs that differ on `one` too often, and the share that slips explain."""
    has_it, lacks_other = ~np.isnan(one.agreement) & may_be_true, np.isnan(other.agreement)
    if not (has_both := has_it & ~lacks_other).any():
        return
    agrees = other.agreement >= np.median(other.agreement[has_both]) - _SLACK
    plain = one.agreement[has_it & agrees]
    # A missing date might have told twins apart. A missing text only leaves less to agree with.
    groups = [~agrees & ~lacks_other] + [lacks_other] * other.is_date
    for least, group in itertools.product(np.quantile(plain, _QUANTILES) - _SLACK, groups):
        usual = _TOLERANCE * (np.sum(plain < least) + 0.5) / (len(plain) + 1)
        twins, expected = group & (one.agreement < least), usual * np.sum(group & has_it)
        if twins.sum() >= max(expected, _LEAST_TWINS):
            yield twins, expected / twins.sum()
