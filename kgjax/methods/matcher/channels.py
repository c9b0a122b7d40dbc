"""The matcher's channels: each proposes candidate pairs, and says how alike a pair is."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from kgjax.data import GraphPair, Links
from kgjax.evaluation.matching import Evidence, Weights
from kgjax.ops.candidates import Features, candidate_pairs, distinct_pairs, pair_dots, unit_rows
from kgjax.ops.pairs import shared_features as shared

# Dense vectors are compared pair by pair, so beyond this they only judge others' candidates.
MOST_DENSE_PAIRS = 2**32
_PROFILE_WIDTH = 64
_LEAST_TRUST = 0.1
# Profiles are fitted to the training links, so those cannot measure it.
_PROFILE_TRUST = 0.25


class View(NamedTuple):
    """Both graphs in one space of features."""

    channel: str
    left: Features
    right: Features
    # Whether the rows count shared things, and are not of unit length.
    counts: bool
    # From 0 to 1: how much better than chance it tells the training links.
    trust: float = 1.0

    @property
    def prior(self) -> list[float]:
        return [4.0, 0.5] if self.counts else [8.0 * self.trust]


class Channels:
    """`vectors` holds unit rows of both graphs for each channel that no match changes.

    `top` is how many candidates a channel puts forward for each entity.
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
    ):
        self.pair, self._has_neighbours, self._top = pair, neighbours, top
        # Each graph's entities outside the training links.
        self.free = [
            np.setdiff1d(np.arange(size), ids)
            for size, ids in zip(pair.shape, pair.train.T, strict=True)
        ]
        self._values = shared.value_mentions(pair) if values else None
        self._profiles = [_main_directions(shared.profile(s)) for s in pair.sides if profiles]
        self._fixed = [
            View(name, both[0], both[1], counts=False, trust=_trust(both, pair.train))
            for name, both in vectors.items()
        ]
        if self._values:
            self._fixed.append(View("values", *shared.untyped(*self._values), counts=True))

    def views(self, anchors: Links) -> list[View]:
        """The views that hold once these pairs are taken to be the same."""
        views, mentioned = list(self._fixed), {"values": self._values}
        if self._has_neighbours:
            left, right = map(shared.neighbour_mentions, self.pair.sides, anchors.T)
            mentioned["neighbours"] = left, right
            views.append(View("neighbours", *shared.untyped(left, right), counts=True))
        for channel, both in mentioned.items():
            if both:
                expected_right, right_rows = shared.typed(both[0], both[1], anchors)
                expected_left, left_rows = shared.typed(both[1], both[0], anchors[:, ::-1])
                views.append(View(channel, expected_right, right_rows, counts=True))
                views.append(View(channel, left_rows, expected_left, counts=True))
        if self._profiles:
            left_rows, right_rows = self._profiles
            known = left_rows[anchors[:, 0]]
            ridge = known.T @ known + np.eye(known.shape[1], dtype=np.float32)
            expected = left_rows @ np.linalg.solve(ridge, known.T @ right_rows[anchors[:, 1]])
            rows = unit_rows(expected), unit_rows(right_rows)
            views.append(View("profiles", *rows, counts=False, trust=_PROFILE_TRUST))
        return views

    def candidates(self, views: list[View]) -> Links:
        """The pairs outside the training links that some channel, or all together, put forward."""
        found = [self._fixed_candidates]
        if counted := [view for view in views if view.counts]:
            left = sparse.hstack([unit_rows(view.left) for view in counted], "csr")
            right = sparse.hstack([unit_rows(view.right) for view in counted], "csr")
            found.append(self._proposed(left, right))
        return distinct_pairs(*found)

    @functools.cached_property
    def _fixed_candidates(self) -> Links:
        views = [
            view
            for view in self._fixed
            if not view.counts
            and (sparse.issparse(view.left) or np.prod(self.pair.shape) <= MOST_DENSE_PAIRS)
        ]
        # A channel that is no better than chance would only add work, unless there is no other.
        has_others = self._has_neighbours or self._values
        views = [view for view in views if view.trust >= _LEAST_TRUST or not has_others]
        found = (self._proposed(view.left, view.right) for view in views)
        return distinct_pairs(np.empty((0, 2), np.int32), *found)

    def _proposed(self, left: Features, right: Features) -> Links:
        free_left, free_right = self.free
        found = candidate_pairs(left[free_left], right[free_right], self._top)
        return np.column_stack([free_left[found[:, 0]], free_right[found[:, 1]]])


def evidence_of(views: list[View], pairs: Links) -> Evidence:
    """For each view the cosine, and if it counts things, also the log of how much is shared."""
    columns = []
    for _, left, right, counts, *_ in views:
        dots = pair_dots(left, right, pairs)
        if counts:
            lengths = [
                np.sqrt((rows * rows).sum(axis=1))[ids]
                for rows, ids in zip((left, right), pairs.T, strict=True)
            ]
            columns += [dots / np.maximum(lengths[0] * lengths[1], 1e-12), np.log1p(dots)]
        else:
            columns.append(dots)
    return np.stack(columns, axis=1, dtype=np.float32)


def prior_weights(views: list[View]) -> Weights:
    return np.array([*(weight for view in views for weight in view.prior), -6.0])


def contributions(
    views: list[View], pairs: Links, weights: Weights
) -> dict[str, Float[np.ndarray, " pairs"]]:
    """What each channel adds to each pair's logit."""
    terms = evidence_of(views, pairs) * weights[:-1].astype(np.float32)
    channels = np.array([view.channel for view in views for _ in view.prior])
    return {str(name): terms[:, channels == name].sum(axis=1) for name in dict.fromkeys(channels)}


def _trust(both: Sequence[Features], links: Links) -> float:
    """Opaque ids are spelled alike only by chance, which few validation links could not show."""
    left, right = np.random.default_rng(0).permutation(links).T
    links, others = np.column_stack([left, right]), np.column_stack([left, np.roll(right, 1)])
    own, chance = (pair_dots(both[0], both[1], pairs) for pairs in (links, others))
    wins = np.sign(own - chance)[(own != 0) | (chance != 0)]
    # With hardly any links, a channel keeps the benefit of the doubt.
    return max(0.0, float(wins.sum() + 2) / (len(wins) + 2))


def _main_directions(profiles: sparse.csr_array) -> Float[np.ndarray, "entities width"]:
    from sklearn.utils.extmath import randomized_svd

    rows, strengths, _ = randomized_svd(
        unit_rows(profiles), _PROFILE_WIDTH, n_iter=2, random_state=0
    )
    return ((rows - rows.mean(0)) * strengths).astype(np.float32)
