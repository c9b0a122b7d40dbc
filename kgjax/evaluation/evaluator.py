"""The evaluation protocol for one graph: what is ranked, filtered and classified."""

import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from kgjax.data import SPLITS, KnowledgeGraph, Slot, Triples, audit_split
from kgjax.data.graph import no_triples
from kgjax.data.splits.flags import split_flags
from kgjax.errors import KgjaxError
from kgjax.evaluation import classification
from kgjax.evaluation.breakdown import breakdown
from kgjax.evaluation.calibration import fit_platt, probabilities, reliability
from kgjax.evaluation.popularity import Popularity
from kgjax.evaluation.protocol import Protocol
from kgjax.evaluation.ranking import (
    Ranks,
    bootstrap_intervals,
    rank_metrics,
    rank_together,
    require_finite,
    sampled_rank_metrics,
)
from kgjax.evaluation.scorer import Completions, HasMembers, Scorer
from kgjax.ops import AnyArray
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.tiles import queries_per_tile
from kgjax.runtime.hardware import Hardware

logger = logging.getLogger(__name__)

Thresholds = Float[np.ndarray, " relations"]

SIDES = (Slot.HEAD, Slot.TAIL)
# Samples and generated negatives are the same for every model and run.
_PROTOCOL_SEED = 0


@dataclasses.dataclass(eq=False)
class Evaluator:
    """Measures scorers on a graph's splits.

    Attributes:
      graph: gives the splits and, unless `known` does by split, the facts to filter.
      max_queries: ranks a fixed sample of this many queries at most, and classifies one of as
        many triples; 0 takes all.
      fit_triples: fits thresholds on a fixed sample of this many validation facts; 0 takes all.
      filter_valid_by_test: whether test facts filter validation too, and so help choose a model.
      protocol: the filter, the tie rule, and whether unseen entities count.
    """

    graph: KnowledgeGraph
    max_queries: int = 0
    fit_triples: int = 0
    known: Mapping[str, Triples] | None = None
    hardware: Hardware = dataclasses.field(default_factory=Hardware.detect)
    filter_valid_by_test: bool = False
    protocol: Protocol = dataclasses.field(default_factory=Protocol)

    def __post_init__(self) -> None:
        self._filter = functools.cache(self._make_filter)
        self._examples = functools.cache(self._make_examples)
        self._scores: Any = functools.lru_cache(2)(self._score_examples)

    def sample(self, split: str, max_queries: int = 0) -> Triples:
        """The triples to rank. Each makes two queries."""
        triples = self._counted(self.graph.split(split))
        return _at_most(triples, _half(max_queries), _half(self.max_queries))

    @functools.cached_property
    def _is_skipped(self) -> Bool[np.ndarray, " entities"]:
        is_skipped = np.full(self.graph.num_entities, self.protocol.unseen == "skip")
        is_skipped[self.graph.train[:, ::2]] = False
        return is_skipped

    def _counted(self, triples: Triples) -> Triples:
        if self.protocol.unseen == "rank":
            return triples
        is_seen = np.isin(triples[:, Slot.RELATION], self.graph.train[:, Slot.RELATION])
        return triples[is_seen & ~self._is_skipped[triples[:, ::2]].any(axis=1)]

    def rank(self, scorer: Scorer, triples: Triples, split: str = "test") -> Ranks:
        """The ranks of all heads, then of all tails, filtered as that split's are."""
        return self._rank_with_members(scorer, triples, split)[""]

    def _filtered_splits(self, split: str) -> tuple[str, ...]:
        allowed = SPLITS if split == "test" or self.filter_valid_by_test else SPLITS[:2]
        return tuple(name for name in self.protocol.splits if name in allowed)

    def _facts(self, splits: tuple[str, ...]) -> Triples:
        parts = [*map(self.graph.split, splits)]
        if self.known is not None:
            parts = [self.known[split] for split in splits]
        return np.concatenate([no_triples(), *parts])

    def _make_filter(self, split: str, side: Slot) -> AnswerIndex:
        return AnswerIndex(self._counted(self._facts(self._filtered_splits(split))), side)

    def _rank_with_members(self, scorer: Scorer, triples: Triples, split: str) -> dict[str, Ranks]:
        """The scorer's ranks under "", and each member's under its name."""

        def complete(tile: Triples, slot: Slot) -> dict[str, Completions]:
            if not isinstance(scorer, HasMembers):
                return {"": scorer.complete(tile, slot)}
            scores, by_member = scorer.complete_with_members(tile, slot)
            return {"": scores} | by_member

        return self.rank_each(complete, triples, split)

    def rank_each(
        self,
        complete: Callable[[Triples, Slot], dict[str, Completions]],
        triples: Triples,
        split: str,
        num_models: int = 1,
    ) -> dict[str, Ranks]:
        """`rank`, for several models by name whose scores come from one pass."""
        count = self.graph.num_entities
        size = queries_per_tile(len(triples), count * num_models, self.hardware)
        skipped = np.flatnonzero(self._is_skipped)

        def masked(tile: Triples, slot: Slot) -> dict[str, Completions]:
            scores = complete(tile, slot)
            return jax.tree.map(lambda x: _last(x, skipped), scores) if len(skipped) else scores

        heads, tails = (
            rank_together(
                masked, triples, self._filter(split, side), count, size, self.protocol.ties
            )
            for side in SIDES
        )
        found = {name: Ranks(*np.concatenate([heads[name], tails[name]], -1)) for name in heads}
        return {name: x._replace(rivals=x.rivals - len(skipped)) for name, x in found.items()}

    def rehearse(self, scorer: Scorer) -> None:
        """Ranks one tile of the largest size, to find a lack of memory before training does."""
        if len(tile := self.largest_tile()):
            self.rank(scorer, tile, "valid")

    def largest_tile(self) -> Triples:
        """Copies of a fact, as many as are ever ranked at once."""
        longest = max(len(self.sample(split)) for split in ("valid", "test"))
        size = longest and queries_per_tile(longest, self.graph.num_entities, self.hardware)
        return np.tile(self.graph.train[0], (size, 1))

    def validate(self, scorer: Scorer, metric: str, max_queries: int) -> dict[str, float]:
        """Validation metrics, among them `metric`, from no more work than that takes."""
        if not len(self.sample("valid")):
            return {}
        if metric == "accuracy":
            metrics = self.classify(scorer, "valid", self.fit_thresholds(scorer))
            self._scores.cache_clear()
            return metrics
        return rank_metrics(self.rank(scorer, self.sample("valid", max_queries), "valid").filtered)

    def fit_thresholds(self, scorer: Scorer) -> Thresholds | None:
        """Each relation's threshold, or None without true and false validation triples."""
        triples, is_true = self._examples("valid")
        if is_true.all():
            return None
        scores, relations = self._scores(scorer, "valid", Slot.TAIL), triples[:, Slot.RELATION]
        return classification.fit_thresholds(scores, is_true, relations, self.graph.num_relations)

    def fit_calibration(self, scorer: Scorer) -> Float[np.ndarray, "slots 2"] | None:
        """Platt scaling for each slot's queries, from the triples that set the thresholds."""
        is_true = self._examples("valid")[1]
        if is_true.all():
            return None
        head, tail = (fit_platt(self._scores(scorer, "valid", side), is_true) for side in SIDES)
        # A query for a relation scores each triple as a query for its tail would.
        return np.stack([head, tail, tail])

    def classify(
        self, scorer: Scorer, split: str, thresholds: Thresholds | None
    ) -> dict[str, float]:
        triples, is_true = self._examples(split)
        if thresholds is None or is_true.all():
            return {}
        accepted = self._scores(scorer, split, Slot.TAIL) >= thresholds[triples[:, Slot.RELATION]]
        return classification.classification_metrics(accepted, is_true)

    def report(
        self,
        scorer: Scorer,
        split: str,
        thresholds: Thresholds | None,
        calibration: np.ndarray | None = None,
        *,
        with_ranks: bool = False,
    ) -> dict[str, Any]:
        """A split's metrics, baseline and protocol, as results.json holds them.

        `with_ranks` adds `ranks`, with a table of each query's filtered rank.
        """
        triples, popularity = self.sample(split), Popularity(self.graph)
        if not len(triples):
            raise KgjaxError(f"The data has no {split} triples that count.")
        started = time.perf_counter()
        by_member = self._rank_with_members(scorer, triples, split)
        ranks = by_member.pop("")
        members = {f"{name}_{split}": found for name, found in by_member.items()}
        speed = len(ranks.raw) / (time.perf_counter() - started)
        metrics = rank_metrics(ranks.filtered) | self.classify(scorer, split, thresholds)
        bins = self._calibration(scorer, split, calibration)
        ranked = {split: ranks, f"baseline_{split}": self._guesses(popularity, triples, split)}
        ranked |= members
        baseline = rank_metrics(ranked[f"baseline_{split}"].filtered)
        baseline |= self.classify(popularity, split, self.fit_thresholds(popularity))
        audit = audit_split(self.graph, split)
        if metrics["mrr"] <= baseline["mrr"]:
            logger.warning(
                "The model does not beat guessing popular entities: its %s MRR is %.3f against "
                "%.3f. Train for more epochs, or try other settings.",
                *(split, metrics["mrr"], baseline["mrr"]),
            )
        for flag in (flags := split_flags(self.graph, split)):
            logger.warning("%s", flag)
        protocol = audit | {
            "filtered_by": list(self._filtered_splits(split)),
            "data": self.graph.fingerprint()[:16],
            "ranked_triples": len(triples),
            "candidates": self.graph.num_entities,
            "negatives": "given" if len(self.graph.negatives(split)) else "generated",
        }
        return {
            "flags": {split: flags},
            split: metrics,
            f"{split}_raw": rank_metrics(ranks.raw),
            f"{split}_sampled": sampled_rank_metrics(ranks),
            **{key: rank_metrics(found.filtered) for key, found in members.items()},
            **{f"{key}_sampled": sampled_rank_metrics(found) for key, found in members.items()},
            f"baseline_{split}": baseline,
            f"{split}_breakdown": breakdown(
                self.graph, triples, ranks, by_member | {"baseline": ranked[f"baseline_{split}"]}
            ),
            **bins,
            "intervals": {
                key: bootstrap_intervals(found.filtered.reshape(len(SIDES), -1))
                for key, found in ranked.items()
            },
            "protocol": dataclasses.asdict(self.protocol) | {split: protocol},
            "speed": {"eval_queries_per_second": speed},
        } | ({"ranks": {split: self._table(triples, ranks)}} if with_ranks else {})

    def _guesses(self, popularity: Popularity, triples: Triples, split: str) -> Ranks:
        if (self.protocol.ties, self.protocol.unseen) != ("mean", "rank"):
            return self.rank(popularity, triples, split)
        guesses = [popularity.rank(triples, self._filter(split, side)) for side in SIDES]
        return Ranks(*np.concatenate(guesses, axis=-1))

    def _table(self, triples: Triples, ranks: Ranks) -> pd.DataFrame:
        both = np.tile(triples, (len(SIDES), 1))
        labels = {x.name.lower(): self.graph.vocabulary(x).labels[both[:, x]] for x in Slot}
        sides = np.repeat([side.name.lower() for side in SIDES], len(triples))
        return pd.DataFrame(labels | {"side": sides, "rank": ranks.filtered})

    def _calibration(
        self, scorer: Scorer, split: str, calibration: np.ndarray | None
    ) -> dict[str, Any]:
        is_true = self._examples(split)[1]
        if calibration is None or is_true.all():
            return {}
        chances = probabilities(self._scores(scorer, split, Slot.TAIL), calibration[Slot.TAIL])
        return {f"{split}_calibration": reliability(chances, is_true)}

    def _score_examples(self, scorer: Scorer, split: str, slot: Slot) -> np.ndarray:
        scores = scorer.score(self._examples(split)[0], slot)
        require_finite(np.isfinite(scores))
        return scores

    def _make_examples(self, split: str) -> tuple[Triples, Bool[np.ndarray, " triples"]]:
        """A split's true triples and then its false ones, and which is which."""
        graph = self.graph
        caps = _half(self.max_queries), self.fit_triples * (split == "valid")
        positives = _at_most(graph.split(split), *caps)
        negatives = _at_most(graph.negatives(split), *caps)
        if not len(positives):
            negatives = positives
        elif not len(negatives):
            # Thresholds are learned from the validation negatives, so those must not consult test.
            is_valid = split == "valid"
            facts = np.concatenate([graph.train, graph.valid]) if is_valid else self._facts(SPLITS)
            rng = np.random.default_rng(_PROTOCOL_SEED)
            negatives = classification.plausible_negatives(
                rng, positives, graph.train, facts, graph.num_entities
            )
        triples = np.concatenate([positives, negatives])
        return triples, np.arange(len(triples)) < len(positives)


@jax.jit
def _last(scores: Completions, skipped: Int[AnyArray, " skipped"]) -> Completions:
    return scores.at[:, skipped].set(jnp.finfo(scores.dtype).min)


def _half(cap: int) -> int:
    return cap and max(1, cap // 2)


def _at_most(triples: Triples, *caps: int) -> Int[np.ndarray, "sample 3"]:
    """A fixed sample. A cap of 0 is none."""
    count = min(filter(None, caps), default=len(triples))
    if count >= len(triples):
        return triples
    return np.random.default_rng(_PROTOCOL_SEED).permutation(triples)[:count]
