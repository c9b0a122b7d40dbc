"""The last stage: the student learns from the facts and from its teacher."""

import dataclasses
import functools
import json
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import schedule_of
from kgjax.configs import chosen
from kgjax.data import Slot
from kgjax.data.graph import with_inverses
from kgjax.data.keys import Ids
from kgjax.evaluation import Evaluator
from kgjax.methods.akd_kgc import steps, trust
from kgjax.methods.akd_kgc.lessons import Lesson, Lessons
from kgjax.methods.akd_kgc.scorer import StudentScorer
from kgjax.methods.akd_kgc.steps import State, StudentInputs
from kgjax.methods.akd_kgc.student import Ends, Student, node_degrees
from kgjax.methods.akd_kgc.text_stages import NOBODY, Contest, TextStage
from kgjax.methods.akd_kgc.texts import Reader
from kgjax.methods.nbfnet.propagation import Propagation
from kgjax.methods.nbfnet.scorer import NBFNetScorer
from kgjax.ops.graphs.plans import Plan, Request
from kgjax.runtime import devices
from kgjax.training.epochs import Draw
from kgjax.training.stage import Batch, Earlier, Totals, compile_steps

_LONGEST_WALK = 3
_SAMPLE_STEPS = 8
# On a small graph each example is cached with so many different sets of candidates.
_MOST_PASSES = 4


class Step(NamedTuple):
    inputs: StudentInputs
    # The lesson whose logits the inputs still lack, if they lack any.
    lesson: Lesson | None


class StudentStage(TextStage):
    """Adaptive distillation. The teacher is part of the weights, but never of the gradient."""

    name = "akd_kgc"

    def __init__(
        self, config: ConfigDict, evaluator: Evaluator, reader: Reader, strangers: Ids = NOBODY
    ):
        student, size = config.student, config.train.epoch_size
        if not student.states:
            size = min(size or config.cache.examples, config.cache.examples)
        super().__init__(config, evaluator, reader, config.train.batch_size, size, strangers)
        self.propagation = Propagation(config, evaluator.graph, evaluator.hardware)
        self._degrees = node_degrees(self.propagation.facts.whole)
        if student.states:
            samples = [self.request(self.contest(0, step)) for step in range(_SAMPLE_STEPS)]
            self.planner = self.propagation.planner(samples, training=False)
        cached = min(config.cache.examples, _MOST_PASSES * len(self._triples))
        self._num_lessons = math.ceil(cached / self._epochs.batch_size)
        texts = json.dumps([reader.entity_texts, reader.relation_texts])
        self.sources = [texts, reader.encoder.description, *jax.tree.leaves(reader.encoder.weights)]
        # With shortcuts the student starts out as a good model, which training has to beat.
        self.schedule = dataclasses.replace(schedule_of(config), validate_first=student.shortcuts)
        self._fits_trust = trust.is_fitted(student)
        tunes_encoders = student.description and config.text.learning_rate > 0
        self.settings = steps.StudentSettings(
            reader.module,
            self.propagation.model,
            Student.of(student),
            text_width=reader.width,
            trained=("merger", "encoders") if tunes_encoders else ("merger",),
            weight_decay=config.train.weight_decay,
            distill=config.loss.distill,
            tau=config.loss.tau,
            temperature=config.loss.distill_temperature,
            weighting=rule if callable(rule := chosen(config, "loss.weighting")) else None,
        )
        self.steps = compile_steps(steps.init_student, steps.advance_student, self.settings)

    def start(self, earlier: Earlier) -> None:
        super().start(earlier)
        self.given = {**self.given, **earlier.weights}
        self._teacher = NBFNetScorer(self.propagation, devices.put(earlier.weights["teacher"]))
        self.lessons = Lessons(self._teacher, self.contest)

    def contest(self, seed: int, number: int) -> Contest:
        return self._contest_of(self._epochs.draw(seed, number))

    def request(self, contest: Contest) -> Request:
        """The contest, on the graph without any fact that is one of its questions."""
        return self.propagation.facts.without(contest.facts), contest.queries

    def _contest_of(self, draw: Draw) -> Contest:
        facts, settings = self.propagation.facts, self._config.negatives
        starts = np.repeat(self._triples[draw.positions[0], Slot.HEAD], settings.nearby)
        nearby = facts.walk(draw.rng, starts, draw.rng.integers(1, _LONGEST_WALK + 1, len(starts)))
        nearby = np.where(np.isin(nearby, self._strangers), starts, nearby)
        return self._contest(draw, nearby, self._uniform(draw, settings.uniform))

    def batch(self, seed: int, step: int) -> Batch:
        draw, train = self._epochs.draw(seed, step), self._config.train
        lesson = None if self._config.student.states else Lesson(seed, step % self._num_lessons)
        contest = self.contest(seed, lesson.number) if lesson else self._contest_of(draw)
        scale = min(1, (step + 1) / max(train.warmup_steps, 1)) * train.decay**draw.epoch
        rates = {
            "merger": train.learning_rate * scale,
            "encoders": self._config.text.learning_rate * scale,
        }
        heads, relations, _ = contest.triples.T
        inputs = StudentInputs(
            self._text_inputs(draw, contest, rates),
            self._ends(heads, contest),
            self._ends(contest.candidates, contest),
            relations,
            np.zeros(contest.counts.shape, np.float32)
            if lesson
            else self.planner.plan([self.request(contest)]),
        )
        return Batch(draw.steps, Step(inputs, lesson))

    def _ends(self, ids: Ids, contest: Contest) -> Ends:
        """Their degrees leave out the facts that are asked about, as a test fact's would."""
        hidden = np.unique(
            with_inverses(contest.facts, self.propagation.facts.num_relations), axis=0
        )
        lost = hidden[:, 0].searchsorted(ids, "right") - hidden[:, 0].searchsorted(ids)
        return Ends(ids, (self._degrees[ids] - lost).astype(np.float32), None)

    def place(self, arrays: Step) -> Step:
        inputs: Any = arrays.inputs
        if not isinstance(inputs.teaching, Plan):
            return arrays._replace(inputs=devices.put(inputs))
        placed = devices.put(inputs._replace(teaching=None))
        return arrays._replace(inputs=placed._replace(teaching=inputs.teaching.placed()))

    def lower(self, state: State, arrays: Step) -> jax.stages.Lowered | None:
        return super().lower(state, arrays.inputs)

    def advance(self, state: State, arrays: Step, first: int, stop: int) -> tuple[State, Totals]:
        # The teacher runs here and not where batches are made, so that all hosts keep one order.
        inputs = arrays.inputs
        if arrays.lesson:
            inputs = inputs._replace(teaching=devices.put(self.lessons.logits(arrays.lesson)))
        return self.steps.advance(state, inputs, first, stop)

    def ranking(self, weights: PyTree) -> functools.partial:
        scorer = self._scorer(weights, self.reader.blank())
        return scorer.program(*self.propagation.largest_ranking())

    def validate(self, weights: PyTree) -> dict[str, float]:
        if not self._fits_trust or not len(self._evaluator.graph.valid):
            return super().validate(weights)
        best, metrics = self._best_trust(self._scorer(weights))
        if self._config.eval.metric not in metrics:
            metrics = super().validate(weights | {"trust": np.full(2, best, np.float32)})
        return metrics | {"trust": best}

    def finish(self, weights: PyTree) -> PyTree:
        reader, config = self.reader, self._config
        text = {"description": reader.encoder.description}
        if config.student.description:
            text["stored"] = reader.store(weights["encoders"])
            if config.text.tune != "full":
                text["bert"] = reader.encoder.weights
        trusts = {"trust": self._trusts(weights)} if self._fits_trust else {}
        return jax.device_get(weights) | {"text": text} | trusts

    def _trusts(self, weights: PyTree) -> np.ndarray:
        """For a head that the encoders were trained on, and for a new one."""
        graph, scorer = self._evaluator.graph, self._scorer(weights)
        known = self._best_trust(scorer)[0] if len(graph.valid) else 1.0
        new = trust.trust_among(self._strangers, graph, scorer)
        return np.array([known, known if new is None else min(known, new)], np.float32)

    def _best_trust(self, scorer: StudentScorer) -> tuple[float, dict[str, float]]:
        found = trust.validate_trusts(self._evaluator, scorer, self._config.eval.valid_queries)
        return max(found.items(), key=lambda item: item[1]["mrr"])

    def _scorer(self, weights: PyTree, reader: Reader | None = None) -> StudentScorer:
        return StudentScorer(self._teacher, self.settings.student, reader or self.reader, weights)
