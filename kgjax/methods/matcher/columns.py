"""Which attributes of the two sides correspond, and how well a pair agrees on each."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from kgjax.data import GraphPair, Links, Side
from kgjax.data.literals import Kind
from kgjax.methods.matcher.lookalikes import Findings
from kgjax.methods.matcher.terms import Term
from kgjax.methods.matcher.texts import Texts
from kgjax.ops.deferred import sparse
from kgjax.ops.nearest import pair_dots
from kgjax.ops.pairs.sinkhorn import PerPair
from kgjax.ops.pairs.spelling import marks

# Of each side, the attributes that most entities have; and of their pairs, the strongest.
_MOST_ATTRIBUTES, _MOST_CORRESPONDING = 40, 12
_SAMPLE, _LEAST_SUPPORT = 2000, 3
_LEAST_STRENGTH = 0.12
# What agreeing on an attribute of strength 1 adds to the logit, before anything is learned.
_PRIOR = 2.0
# As if this many more matched pairs had had both attributes, and agreed no better than chance.
_DOUBT = 5
_YEARS = 1000, 2100


class Correspondence(NamedTuple):
    """`matched` and `chance` are the mean agreement of matched pairs and of others, from 0 to 1."""

    left: int
    right: int
    matched: float
    chance: float
    strength: float
    # The matched pairs in the sample that have both attributes.
    support: int


class Columns:
    """Two numbers or dates agree by their closeness, and anything else by its letter triples."""

    def __init__(self, pair: GraphPair, texts: Texts):
        self._pair, self._texts = pair, texts
        self._numbers = functools.cache(lambda side, field: _numbers(pair.sides[side], field))
        self._rows = functools.lru_cache(2 * _MOST_ATTRIBUTES)(texts.field)
        self._fields = [_usual_fields(side) for side in pair.sides]

    def corresponding(self, matched: Links) -> list[Correspondence]:
        """Each attribute with the other side's that agrees with it best, most used first."""
        matched = sample_of(matched)
        left, right = (
            _presence(side)[ids][:, list(fields)]
            for side, ids, fields in zip(self._pair.sides, matched.T, self._fields, strict=True)
        )
        together = np.argwhere((left.T @ right).toarray() >= _LEAST_SUPPORT)
        names = [list(fields) for fields in self._fields]
        found = (self._measure(names[0][a], names[1][b], matched) for a, b in together)
        best: dict[tuple[int, int], Correspondence] = {}
        for one in sorted(filter(None, found), key=lambda x: -x.strength):
            best.setdefault((0, one.left), one)
            best.setdefault((1, one.right), one)
        return sorted(set(best.values()), key=lambda x: (-x.strength * x.support, x))

    def _measure(self, left: int, right: int, matched: Links) -> Correspondence | None:
        same = self.agreement(left, right, matched)
        matched, same = matched[~np.isnan(same)], same[~np.isnan(same)]
        if not len(matched):
            return None
        others = np.column_stack([matched[:, 0], np.roll(matched[:, 1], 1)])
        means = float(same.mean()), float(self.agreement(left, right, others).mean())
        strength = (means[0] - means[1]) / max(1 - means[1], 0.1) * len(same) / (len(same) + _DOUBT)
        found = Correspondence(left, right, *means, strength, len(same))
        return found if strength >= _LEAST_STRENGTH else None

    def terms(self, found: list[Correspondence], pairs: Links) -> list[Term]:
        """A missing value says nothing. One that is there counts for or against."""
        terms = []
        for one in found[:_MOST_CORRESPONDING]:
            agreement = self.agreement(one.left, one.right, pairs)
            has_both = ~np.isnan(agreement)
            centred = np.where(has_both, agreement - (one.matched + one.chance) / 2, 0)
            terms += [
                Term("columns", _PRIOR * one.strength, centred),
                Term("columns", 0.0, has_both * np.float32(0.5)),
            ]
        return terms

    def findings(self, matched: Links) -> list[Findings]:
        """How well these pairs agree. A text that stands in another column agrees all the same."""
        found = []
        for left, right, *_ in self.corresponding(matched)[:_MOST_CORRESPONDING]:
            if self._fields[0][left] and self._fields[1][right]:
                is_date = self._numbers(0, left).are_times
                found.append(
                    Findings((left, right), False, is_date, self.agreement(left, right, matched))
                )
            else:
                shares = self._texts.found_anywhere(left, right, matched)
                is_name = any(map(_holds_names, self._pair.sides, (left, right)))
                found += [Findings((left, right), is_name, False, share) for share in shares]
        return found

    def agreement(self, left: int, right: int, pairs: Links) -> PerPair:
        """From 0 to 1, and NaN where either value is missing."""
        if self._fields[0][left] and self._fields[1][right]:
            return _closeness(self._numbers(0, left), self._numbers(1, right), pairs)
        rows = self._rows(0, left), self._rows(1, right)
        has = [np.diff(x.indptr)[ids] > 0 for x, ids in zip(rows, pairs.T, strict=True)]
        return np.where(has[0] & has[1], pair_dots(*rows, pairs), np.nan)


class _Numbers(NamedTuple):
    # NaN for an entity without one.
    values: Float[np.ndarray, " entities"]
    are_dates: bool
    are_whole: bool

    @property
    def are_times(self) -> bool:
        """Dates, or numbers that look like years."""
        low, high = np.nanpercentile(self.values, [5, 95])
        return self.are_dates or bool(self.are_whole and _YEARS[0] <= low <= high <= _YEARS[1])


def sample_of(matched: Links) -> Links:
    """Enough pairs to tell which attributes correspond, in no order."""
    return matched[np.random.default_rng(0).permutation(len(matched))[:_SAMPLE]]


def _presence(side: Side) -> sparse.csr_array:
    attributes = side.attributes
    return marks(attributes.entities, attributes.names, (len(side), len(attributes.vocabulary)))


def _usual_fields(side: Side) -> dict[int, bool]:
    """Whether each of the most used attributes holds numbers or dates."""
    attributes = side.attributes
    counts = np.bincount(attributes.names)
    numeric = np.bincount(attributes.names, attributes.kinds != Kind.TEXT)
    usual = np.argsort(-counts, kind="stable")[:_MOST_ATTRIBUTES]
    return {int(field): bool(2 * numeric[field] > counts[field]) for field in usual}


def _holds_names(side: Side, field: int) -> bool:
    """Whether it is called a name, or is where the display names came from."""
    attributes, names = side.attributes, side.graph.entities.names
    if re.search("name|title", attributes.vocabulary.labels[field], re.IGNORECASE):
        return True
    rows = np.flatnonzero(attributes.names == field)[:_SAMPLE]
    return names is not None and bool(
        np.mean(names[attributes.entities[rows]] == attributes.texts[rows]) > 0.5
    )


def _numbers(side: Side, field: int) -> _Numbers:
    attributes = side.attributes
    rows = np.flatnonzero((attributes.names == field) & (attributes.kinds != Kind.TEXT))
    values = np.full(len(side), np.nan)
    values[attributes.entities[rows]] = attributes.values[rows]
    are_dates = np.mean(attributes.kinds[rows] != Kind.NUMBER) > 0.5
    return _Numbers(values, bool(are_dates), bool(np.all(attributes.values[rows] % 1 == 0)))


def _closeness(left: _Numbers, right: _Numbers, pairs: Links) -> np.ndarray:
    """By how seldom two random values are as close: 0 if always, 1 if as seldom as equal."""
    is_by_year = any(x.are_dates and y.are_whole for x, y in ((left, right), (right, left)))

    def gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if is_by_year:
            first, second = np.floor(first), np.floor(second)
        if left.are_dates or right.are_dates:
            return np.abs(first - second)
        return np.abs(first - second) / np.maximum(np.abs(first) + np.abs(second), 1e-300)

    rng = np.random.default_rng(0)
    drawn = (rng.choice(x.values[~np.isnan(x.values)], _SAMPLE) for x in (left, right))
    by_chance = np.sort(gaps(*drawn))
    found = gaps(left.values[pairs[:, 0]], right.values[pairs[:, 1]])
    as_close, equal = (by_chance.searchsorted(x, "right") + 1 for x in (found, 0))
    surprise = np.log((_SAMPLE + 1) / as_close) / max(np.log((_SAMPLE + 1) / equal), 1e-6)
    return np.where(np.isnan(found), np.nan, surprise).astype(np.float32)
