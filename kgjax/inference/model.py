"""A trained model that answers by label."""

import functools
import logging
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from kgjax.config import split_options
from kgjax.data import (
    SPLITS,
    Data,
    KnowledgeGraph,
    Slot,
    Triples,
    load_graph,
    read_triples,
)
from kgjax.data.columns import COLUMNS
from kgjax.data.tables import Source
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator
from kgjax.evaluation.calibration import probabilities
from kgjax.evaluation.ranking import require_finite
from kgjax.inference import labels, other_data
from kgjax.inference.candidates import TypeRule, best_candidates
from kgjax.inference.explanations import path_table
from kgjax.methods import find_method
from kgjax.ops import devices
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.tiles import queries_per_tile, tiles
from kgjax.storage.model_folder import SavedModel

logger = logging.getLogger(__name__)


class Model:
    """What `kgjax.load_model` returns.

    Attributes:
      config: the settings it was trained with.
      graph: its labels and known facts.
      weights: its parameters, as NumPy arrays.
    """

    def __init__(self, saved: SavedModel, graph: KnowledgeGraph | None = None):
        assert isinstance(saved.graph, KnowledgeGraph)
        self.config, self._trained_graph = ConfigDict(saved.config).lock(), saved.graph
        self.graph, self.weights = graph or saved.graph, saved.weights
        self._thresholds, self._calibration = saved.thresholds, saved.calibration
        self._saved, self._method = saved, find_method(self.config.method)
        self._scorer = self._method.build_scorer(self.config, self.graph, self.weights)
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
        queries: Source | None = None,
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
        _check_top(top)
        asked = labels.query_ids((head, relation, tail), queries, self.graph)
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

    def score(self, triples: Source) -> pd.DataFrame:
        """One row for each given triple, in order.

        `accepted` is the verdict of the relation's threshold. A triple with an unknown label has no
        score, and `note` says why.
        """
        given = read_triples(triples)
        ids = labels.triple_ids(given, self.graph)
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
        table.loc[~is_known, list(COLUMNS)] = given[~is_known].to_numpy()
        table.loc[~is_known, "note"] = labels.reasons(given[~is_known], ids[~is_known], self.graph)
        return table

    def explain(self, head: str, relation: str, tail: str, *, top: int = 5) -> pd.DataFrame:
        """The paths of known facts to which the triple's score is most sensitive, heaviest first.

        `path` reads from the head to the tail. `facts` lists the same steps as triples of labels.
        """
        if not hasattr(self._scorer, "paths"):
            raise KgjaxError(
                f"{self.config.method} does not score by paths. nbfnet and akd_kgc do."
            )
        _check_top(top)
        ids = [
            self.graph.vocabulary(slot).id(text) for slot, text in enumerate((head, relation, tail))
        ]
        paths = self._scorer.paths(np.array([ids], np.int32), top)
        if not paths:
            logger.warning(
                "No path of %d facts or fewer joins the two.", self.config.model.num_layers
            )
        return path_table(paths, self.graph)

    def with_data(self, data: Data) -> "Model":
        """This model on another graph of the same relations, whose entities may be new.

        `data` is the whole graph, not just what was added. Nothing is held out of it. For a model
        that reads text, an entity may have a description and no fact.
        """
        if not self._method.is_inductive(self.config):
            raise KgjaxError(
                f"{self.config.method} knows only the graph it was trained on. Train it again on "
                "the new data, or use nbfnet, or akd_kgc without text.tokens."
            )
        return self._on(
            load_graph(data, valid_fraction=0, test_fraction=0, described=self._method.READS_TEXT)
        )

    @property
    def splits(self) -> list[str]:
        """The splits that `evaluate` can measure."""
        tested = self.graph.inductive or self.graph
        return ["valid"] * bool(len(self.graph.valid)) + ["test"] * bool(len(tested.test))

    def evaluate(
        self,
        split: str = "test",
        data: Data | None = None,
        *,
        max_queries: int = 0,
    ) -> dict[str, Any]:
        """Measures a split of the model's own data, or of other data.

        An embedding model needs other data to have no new label. NBFNet takes new entities, and
        passes its messages over that data's `train`. `max_queries` ranks a fixed sample.
        """
        if split not in ("valid", "test"):
            raise KgjaxError(f"The split must be valid or test, not {split!r}.")
        graph, known = self.graph, None
        if data is not None and self._method.is_inductive(self.config):
            options = split_options(self.config)
            graph = other_data.on_new_entities(data, split, self._trained_graph, options)
            return self._on(graph).evaluate(split, max_queries=max_queries)
        if data is not None:
            graph, known = other_data.on_known_entities(data, split, graph)
        if split == "test" and graph.inductive:
            return self._on(graph.inductive).evaluate(split, max_queries=max_queries)
        if not len(graph.split(split)):
            raise KgjaxError(f"The data has no {split} triples.")
        evaluator = Evaluator(graph, max_queries, self.config.eval.fit_triples, known)
        return evaluator.report(self._scorer, split, self._thresholds)

    def _on(self, graph: KnowledgeGraph) -> "Model":
        graph = graph.with_relations(self.graph.relations)
        return Model(self._saved, other_data.with_known_texts(graph, self._trained_graph))

    def _answer(
        self, queries: Triples, slot: Slot, top: int, new_only: bool, any_type: bool
    ) -> tuple[np.ndarray, Triples, Float[np.ndarray, " answers"]]:
        """For each of the best answers: its query's row, the completed triple, and its score."""
        size = len(self.graph.vocabulary(slot))
        by_type = self.graph.entity_types and slot != Slot.RELATION and not any_type
        answers, answer_scores = [], []
        for span, tile in tiles(queries, queries_per_tile(len(queries), size)):
            scores = devices.to_host(self._scorer.complete(tile, slot))[:, :size]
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
        columns = labels.label_columns(triples, self.graph)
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
        # On another graph, entities need facts there, but relations were learned in training.
        entities = np.bincount(self.graph.train[:, ::2].ravel(), minlength=self.graph.num_entities)
        return entities > 0, np.bincount(
            self._trained_graph.train[:, 1], minlength=self.graph.num_relations
        ) > 0

    def _warn_of_untrained(self, queries: Triples) -> None:
        untrained = np.argwhere(self._is_untrained(queries))
        for row, slot in untrained[:3]:
            label = self.graph.vocabulary(slot).labels[queries[row, slot]]
            basis = "rest on its text" if self._method.READS_TEXT else "are guesses"
            logger.warning("No training fact mentions %r, so its answers %s.", label, basis)


def _check_top(top: int) -> None:
    if top < 1:
        raise KgjaxError(f"top must be at least 1, not {top}.")
