"""The evaluation protocol for one graph: what is ranked, filtered and classified."""

import dataclasses
import functools
import logging
import time
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from kgjax.data import KnowledgeGraph, RelationType, Slot, Triples, audit_split, relation_types
from kgjax.evaluation import classification
from kgjax.evaluation.calibration import fit_platt
from kgjax.evaluation.popularity import Popularity
from kgjax.evaluation.ranking import Ranks, rank_answers, rank_metrics, require_finite
from kgjax.evaluation.scorer import Scorer
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.tiles import queries_per_tile

logger = logging.getLogger(__name__)

Thresholds = Float[np.ndarray, " relations"]

SIDES = (Slot.HEAD, Slot.TAIL)
# Samples and generated negatives are the same for every model and run.
_PROTOCOL_SEED = 0


@dataclasses.dataclass(eq=False)
class Evaluator:
    """Measures scorers on a graph's splits.

    Attributes:
      graph: gives the splits and, unless `known` does, the facts to filter.
      max_queries: ranks a fixed sample of this many queries at most; 0 ranks all.
    """

    graph: KnowledgeGraph
    max_queries: int = 0
    known: Triples | None = None

    def __post_init__(self) -> None:
        self._facts = self.graph.known if self.known is None else self.known
        self._filters = {side: AnswerIndex(self._facts, side) for side in SIDES}
        self._examples = functools.cache(self._make_examples)
        self.ranked_queries, self.ranking_seconds = 0, 0.0

    def sample(self, split: str, max_queries: int = 0) -> Triples:
        """The triples to rank. Each makes two queries."""
        triples = self.graph.split(split)
        caps = [max(1, cap // 2) for cap in (max_queries, self.max_queries) if cap]
        if min(caps, default=len(triples)) >= len(triples):
            return triples
        return np.random.default_rng(_PROTOCOL_SEED).permutation(triples)[: min(caps)]

    def rank(self, scorer: Scorer, triples: Triples) -> Ranks:
        """The ranks of all heads, then of all tails."""
        size = self.graph.num_entities
        sides = [rank_answers(scorer.complete, triples, self._filters[s], size) for s in SIDES]
        return Ranks(*np.concatenate(sides, axis=1))

    def rehearse(self, scorer: Scorer) -> None:
        """Ranks one tile of the largest size, to find a lack of memory before training does."""
        longest = max(len(self.sample(split)) for split in ("valid", "test"))
        if longest:
            size = queries_per_tile(longest, self.graph.num_entities)
            self.rank(scorer, np.resize(self.graph.train, (size, 3)))

    def validate(self, scorer: Scorer, metric: str, max_queries: int) -> dict[str, float]:
        """Validation metrics, among them `metric`, from no more work than that takes."""
        if not len(self.graph.valid):
            return {}
        if metric == "accuracy":
            return self.classify(scorer, "valid", self.fit_thresholds(scorer))
        return rank_metrics(self.rank(scorer, self.sample("valid", max_queries)).filtered)

    def fit_thresholds(self, scorer: Scorer) -> Thresholds | None:
        """Each relation's threshold, or None without true and false validation triples."""
        triples, is_true = self._examples("valid")
        if is_true.all():
            return None
        scores, relations = _finite_scores(scorer, triples), triples[:, Slot.RELATION]
        return classification.fit_thresholds(scores, is_true, relations, self.graph.num_relations)

    def fit_calibration(self, scorer: Scorer) -> Float[np.ndarray, "slots 2"] | None:
        """Platt scaling for each slot's queries, from the triples that set the thresholds."""
        triples, is_true = self._examples("valid")
        if is_true.all():
            return None
        return np.stack([fit_platt(_finite_scores(scorer, triples, s), is_true) for s in Slot])

    def classify(
        self, scorer: Scorer, split: str, thresholds: Thresholds | None
    ) -> dict[str, float]:
        triples, is_true = self._examples(split)
        if thresholds is None or is_true.all():
            return {}
        accepted = _finite_scores(scorer, triples) >= thresholds[triples[:, Slot.RELATION]]
        return classification.classification_metrics(accepted, is_true)

    def report(
        self, scorer: Scorer, splits: list[str], thresholds: Thresholds | None
    ) -> dict[str, Any]:
        """The metrics, baselines and protocol of these splits, as results.json holds them."""
        results: dict[str, Any] = {}
        for split in splits:
            results |= self._report_split(scorer, split, thresholds)
        # Validation comes first, so that test results prompt a change only if there is no other.
        for split in splits[:1]:
            own, baseline = results[split]["mrr"], results[f"baseline_{split}"]["mrr"]
            if own <= baseline:
                logger.warning(
                    "The model does not beat guessing popular entities: its %s MRR is %.3f "
                    "against %.3f. Train for more epochs, or try other settings.",
                    *(split, own, baseline),
                )
        protocol = self._protocol(splits)
        for split in splits:
            if copies := protocol[split]["copied_in_train"]:
                logger.warning("The model was trained on %d of the %s triples.", copies, split)
        return results | {"protocol": protocol}

    def _report_split(
        self, scorer: Scorer, split: str, thresholds: Thresholds | None
    ) -> dict[str, Any]:
        triples = self.sample(split)
        started = time.perf_counter()
        ranks = self.rank(scorer, triples)
        self.ranking_seconds += time.perf_counter() - started
        self.ranked_queries += len(ranks.raw)
        baseline = Popularity(self.graph)
        return {
            split: rank_metrics(ranks.filtered) | self.classify(scorer, split, thresholds),
            f"{split}_raw": rank_metrics(ranks.raw),
            f"baseline_{split}": rank_metrics(self.rank(baseline, triples).filtered)
            | self.classify(baseline, split, self.fit_thresholds(baseline)),
            f"{split}_breakdown": self._breakdown(triples, ranks),
        }

    def _protocol(self, splits: list[str]) -> dict[str, Any]:
        """What the figures of `report` mean, and what in the data could distort them."""
        return {
            "filter": "train, valid and test",
            "ties": "mean rank",
            "candidates": self.graph.num_entities,
        } | {
            split: audit_split(self.graph, split)
            | {
                "ranked_triples": len(self.sample(split)),
                "negatives": "given" if len(self.graph.negatives(split)) else "generated",
            }
            for split in splits
        }

    def _breakdown(self, triples: Triples, ranks: Ranks) -> dict[str, dict[str, Any]]:
        relations = np.tile(triples[:, Slot.RELATION], len(SIDES))
        type_names = np.array([str(kind) for kind in RelationType], object)
        types = relation_types(self.graph.train, self.graph.num_relations)
        groups = {
            "side": np.repeat([side.name.lower() for side in SIDES], len(triples)),
            "relation_type": type_names[types[relations]],
            "relation": self.graph.relations.labels[relations],
        }
        return {
            by: {
                str(name): rank_metrics(ranks.filtered[rows])
                | {"raw": rank_metrics(ranks.raw[rows])}
                for name, rows in sorted(pd.Series(names).groupby(names).indices.items())
            }
            for by, names in groups.items()
        }

    def _make_examples(self, split: str) -> tuple[Triples, Bool[np.ndarray, " triples"]]:
        """A split's true triples and then its false ones, and which is which."""
        graph = self.graph
        positives, negatives = graph.split(split), graph.negatives(split)
        if not len(positives):
            negatives = positives
        elif not len(negatives):
            # Thresholds are learned from the validation negatives, so those must not consult test.
            facts = np.concatenate([graph.train, graph.valid]) if split == "valid" else self._facts
            rng = np.random.default_rng(_PROTOCOL_SEED)
            negatives = classification.plausible_negatives(
                rng, positives, graph.train, facts, graph.num_entities
            )
        triples = np.concatenate([positives, negatives])
        return triples, np.arange(len(triples)) < len(positives)


def _finite_scores(
    scorer: Scorer, triples: Triples, slot: Slot = Slot.TAIL
) -> Float[np.ndarray, " triples"]:
    scores = scorer.score(triples, slot)
    require_finite(np.isfinite(scores))
    return scores
