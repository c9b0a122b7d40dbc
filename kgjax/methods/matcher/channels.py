"""The matcher's channels: each proposes candidate pairs, and says how alike a pair is."""

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kgjax.data import GraphPair, Links
from kgjax.data.pairs import no_links
from kgjax.methods.matcher.terms import Term
from kgjax.ops.nearest import Features, candidate_pairs, distinct_pairs, pair_dots, unit_rows
from kgjax.ops.pairs import profiles as kinds
from kgjax.ops.pairs import shared_features as shared
from kgjax.runtime.hardware import Hardware

# Dense vectors are compared pair by pair, so beyond this they only judge others' candidates.
MOST_DENSE_PAIRS = 2**32
# Profiles propose candidates in every round, so they get a lower limit and a shorter list.
_MOST_PROFILE_PAIRS, _PROFILE_CANDIDATES = 2**28, 5
_LEAST_TRUST = 0.1
_SECOND = "second neighbours"
# These are made from the matched pairs, so those cannot measure them.
_PROFILE_TRUST, _SECOND_TRUST = 0.25, 0.4


class View(NamedTuple):
    """Both graphs in one space of features."""

    channel: str
    left: Features
    right: Features
    # Whether the rows count shared things, and are not of unit length.
    counts: bool
    # From 0 to 1: how much better than chance it tells the training links.
    trust: float = 1.0


class Channels:
    """`vectors` holds unit rows of both graphs for each channel that no match changes.

    `top` is how many candidates a channel puts forward for each entity. The entities of `settled`
    get none. It is ready for use once it is `seeded`.
    """

    def __init__(
        self,
        pair: GraphPair,
        vectors: Mapping[str, Sequence[Features]],
        *,
        neighbours: bool,
        values: bool,
        profiles: bool,
        top: int,
        settled: Links,
        hardware: Hardware | None,
    ):
        self._hardware, self._vectors = hardware, vectors
        self.pair, self.has_neighbours, self._top = pair, neighbours, top
        self.free = [
            np.setdiff1d(np.arange(size), ids)
            for size, ids in zip(pair.shape, settled.T, strict=True)
        ]
        self.values = shared.value_mentions(pair) if values else None
        self._profiles = [kinds.profiles(side) for side in pair.sides if profiles]
        self._fixed: list[View] = []
        self._proposals: dict[str, Links] = {}

    def seeded(self, seeds: Links) -> "Channels":
        """A copy for a matching that starts from these pairs. It shares the work done so far."""
        found, vectors = copy.copy(self), dict(self._vectors)
        if self.has_neighbours:
            vectors[_SECOND] = self._second_neighbours(seeds)
        found._fixed = [
            View(name, both[0], both[1], counts=False, trust=_trust(both, seeds))
            for name, both in vectors.items()
        ]
        if self.values:
            found._fixed.append(View("values", *shared.untyped(*self.values), counts=True))
        return found

    def _second_neighbours(self, matched: Links) -> tuple[Features, Features]:
        left, right = map(shared.second_neighbours, self.pair.sides, matched.T)
        return unit_rows(left), unit_rows(right)

    def proposals(self, channel: str) -> Links:
        """What one of `vectors` puts forward."""
        if channel not in self._proposals:
            left, right = self._vectors[channel]
            is_feasible = sparse.issparse(left) or np.prod(self.pair.shape) <= MOST_DENSE_PAIRS
            self._proposals[channel] = (
                self._proposed(left, right, self.free, self._top) if is_feasible else no_links()
            )
        return self._proposals[channel]

    def views(self, anchors: Links, *, self_taught: bool) -> list[View]:
        """The views that hold once these pairs are taken to be the same.

        If `self_taught`, no pair's profile gains from its being one of them, and they count as
        second neighbours too.
        """
        views, mentioned = list(self._fixed), {"values": self.values}
        if self.has_neighbours:
            left, right = map(shared.neighbour_mentions, self.pair.sides, anchors.T)
            mentioned["neighbours"] = left, right
            views.append(View("neighbours", *shared.untyped(left, right), counts=True))
            if self_taught:
                views.append(
                    View(
                        _SECOND,
                        *self._second_neighbours(anchors),
                        counts=False,
                        trust=_SECOND_TRUST,
                    )
                )
        for channel, both in mentioned.items():
            if both:
                expected_right, right_rows = shared.typed(both[0], both[1], anchors)
                expected_left, left_rows = shared.typed(both[1], both[0], anchors[:, ::-1])
                views.append(View(channel, expected_right, right_rows, counts=True))
                views.append(View(channel, left_rows, expected_left, counts=True))
        if self._profiles:
            correlate = kinds.cross_correlated if self_taught else kinds.correlated
            rows = correlate(self._profiles[0], self._profiles[1], anchors)
            views.append(View("profiles", *rows, counts=False, trust=_PROFILE_TRUST))
        return views

    def candidates(self, views: list[View], anchors: Links) -> Links:
        """The pairs outside the settled ones that some channel, or all together, put forward."""
        found = [self._fixed_candidates]
        if counted := [view for view in views if view.counts]:
            left = sparse.hstack([unit_rows(view.left) for view in counted], "csr")
            right = sparse.hstack([unit_rows(view.right) for view in counted], "csr")
            found.append(self._proposed(left, right, self.free, self._top))
        if self._profiles:
            found += self._by_elimination(views[-1], anchors)
        return distinct_pairs(*found)

    def _proposed(
        self, left: Features, right: Features, among: Sequence[np.ndarray], top: int
    ) -> Links:
        found = candidate_pairs(left[among[0]], right[among[1]], top, self._hardware)
        return np.column_stack([among[0][found[:, 0]], among[1][found[:, 1]]])

    def _by_elimination(self, profiles: View, anchors: Links) -> list[Links]:
        """Entities that share nothing may still be the last unmatched ones of their kind."""
        unmatched = [np.setdiff1d(*ids) for ids in zip(self.free, anchors.T, strict=True)]
        # Whatever was accepted must stay a candidate, now that it is no longer unmatched.
        found = [anchors[np.isin(anchors[:, 0], self.free[0])]]
        if 0 < len(unmatched[0]) * len(unmatched[1]) <= _MOST_PROFILE_PAIRS:
            found.append(
                self._proposed(profiles.left, profiles.right, unmatched, _PROFILE_CANDIDATES)
            )
        return found

    @functools.cached_property
    def _fixed_candidates(self) -> Links:
        # A channel that is no better than chance would only add work, unless there is no other.
        has_others = self.has_neighbours or self.values
        found = (
            self._proposed(view.left, view.right, self.free, self._top)
            if view.channel == _SECOND
            else self.proposals(view.channel)
            for view in self._fixed
            if not view.counts and (view.trust >= _LEAST_TRUST or not has_others)
        )
        return distinct_pairs(no_links(), *found)


def terms_of(views: list[View], pairs: Links) -> list[Term]:
    """For each view the cosine, and if it counts things, also the log of how much is shared."""
    terms = []
    for channel, left, right, counts, trust in views:
        dots = pair_dots(left, right, pairs)
        if counts:
            lengths = [
                np.sqrt((rows * rows).sum(axis=1))[ids]
                for rows, ids in zip((left, right), pairs.T, strict=True)
            ]
            cosines = dots / np.maximum(lengths[0] * lengths[1], 1e-12)
            terms += [Term(channel, 4.0, cosines), Term(channel, 0.5, np.log1p(dots))]
        else:
            terms.append(Term(channel, 8.0 * trust, dots))
    return terms


def _trust(both: Sequence[Features], links: Links) -> float:
    """Opaque ids are spelled alike only by chance, which few validation links could not show."""
    left, right = np.random.default_rng(0).permutation(links).T
    links, others = np.column_stack([left, right]), np.column_stack([left, np.roll(right, 1)])
    linked, chance = (pair_dots(both[0], both[1], pairs) for pairs in (links, others))
    wins = np.sign(linked - chance)[(linked != 0) | (chance != 0)]
    # With hardly any links, a channel keeps the benefit of the doubt.
    return max(0.0, float(wins.sum() + 2) / (len(wins) + 2))
