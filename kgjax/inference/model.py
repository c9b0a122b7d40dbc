"""A trained model that answers by label."""

import dataclasses
import functools
import logging
import os
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped
from ml_collections import ConfigDict

from kgjax.config import split_options
from kgjax.data import (
    SPLITS,
    KnowledgeGraph,
    Slot,
    Triples,
    Vocabulary,
    load_data,
    read_queries,
    read_triples,
)
from kgjax.data.graph import PARTS
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator
from kgjax.evaluation.calibration import probabilities
from kgjax.evaluation.ranking import require_finite
from kgjax.inference.candidates import TypeRule, best_candidates
from kgjax.methods import find_method
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.tiles import queries_per_tile, tiles
from kgjax.storage.model_folder import SavedModel

logger = logging.getLogger(__name__)

Table: TypeAlias = str | os.PathLike | pd.DataFrame

_COLUMNS = [slot.name.lower() for slot in Slot]


class Model:
    """What `kgjax.load_model` returns.

    Attributes:
      config: the settings it was trained with.
      graph: its labels and known facts.
      weights: its parameters, as NumPy arrays.
    """

    def __init__(self, saved: SavedModel):
        self.config = ConfigDict(saved.config).lock()
        self.graph, self.weights = saved.graph, saved.weights
        self._thresholds, self._calibration = saved.thresholds, saved.calibration
        method = find_method(self.config.method)
        self._scorer = method.build_scorer(self.config, self.graph, self.weights)
        self._index = functools.cache(
            lambda split, slot: AnswerIndex(self.graph.split(split), slot)
        )

    def __repr__(self) -> str:
        return f"Model({self.config.method} on {self.graph!r})"

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        queries: Table | None = None,
        top: int = 10,
        new_only: bool = False,
        any_type: bool = False,
    ) -> pd.DataFrame:
        """The best ways to complete a triple, best first.

        Args:
          head, relation, tail: two of the three, as labels or display names.
          queries: instead, a file or DataFrame of triples with one cell of each row empty or `?`.
            The answers come query by query.
          top: how many answers each query gets.
          new_only: leaves out the known facts.
          any_type: also offers entities of types that the relation was never seen with.
        """
        if top < 1:
            raise KgjaxError(f"top must be at least 1, not {top}.")
        asked = self._read_queries((head, relation, tail), queries)
        self._warn_of_untrained(asked)
        found = [(np.empty(0, int), np.empty((0, 3), np.int32), np.empty(0), np.empty(0))]
        for slot in Slot:
            rows = np.flatnonzero(asked[:, slot] < 0)
            if len(rows):
                blanked = np.maximum(asked[rows], 0)
                owners, triples, scores = self._answer(blanked, slot, top, new_only, any_type)
                found.append((rows[owners], triples, scores, self._probabilities(scores, slot)))
        owners, triples, scores, chances = map(np.concatenate, zip(*found, strict=True))
        table = self._table(triples, scores.astype(np.float32), chances)
        return table.take(np.argsort(owners, kind="stable")).reset_index(drop=True)

    def score(self, triples: Table) -> pd.DataFrame:
        """One row for each given triple, in order.

        `accepted` is the verdict of the relation's threshold. A triple with an unknown label has no
        score, and `note` says why.
        """
        given = read_triples(triples)
        ids = self._ids(given)
        is_known = (ids >= 0).all(axis=1)
        scored = ids[is_known]
        scores = self._scorer.score(scored)
        require_finite(np.isfinite(scores))
        table = self._table(scored, scores, self._probabilities(scores, Slot.TAIL))
        table["accepted"] = pd.Series(index=table.index, dtype="boolean")
        if self._thresholds is not None:
            table["accepted"] = pd.array(scores >= self._thresholds[scored[:, 1]], "boolean")
        table["note"] = np.where(self._is_untrained(scored).any(axis=1), "not seen in training", "")

        table = table.set_axis(np.flatnonzero(is_known)).reindex(range(len(given)))
        texts = [name for name in table if name not in ("score", "probability", "accepted")]
        table[texts] = table[texts].fillna("")
        table.loc[~is_known, _COLUMNS] = given[~is_known].to_numpy()
        table.loc[~is_known, "note"] = self._reasons(given[~is_known], ids[~is_known])
        return table

    def evaluate(
        self, split: str = "test", data: Table | KnowledgeGraph | None = None
    ) -> dict[str, Any]:
        """Measures a split of the model's own data, or of other data with the same labels."""
        if split not in ("valid", "test"):
            raise KgjaxError(f"The split must be valid or test, not {split!r}.")
        measured, known = self.graph, self.graph.known
        if data is not None:
            graph = load_data(data, **split_options(self.config))
            parts = {part: self._translate(graph, part) for part in PARTS}
            known = np.concatenate([known, *(parts[name] for name in SPLITS)])
            # Train stays the model's own, so that the audit counts what the model has seen.
            replaced: dict[str, Any] = {p: parts[p] for p in (split, f"{split}_negatives")}
            measured = dataclasses.replace(self.graph, **replaced)
        if not len(measured.split(split)):
            raise KgjaxError(f"The data has no {split} triples.")
        evaluator = Evaluator(measured, self.config.eval.max_queries, known)
        return evaluator.report(self._scorer, [split], self._thresholds)

    def _vocabulary(self, slot: Slot) -> Vocabulary:
        return self.graph.relations if slot == Slot.RELATION else self.graph.entities

    def _ids(self, labels: pd.DataFrame) -> Triples:
        return np.stack([self._vocabulary(s).ids(labels[_COLUMNS[s]]) for s in Slot], axis=1)

    def _read_queries(self, given: tuple[str | None, ...], queries: Table | None) -> Triples:
        """The queries' ids, with -1 in each one's open slot."""
        if 3 - given.count(None) != (2 if queries is None else 0):
            raise KgjaxError("Give two of head, relation and tail, or else queries.")
        if queries is None:
            pairs = zip(Slot, given, strict=True)
            ids = [-1 if text is None else self._vocabulary(s).id(text) for s, text in pairs]
            return np.array([ids], np.int32)
        labels = read_queries(queries)
        asked, is_open = self._ids(labels), (labels == "").to_numpy()
        for row, slot in np.argwhere((asked < 0) & ~is_open)[:1]:
            reason = self._vocabulary(Slot(slot)).why_unknown(labels.iat[row, slot])
            raise KgjaxError(f"Query {row + 1}: {reason}")
        return np.where(is_open, -1, asked)

    def _answer(
        self, queries: Triples, slot: Slot, top: int, new_only: bool, any_type: bool
    ) -> tuple[np.ndarray, Triples, Float[np.ndarray, " answers"]]:
        """For each of the best answers: its query's row, the completed triple, and its score."""
        size = len(self._vocabulary(slot))
        by_type = self.graph.entity_types and slot != Slot.RELATION and not any_type
        answers, answer_scores = [], []
        for span, tile in tiles(queries, queries_per_tile(len(queries), size)):
            scores = np.asarray(self._scorer.complete(tile, slot))
            require_finite(np.isfinite(scores))
            allowed = np.ones(scores.shape, bool)
            for split in SPLITS if new_only else ():
                allowed[self._index(split, slot).pairs(queries[span])] = False
            for row, relation in enumerate(queries[span, Slot.RELATION]):
                if by_type:
                    allowed[row] &= self._type_rule.admits(relation, slot)
                answers.append(best_candidates(scores[row], allowed[row], top))
                answer_scores.append(scores[row, answers[-1]])
        owners = np.repeat(np.arange(len(queries)), [len(ids) for ids in answers])
        triples = queries[owners]
        triples[:, slot] = np.concatenate(answers)
        return owners, triples, np.concatenate(answer_scores)

    @functools.cached_property
    def _type_rule(self) -> TypeRule:
        return TypeRule(self.graph)

    def _probabilities(self, scores: np.ndarray, slot: Slot) -> np.ndarray:
        if self._calibration is None:
            return np.full(len(scores), np.nan)
        return probabilities(scores, self._calibration[slot])

    def _table(self, triples: Triples, scores: np.ndarray, chances: np.ndarray) -> pd.DataFrame:
        columns: dict[str, np.ndarray] = {}
        for slot, column in zip(Slot, _COLUMNS, strict=True):
            vocabulary = self._vocabulary(slot)
            columns[column] = vocabulary.labels[triples[:, slot]]
            if vocabulary.names is not None:
                columns[f"{column}_name"] = vocabulary.names[triples[:, slot]]
        known = np.full(len(triples), "", object)
        for split in reversed(SPLITS):
            known[self._index(split, Slot.TAIL).contains(triples)] = split
        return pd.DataFrame(columns | {"score": scores, "probability": chances, "known": known})

    def _is_untrained(self, triples: Triples) -> Bool[np.ndarray, "triples 3"]:
        """Which ids no training fact mentions. Their rows say nothing about them."""
        entities, relations = self._trained
        trained = [entities[triples[:, 0]], relations[triples[:, 1]], entities[triples[:, 2]]]
        return ~np.stack(trained, axis=1) & (triples >= 0)

    @functools.cached_property
    def _trained(self) -> tuple[np.ndarray, np.ndarray]:
        train = self.graph.train
        entities = np.bincount(train[:, ::2].ravel(), minlength=self.graph.num_entities)
        return entities > 0, np.bincount(train[:, 1], minlength=self.graph.num_relations) > 0

    def _warn_of_untrained(self, queries: Triples) -> None:
        untrained = np.argwhere(self._is_untrained(queries))
        for row, slot in untrained[:3]:
            label = self._vocabulary(Slot(slot)).labels[queries[row, slot]]
            logger.warning("No training fact mentions %r, so its answers are guesses.", label)

    def _reasons(self, labels: pd.DataFrame, ids: Triples) -> Shaped[np.ndarray, " triples"]:
        """Why each triple has no score. Looking for close spellings is slow, so only some do."""
        reasons: dict[tuple[Slot, str], str] = {}
        notes = np.empty(len(ids), object)
        for row, texts in enumerate(labels.to_numpy()):
            slot = Slot(ids[row].argmin())
            vocabulary, text = self._vocabulary(slot), texts[slot]
            if len(reasons) < 20 and (slot, text) not in reasons:
                reasons[slot, text] = vocabulary.why_unknown(text)
            notes[row] = reasons.get(
                (slot, text), f"Unknown or ambiguous {vocabulary.kind} {text!r}."
            )
        return notes

    def _translate(self, other: KnowledgeGraph, part: str) -> Triples:
        """A part of another graph in this model's ids."""
        triples = getattr(other, part).copy()
        for slot in Slot:
            labels = (other.relations if slot == Slot.RELATION else other.entities).labels
            ids = self._vocabulary(slot).ids(labels)[triples[:, slot]]
            if (ids < 0).any():
                reason = self._vocabulary(slot).why_unknown(labels[triples[ids.argmin(), slot]])
                raise KgjaxError(f"The model can only rank what it was trained with. {reason}")
            triples[:, slot] = ids
        return triples
