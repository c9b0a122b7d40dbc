"""A trained model that answers by label."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from kgjax.config import split_options
from kgjax.configs import declaration, flatten
from kgjax.data import (
    SPLITS,
    Data,
    KnowledgeGraph,
    Slot,
    Triples,
    Vocabulary,
    read_queries,
    read_triples,
)
from kgjax.data.formats.tables import Source
from kgjax.data.known_texts import with_known_texts
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator, Explains, HasRules, Protocol
from kgjax.evaluation.ranking import require_finite
from kgjax.inference import labels, other_data
from kgjax.inference.answer_tables import AnswerTables, logger
from kgjax.inference.answering import Answerer, Answers, Limits
from kgjax.inference.explanations import path_table, rule_table
from kgjax.inference.labels import Candidates
from kgjax.inference.options import check_base_rate, check_top
from kgjax.inference.reliability import stated_and_found
from kgjax.inference.vectors import labelled_vectors, similar_table
from kgjax.methods import nesting
from kgjax.methods.user_parts import check_witness
from kgjax.ops.graphs.evidence import PathEvidence
from kgjax.runtime.hardware import Hardware
from kgjax.storage.model_folder import SavedModel


class Model:
    """What `kgjax.load_model` returns. Threads may share it, and it can be pickled.

    Attributes:
      config: the settings it was trained with.
      graph: its labels and known facts.
      weights: its parameters, as NumPy arrays.

    Examples:
      >>> model.graph.num_relations  # as kgjax.train(data="world", workdir=...).model
      7
    """

    def __init__(
        self,
        saved: SavedModel,
        graph: KnowledgeGraph | None = None,
        hardware: Hardware | None = None,
    ):
        assert isinstance(saved.graph, KnowledgeGraph)
        self._saved, self._trained_graph = saved, saved.graph
        self._method, self._hardware = (
            declaration(saved.config["method"]),
            hardware or Hardware.detect(),
        )
        self.config = self._method.to_config(flatten(saved.config))
        self.graph, self.weights = graph or saved.graph, saved.weights
        if self.graph is not saved.graph:
            self.weights = nesting.carried_over(
                self._method, self.config, saved.weights, saved.graph, self.graph
            )
        self._scorer = nesting.build_scorer(
            self._method, self.config, self.graph, self._hardware, self.weights
        )
        if saved.witness is not None and self.graph is saved.graph:
            check_witness(saved, self._scorer)
        self._columns = other_data.reading_of(self.config, saved.graph)
        self._answerer = Answerer(self.graph, self._scorer, self._hardware, saved.chances)
        self._tables = AnswerTables(saved, self._answerer)

    def __reduce__(self) -> tuple:
        # The other process has devices and caches of its own.
        return Model, (self._saved, self.graph)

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
        seen_only: bool = False,
        candidates: Candidates | None = None,
        base_rate: float | None = None,
    ) -> pd.DataFrame:
        """The best ways to complete a triple, best first.

        Args:
          head: a label or a display name. Give two of the head, the relation and the tail.
          relation: likewise.
          tail: likewise.
          queries: instead, a file or DataFrame of triples with one cell of each row empty or `?`.
            The answers come query by query. A query with an unknown label gets one row, whose
            `note` says so.
          top: how many answers each query gets.
          new_only: leaves out the known facts.
          any_type: also offers entities of types that the relation was never seen with.
          seen_only: offers only the entities that training has in that slot of that relation.
          candidates: offers only these entities: a list, or a file with one in each line.
          base_rate: the share of such triples that are true, if that is known. Without it, a
            probability assumes that the graph lacks as many facts as validation holds.

        Examples:
          >>> model.predict(head="Honduras", relation="currency", top=3)["head"].tolist()
          ['Honduras', 'Honduras', 'Honduras']
        """
        if len(Slot) - (head, relation, tail).count(None) != (2 if queries is None else 0):
            raise KgjaxError("Give two of head, relation and tail, or else queries.")
        limits = self._limits(top, candidates, base_rate)._replace(
            without=SPLITS * new_only, any_type=any_type, seen_only=seen_only
        )
        if queries is None:
            asked = labels.query_ids((head, relation, tail), self.graph)
            return self._predict(asked, asked < 0, limits, base_rate)[0]
        given = read_queries(queries, self._columns)
        is_open = (given == "").to_numpy()
        asked = np.where(is_open, -1, labels.triple_ids(given, self.graph))
        is_unknown = (asked < 0) & ~is_open
        if failed := int(is_unknown.any(axis=1).sum()):
            logger.warning("%d of the queries have an unknown label: see the notes.", failed)
        is_open = is_open & ~is_unknown.any(axis=1, keepdims=True)
        table, owners = self._predict(asked, is_open, limits, base_rate)
        return self._tables.with_unknown_rows(table, owners, given, is_unknown)

    def _predict(
        self, asked: Triples, is_open: np.ndarray, limits: Limits, base_rate: float | None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The answers, slot by slot, and each one's query."""
        self._warn_of_untrained(asked)
        parts = []
        for slot in Slot:
            rows = np.flatnonzero(is_open[:, slot])
            found = self._answerer.answer(np.maximum(asked[rows], 0), slot, limits)
            parts.append(found._replace(owners=rows[found.owners]))
        found = Answers.joined(parts)
        slots = is_open[found.owners].argmax(axis=1)
        return self._tables.answers(found, slots, base_rate), found.owners

    def score(self, triples: Source, *, base_rate: float | None = None) -> pd.DataFrame:
        """One row for each given triple, in order.

        `accepted` is the verdict of the relation's threshold. A triple with an unknown label has no
        score, and `note` says why.

        Args:
          triples: a file or DataFrame with a head, a relation and a tail in each row.
          base_rate: as for `predict`.

        Examples:
          >>> claim = {"head": "Honduras", "relation": "official language", "tail": "Spanish"}
          >>> model.score(pd.DataFrame([claim]))["known"].tolist()
          ['test']
        """
        check_base_rate(base_rate)
        given = read_triples(triples, self._columns)
        ids = labels.triple_ids(given, self.graph)
        triples = ids[rows := np.flatnonzero((ids >= 0).all(axis=1))]
        if self._tables.needs_chances(base_rate):
            scores, chances = self._answerer.with_chances(triples)
        else:
            scores, chances = self._scorer.score(triples), np.full(len(rows), np.nan)
            require_finite(np.isfinite(scores))
        return self._tables.verdicts(given, ids, Answers(rows, triples, scores, chances), base_rate)

    def discover(
        self,
        relation: str | None = None,
        *,
        top: int = 100,
        candidates: Candidates | None = None,
        base_rate: float | None = None,
    ) -> pd.DataFrame:
        """The likeliest facts that no split has, with the columns of `predict`.

        Args:
          relation: a label or a display name; by default every relation.
          top: the most rows to return.
          candidates: as for `predict`.
          base_rate: as for `predict`.

        Examples:
          >>> set(model.discover("currency", top=5)["known"])
          {''}
        """
        graph, limits = self.graph, self._limits(top, candidates, base_rate)
        relations = (
            range(graph.num_relations) if relation is None else [graph.relations.id(relation)]
        )
        return self._tables.tails(self._answerer.new_facts(list(relations), limits), base_rate)

    def similar(self, entity: str, *, top: int = 10) -> pd.DataFrame:
        """The other entities whose vectors have the largest cosine with this one's.

        Args:
          entity: a label or a display name.
          top: the most rows to return.

        Examples:
          >>> list(model.similar("Honduras"))
          ['entity', 'similarity']
        """
        check_top(top)
        asked, tables = self.graph.entities.id(entity), self.embeddings()
        if "entities" not in tables:
            raise KgjaxError(f"This {self.config.method} model has no vector for an entity.")
        return similar_table(tables["entities"], asked, top)

    def embeddings(self) -> dict[str, tuple[Vocabulary, np.ndarray]]:
        """The labels and vectors of `entities` and of `relations`, where the model has them.

        Examples:
          >>> labels, vectors = model.embeddings()["entities"]  # a row for each label
          >>> len(vectors) == len(labels)
          True
        """
        return labelled_vectors(self._scorer, self.graph)

    def explain(self, head: str, relation: str, tail: str, *, top: int = 5) -> pd.DataFrame:
        """Paths of known facts from the head to the tail, heaviest first. See `path_meaning`.

        `path` is for reading. `facts` lists the same steps as triples of labels.

        Args:
          head: a label or a display name.
          relation: likewise.
          tail: likewise.
          top: the most rows to return.

        Examples:
          >>> list(model.explain("Honduras", "official language", "Spanish"))
          ['weight', 'path', 'facts']
        """
        check_top(top)
        ids = [
            self.graph.vocabulary(slot).id(text) for slot, text in enumerate((head, relation, tail))
        ]
        table = self.paths(np.array([ids], np.int32), top)
        if table.empty:
            logger.warning("No short path of known facts supports it.")
        else:
            logger.info(self.path_meaning)
        return table

    def rules(self, relation: str | None = None, *, top: int = 20) -> pd.DataFrame:
        """The most confident rules that predict one relation, or any.

        Args:
          relation: a label or a display name; by default any.
          top: the most rows to return.

        Examples:
          >>> set(model.rules("time zone", top=3)["relation"])
          {'time zone'}
        """
        check_top(top)
        if not isinstance(self._scorer, HasRules):
            raise KgjaxError(f"{self.config.method} has no rules. Train blend or rules.")
        wanted = None if relation is None else self.graph.relations.id(relation)
        return rule_table(self._scorer.rules(wanted, top), self.graph)

    def paths(self, triple: Triples, top: int) -> pd.DataFrame:
        """`explain`, by id."""
        source = self._scorer if isinstance(self._scorer, Explains) else self._evidence
        return path_table(source.paths(triple, top), self.graph)

    @property
    def reads_paths(self) -> bool:
        return isinstance(self._scorer, Explains)

    @property
    def path_meaning(self) -> str:
        if isinstance(self._scorer, Explains):
            return self._scorer.path_meaning
        return (
            f"{self.config.method} does not read paths, so these are evidence from the graph: a "
            "weight is how often such a path goes with this relation."
        )

    def with_data(self, data: Data) -> "Model":
        """This model on another graph of the same relations, whose entities may be new.

        `data` is the whole graph, not just what was added. Nothing is held out of it. For a model
        that reads text, an entity may have a description and no fact.

        Args:
          data: anything that `load_data` takes.

        Examples:
          >>> model.with_data("world").splits
          []
        """
        if not nesting.takes_new_graphs(self._method, self.config):
            raise KgjaxError(
                f"{self.config.method} knows only the graph it was trained on. Train it again on "
                "the new data, or use blend, nbfnet, or akd_kgc without text.tokens."
            )
        return self._on(
            other_data.load_like(data, self._columns, described=nesting.reads_text(self._method))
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
        with_ranks: bool = False,
        filter: str | None = None,
        ties: str | None = None,
        unseen: str | None = None,
    ) -> dict[str, Any]:
        """Measures a split of the model's own data, or of other data.

        Args:
          split: `valid` or `test`.
          data: other data. An embedding model needs it to have no new label. NBFNet takes new
            entities, and passes its messages over that data's `train`. The blend does likewise if
            there are new entities.
          max_queries: ranks a fixed sample of so many queries.
          with_ranks: adds `ranks`, which has a table of each query's rank under the split's name.
          filter: replaces `eval.filter`, the splits whose facts are no rivals.
          ties: replaces `eval.ties`: `mean`, `best` or `worst`.
          unseen: replaces `eval.unseen`: `rank` or `skip`.

        Examples:
          >>> results = model.evaluate(max_queries=20, ties="worst")
          >>> results["test"]["queries"], results["protocol"]["ties"]
          (20, 'worst')
        """
        if split not in ("valid", "test"):
            raise KgjaxError(f"The split must be valid or test, not {split!r}.")
        settings, model, known = self.config.eval, self, None
        protocol = Protocol.of(settings, filter=filter, ties=ties, unseen=unseen)
        if data is not None and self._is_a_graph_of_its_own(data):
            options = split_options(self.config) | {"columns": self._columns}
            model = self._on(other_data.on_new_entities(data, split, self._trained_graph, options))
        graph = model.graph
        if data is not None and model is self:
            graph, known = other_data.on_known_entities(data, split, graph, self._columns)
        if split == "test" and graph.inductive:
            model, known = self._on(graph.inductive), None
            graph = model.graph
        if not len(graph.split(split)):
            raise KgjaxError(f"The data has no {split} triples.")
        evaluator = Evaluator(
            graph,
            max_queries,
            settings.fit_triples,
            known,
            self._hardware,
            settings.filter_valid_by_test,
            protocol,
        )
        fitted = self._saved.thresholds, self._saved.calibration
        return evaluator.report(model._scorer, split, *fitted, with_ranks=with_ranks)

    def check_probabilities(self, num_queries: int = 2000) -> dict[str, list]:
        """The probabilities of some suggestions against how many of them are test facts.

        Args:
          num_queries: how many queries to draw the suggestions from.
        """
        if self._saved.chances is None or not len(self.graph.test):
            return {}
        return stated_and_found(self._answerer, num_queries)

    def _is_a_graph_of_its_own(self, data: Data) -> bool:
        if not nesting.takes_new_graphs(self._method, self.config):
            return False
        if nesting.is_inductive(self._method, self.config):
            return True
        other = other_data.load_like(data, self._columns)
        return bool(other.inductive or (self.graph.entities.ids_of(other.entities) < 0).any())

    def _on(self, graph: KnowledgeGraph) -> "Model":
        graph = graph.with_relations(self.graph.relations)
        graph = with_known_texts(graph, self._trained_graph)
        return Model(self._saved, graph, self._hardware)

    def _limits(self, top: int, candidates: Candidates | None, base_rate: float | None) -> Limits:
        check_top(top)
        check_base_rate(base_rate)
        among = None if candidates is None else labels.entity_mask(candidates, self.graph)
        return Limits(top, among=among, with_chances=self._tables.needs_chances(base_rate))

    @functools.cached_property
    def _evidence(self) -> PathEvidence:
        return PathEvidence(self.graph)

    def _warn_of_untrained(self, queries: Triples) -> None:
        untrained = np.argwhere(self._tables.is_untrained(queries))
        for row, slot in untrained[:3]:
            label = self.graph.vocabulary(slot).labels[queries[row, slot]]
            basis = "rest on its text" if nesting.reads_text(self._method) else "are guesses"
            logger.warning("No training fact mentions %r, so its answers %s.", label, basis)
