"""The evaluation protocol for a pair of graphs: rank each left entity's partner."""

import dataclasses
import functools
import time
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from kgjax.data import SPLITS, GraphPair, Links
from kgjax.data.keys import expand_spans, join
from kgjax.data.pairs import SIDES, are_linked, no_links
from kgjax.evaluation.calibration import reliability
from kgjax.evaluation.ranking import bootstrap_intervals, rank_metrics, require_finite
from kgjax.ops.deferred import sparse
from kgjax.ops.nearest import candidate_pairs, distinct_pairs, lookup, pair_dots, similarities
from kgjax.ops.pairs.names import name_features
from kgjax.ops.tiles import queries_per_tile, tiles
from kgjax.runtime import devices
from kgjax.runtime.hardware import Hardware

Ranks = Float[np.ndarray, " links"]
Candidates = Bool[np.ndarray, " right"]

_CUTOFFS = (1, 3, 5, 10)
# The probabilities from which a pair counts as a match, and as a sure one.
LIKELY, SURE = 0.5, 0.9
_NAME_CANDIDATES = 10


class Matching(NamedTuple):
    """No entity is in two pairs."""

    pairs: Links
    probabilities: Float[np.ndarray, " pairs"]


class PairScores(Protocol):
    """A score for every pair of a left and a right entity. Higher is better."""

    def of(self, pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, " pairs"]: ...

    def rank(self, links: Links, candidates: Candidates) -> Ranks:
        """Each link's right entity among the candidates, of which it is one. Ties share a rank."""


@dataclasses.dataclass(frozen=True, eq=False)
class CosineScores:
    """The products of unit vectors."""

    left: Float[np.ndarray, "left dim"]
    right: Float[np.ndarray, "right dim"]
    hardware: Hardware | None = None

    def of(self, pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, " pairs"]:
        return pair_dots(self.left, self.right, pairs)

    def rank(self, links: Links, candidates: Candidates) -> Ranks:
        table, places = devices.put(self.right[candidates]), np.cumsum(candidates) - 1
        ranks = np.empty(len(links))
        for span, tile in tiles(links, queries_per_tile(len(links), len(table), self.hardware)):
            scores = devices.to_host(similarities(self.left[tile[:, 0]], table))[: len(ranks[span])]
            require_finite(np.isfinite(scores))
            link_scores = scores[np.arange(len(scores)), places[links[span, 1]], None]
            ranks[span] = (
                np.count_nonzero(scores > link_scores, 1)
                + np.count_nonzero(scores >= link_scores, 1)
                + 1
            ) / 2
        return ranks


class ListedScores:
    """Positive scores for some pairs. All others tie below them."""

    def __init__(self, pairs: Links, scores: Float[np.ndarray, " pairs"], shape: tuple[int, int]):
        require_finite(np.isfinite(scores))
        self._matrix = sparse.csr_array((scores, tuple(pairs.T)), shape)
        self._matrix.eliminate_zeros()

    def of(self, pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, " pairs"]:
        return lookup(self._matrix, *pairs.T)

    def rank(self, links: Links, candidates: Candidates) -> Ranks:
        matrix, link_scores = self._matrix, self.of(links)
        rows, entries = expand_spans(matrix.indptr[links[:, 0]], matrix.indptr[links[:, 0] + 1])
        counts, scores = candidates[matrix.indices[entries]], matrix.data[entries]
        above, level = (
            np.bincount(rows, counts & x, len(links))
            for x in (scores > link_scores[rows], scores >= link_scores[rows])
        )
        return (above + np.where(link_scores > 0, level, candidates.sum()) + 1) / 2


@dataclasses.dataclass(frozen=True, eq=False)
class PairEvaluator:
    """`max_queries` ranks the links of a fixed sample of that many left entities; 0 ranks all."""

    pair: GraphPair
    max_queries: int = 0
    hardware: Hardware = dataclasses.field(default_factory=Hardware.detect)

    def ranks(self, scores: PairScores, split: str, *, among_answers: bool = False) -> Ranks:
        """Among all right entities that no earlier split links, or else among the split's own."""
        pair, links = self.pair, self.pair.split(split)
        candidates = np.full(len(pair.right), not among_answers)
        for earlier in SPLITS[: SPLITS.index(split)]:
            candidates[pair.split(earlier)[:, 1]] = False
        candidates[links[:, 1]] = True
        links = self._asked(links)
        ranks, link_scores = scores.rank(links, candidates), scores.of(links)
        # An entity's other partners are not its rivals.
        order = np.argsort(links[:, 0], kind="stable")
        rows, others = join(links[:, 0], links[order, 0])
        points = np.sign(link_scores[order[others]] - link_scores[rows]) + 1
        ranks -= (np.bincount(rows, points, len(links)) - 1) / 2
        return np.maximum(ranks, 1)

    def _asked(self, links: Links) -> Links:
        if not self.max_queries:
            return links
        asked = np.random.default_rng(0).permutation(np.unique(links[:, 0]))
        return links[np.isin(links[:, 0], asked[: self.max_queries])]

    def metrics(
        self, scores: PairScores, split: str, *, among_answers: bool = False
    ) -> dict[str, float]:
        return rank_metrics(
            self.ranks(scores, split, among_answers=among_answers), cutoffs=_CUTOFFS
        )

    def validate(self, scores: PairScores) -> dict[str, float]:
        return self.metrics(scores, "valid") if len(self.pair.valid) else {}

    def report(
        self, scores: PairScores, matching: Matching, split: str, *, with_ranks: bool = False
    ) -> dict[str, Any]:
        """A split's metrics, baseline and protocol, as results.json holds them."""
        pair, started = self.pair, time.perf_counter()
        ranked = {split: self.ranks(scores, split)}
        speed = len(ranked[split]) / (time.perf_counter() - started)
        ranked[f"baseline_{split}"] = self.ranks(self._name_scores, split)
        measured, baseline = (rank_metrics(ranks, cutoffs=_CUTOFFS) for ranks in ranked.values())
        results: dict[str, Any] = {
            split: measured,
            f"{split}_paper": self.metrics(scores, split, among_answers=True),
            f"baseline_{split}": baseline,
            "intervals": {key: bootstrap_intervals(ranks[None]) for key, ranks in ranked.items()},
            "protocol": self.protocol(),
            "speed": {"eval_queries_per_second": speed},
        }
        if split == "test":
            results["test_matching"] = self._matching_metrics(matching)
            results["test_calibration"] = reliability(
                matching.probabilities, are_linked(matching.pairs, pair.test)
            )
        if with_ranks:
            ends = zip(SIDES, pair.sides, self._asked(pair.split(split)).T, strict=True)
            labels = {name: side.graph.entities.labels[ids] for name, side, ids in ends}
            results["ranks"] = {split: pd.DataFrame(labels | {"rank": ranked[split]})}
        return results

    def protocol(self) -> dict[str, Any]:
        pair = self.pair
        return {
            "candidates": "all right entities but those of earlier splits",
            "ties": "mean",
            "data": pair.fingerprint()[:16],
            "links": {name: len(pair.split(name)) for name in SPLITS},
            "rejections": len(pair.rejected),
            "coverage": {
                name: side.coverage() for name, side in zip(SIDES, pair.sides, strict=True)
            },
        }

    def cross_validation(self, scores: PairScores, links: Links, found: Matching) -> dict[str, Any]:
        """How each of `links` fared in a matching that did not know it.

        Every entity here has a partner, so wrong matches of those that have none do not show.
        """
        tested = dataclasses.replace(self.pair, train=no_links(), valid=no_links(), test=links)
        ranks = dataclasses.replace(self, pair=tested).ranks(scores, "test")
        matches = found.pairs[found.probabilities >= LIKELY]
        right = int(are_linked(matches, links).sum())
        rates = {
            "precision": right / max(len(matches), 1),
            "recall": right / len(links),
            "f1": 2 * right / (len(matches) + len(links)),
        }
        return {
            "cross_validation": rank_metrics(ranks, cutoffs=_CUTOFFS) | rates,
            "intervals": {"cross_validation": bootstrap_intervals(ranks[None])},
            "cross_validation_calibration": reliability(
                found.probabilities, are_linked(found.pairs, links)
            ),
        }

    def _matching_metrics(self, matching: Matching) -> dict[str, float]:
        """A pair that the links do not list counts as wrong."""
        sure = matching.pairs[matching.probabilities >= SURE]
        right = int(are_linked(sure, self.pair.test).sum())
        return {
            "min_probability": SURE,
            "pairs": len(sure),
            "precision": right / max(len(sure), 1),
            "recall": right / len(self.pair.test),
        }

    @functools.cached_property
    def _name_scores(self) -> ListedScores:
        names = name_features(self.pair)
        pairs = distinct_pairs(candidate_pairs(*names, _NAME_CANDIDATES))
        return ListedScores(pairs, pair_dots(*names, pairs), self.pair.shape)
