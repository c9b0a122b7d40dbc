"""What the stages that read text share, and the stage that trains the encoders alone."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import schedule_of
from kgjax.data import Slot, Triples
from kgjax.data.graph import with_inverses
from kgjax.data.keys import Ids
from kgjax.evaluation import Evaluator
from kgjax.methods.akd_kgc import steps
from kgjax.methods.akd_kgc.scorer import TextScorer
from kgjax.methods.akd_kgc.steps import Pairs, TextInputs
from kgjax.methods.akd_kgc.texts import Reader
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.graphs.cones import Queries
from kgjax.ops.nearest import cosine_program
from kgjax.training.epochs import Draw, Epochs
from kgjax.training.focus import facts_of_an_epoch
from kgjax.training.stage import Batch, Earlier, Stage, compile_steps

NOBODY = np.empty(0, np.int32)


class Contest(NamedTuple):
    """A step's queries against one list of candidates, which starts with their answers."""

    triples: Triples
    candidates: Ids
    is_true: Pairs
    # False for padding, and for a candidate that is listed earlier too.
    counts: Pairs

    @property
    def facts(self) -> Triples:
        """The training facts that are asked about, which the teacher must not see."""
        rows, columns = np.nonzero(self.is_true & self.counts)
        return np.column_stack([self.triples[rows, :2], self.candidates[columns]])

    @property
    def queries(self) -> Queries:
        heads = np.where(self.counts.any(axis=1), self.triples[:, Slot.HEAD], -1)
        candidates = np.broadcast_to(self.candidates, self.is_true.shape)
        return Queries(heads, self.triples[:, Slot.RELATION], candidates)


# Pretrained layers would forget what they know at the rate that suits adapters.
_SHARE_OF_THE_RATE = {"adapters": 1.0, "top": 0.1, "full": 0.05}


class TextStage(Stage):
    """An example is a training fact or its inverse. A batch is one step.

    The `strangers` are in no example and among no candidates.
    """

    to_shrink_state = "Set text.fine_tune=false and text.tune=adapters, or take a smaller encoder."
    to_shrink_step = "Lower train.batch_size, contrast.batch_size or text.max_tokens."

    def __init__(
        self,
        config: ConfigDict,
        evaluator: Evaluator,
        reader: Reader,
        batch_size: int,
        epoch_size: int,
        strangers: Ids = NOBODY,
    ):
        self._config, self._evaluator, self.reader = config, evaluator, reader
        graph, self._strangers = evaluator.graph, strangers
        self._triples = with_inverses(facts_of_an_epoch(graph, config), graph.num_relations)
        self._triples = self._triples[~np.isin(self._triples[:, ::2], strangers).any(axis=1)]
        self._entities = np.setdiff1d(np.arange(graph.num_entities), strangers)
        self._answers = AnswerIndex(self._triples, Slot.TAIL)
        self._epochs = Epochs(len(self._triples), batch_size, 1, epoch_size)
        self.steps_per_epoch = self._epochs.steps_per_epoch
        self.examples_per_epoch = self._epochs.num_examples
        self.given = {"pretrained": reader.pretrained()}

    def start(self, earlier: Earlier) -> None:
        if self._config.student.description:
            self.reader.keep_states()

    def _contest(self, draw: Draw, *negatives: Ids) -> Contest:
        triples = self._triples[draw.positions[0]]
        candidates = np.concatenate([triples[:, Slot.TAIL], *negatives], dtype=np.int32)
        distinct, firsts, places = np.unique(candidates, return_index=True, return_inverse=True)
        rows, answers = self._answers.pairs(triples)
        columns = np.minimum(distinct.searchsorted(answers), len(distinct) - 1)
        is_true = np.zeros((len(triples), len(distinct)), bool)
        is_listed = distinct[columns] == answers
        is_true[rows[is_listed], columns[is_listed]] = True
        is_first = firsts[places] == np.arange(len(candidates))
        return Contest(triples, candidates, is_true[:, places], ~draw.is_padding.T & is_first)

    def _uniform(self, draw: Draw, count: int) -> Ids:
        return self._entities[draw.rng.integers(len(self._entities), size=count)]

    def _text_inputs(self, draw: Draw, contest: Contest, rates: dict[str, float]) -> TextInputs:
        texts = None, None
        if self._config.student.description:
            texts = self.reader.queries(contest.triples), self.reader.candidates(contest.candidates)
        if not self._config.text.fine_tune:
            rates = rates | {
                "encoders": rates["encoders"] * _SHARE_OF_THE_RATE[self._config.text.tune]
            }
        seed, rates = draw.rng.integers(2**31, dtype=np.int32), jax.tree.map(np.float32, rates)
        return TextInputs(*texts, contest.is_true, contest.counts, seed, rates)

    def validate(self, weights: PyTree) -> dict[str, float]:
        settings = self._config.eval
        if not len(self._evaluator.graph.valid):
            return {}
        return self._evaluator.validate(
            self._scorer(weights), settings.metric, settings.valid_queries
        )

    def rehearse(self, weights: PyTree) -> None:
        self._evaluator.rehearse(self._scorer(weights, self._rehearsal_reader()))

    def _rehearsal_reader(self) -> Reader:
        """Zeros stand in for the entities, which a fine-tuned BERT would take minutes to read."""
        return self.reader if self._config.text.tune == "adapters" else self.reader.blank()

    def _scorer(self, weights: PyTree, reader: Reader | None = None) -> Any:
        raise NotImplementedError


class ContrastStage(TextStage):
    """Teaches the encoders to pick the answer among many candidates, which needs no paths."""

    name, batch_key = "contrast", "contrast.batch_size"

    def __init__(self, config: ConfigDict, evaluator: Evaluator, reader: Reader, strangers: Ids):
        super().__init__(
            config,
            evaluator,
            reader,
            config.contrast.batch_size,
            config.contrast.epoch_size,
            strangers,
        )
        settings = steps.ContrastSettings(reader.module, config.train.weight_decay)
        self.steps = compile_steps(steps.init_contrast, steps.advance_contrast, settings)
        self.schedule = dataclasses.replace(
            schedule_of(config), epochs=config.contrast.epochs, patience=config.contrast.patience
        )

    def batch(self, seed: int, step: int) -> Batch:
        draw, settings = self._epochs.draw(seed, step), self._config.contrast
        contest = self._contest(draw, self._uniform(draw, self._epochs.batch_size))
        rate = settings.learning_rate * settings.decay**draw.epoch
        return Batch(draw.steps, self._text_inputs(draw, contest, {"encoders": rate}))

    def ranking(self, weights: PyTree) -> functools.partial:
        counts = len(self._evaluator.largest_tile()), self._evaluator.graph.num_entities
        return cosine_program(*counts, self.reader.width)

    def _scorer(self, weights: PyTree, reader: Reader | None = None) -> TextScorer:
        return TextScorer(reader or self.reader, weights["encoders"])
