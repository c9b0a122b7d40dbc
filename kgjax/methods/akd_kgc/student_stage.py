"""The last stage: the student learns from the facts and from its teacher."""

import functools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from ml_collections import ConfigDict

from kgjax import objectives
from kgjax.data import Slot
from kgjax.evaluation import Evaluator
from kgjax.methods.akd_kgc.readers import Reader
from kgjax.methods.akd_kgc.scorer import AKDScorer, Student, node_degrees
from kgjax.methods.akd_kgc.text_stages import ADAM, Contest, State, TextInputs, TextStage
from kgjax.methods.nbfnet.propagation import Propagation, over_parts
from kgjax.models.nbfnet import Reading
from kgjax.ops.graphs.cones import Queries
from kgjax.ops.graphs.plans import Plan, Request
from kgjax.runtime import devices
from kgjax.runtime.caches import digest
from kgjax.training.epochs import Draw
from kgjax.training.stage import Batch, Totals

_LONGEST_WALK = 3
_SAMPLE_STEPS = 8


class StudentInputs(NamedTuple):
    text: TextInputs
    plan: Plan
    head_degrees: Any
    degrees: Any


class StudentStage(TextStage):
    """Adaptive distillation. The teacher is part of the weights, but never of the gradient."""

    name = "akd_kgc"

    def __init__(self, config: ConfigDict, evaluator: Evaluator, reader: Reader, teacher: PyTree):
        super().__init__(config, evaluator, reader, config.train)
        self.propagation = Propagation(config, evaluator.graph)
        self.student = Student.of(config.student)
        samples = [self.request(self._epochs.draw(0, step))[1] for step in range(_SAMPLE_STEPS)]
        self.planner = self.propagation.planner(samples, training=False)
        self.given = {**self.given, **({} if teacher is None else {"teacher": teacher})}
        texts = json.dumps([reader.entity_texts, reader.relation_texts])
        pretrained = jax.tree.leaves([reader.encoder.weights, teacher])
        self.fingerprint = digest([texts, reader.encoder.description, *pretrained])
        tunes_encoders = config.student.description and config.text.learning_rate > 0
        self._trained = ["merger", "encoders"] if tunes_encoders else ["merger"]

    def init(self, key: jax.Array, earlier: Mapping[str, PyTree]) -> State:
        merger_key, encoder_key = jax.random.split(key)
        sizes = self.reader.encoder.bert.width, self._config.model.dim
        weights = {"teacher": earlier["teacher"], "merger": self.student.init(merger_key, *sizes)}
        if "contrast" in earlier:
            weights |= earlier["contrast"]
        elif self._config.student.description:
            weights["encoders"] = self.reader.init(encoder_key, earlier.get("bert"))
        optimizer = ADAM.init({part: weights[part] for part in self._trained})
        return {"weights": weights, "optimizer": optimizer}

    def request(self, draw: Draw) -> tuple[Contest, Request]:
        """The step's contest, on the graph without any fact that is one of its questions."""
        facts, settings = self.propagation.facts, self._config.negatives
        starts = np.repeat(self._triples[draw.positions[0], Slot.HEAD], settings.nearby)
        nearby = facts.walk(draw.rng, starts, draw.rng.integers(1, _LONGEST_WALK + 1, len(starts)))
        contest = self._contest(draw, nearby, self._uniform(draw, settings.uniform))
        rows, columns = np.nonzero(contest.is_true & contest.counts)
        asked = np.column_stack([contest.triples[rows, :2], contest.candidates[columns]])
        heads = np.where(draw.is_padding[0], -1, contest.triples[:, Slot.HEAD])
        candidates = np.broadcast_to(contest.candidates, contest.is_true.shape)
        return contest, (facts.without(asked), Queries(heads, contest.triples[:, 1], candidates))

    def batch(self, seed: int, step: int) -> Batch:
        draw, train = self._epochs.draw(seed, step), self._config.train
        contest, request = self.request(draw)
        scale = min(1, (step + 1) / max(train.warmup_steps, 1)) * train.decay**draw.epoch
        rates = {
            "merger": train.learning_rate * scale,
            "encoders": self._config.text.learning_rate * scale,
        }
        degrees = node_degrees(request[0])
        inputs = StudentInputs(
            self._text_inputs(draw, contest, rates),
            self.planner.plan([request]),
            degrees[contest.triples[:, Slot.HEAD]],
            degrees[contest.candidates],
        )
        return Batch(draw.steps, inputs)

    def place(self, arrays: StudentInputs) -> StudentInputs:
        return devices.put(arrays._replace(plan=None))._replace(plan=arrays.plan.placed())  # type: ignore[arg-type]

    def loss(self, weights: PyTree, inputs: StudentInputs) -> objectives.Distillation:
        text, settings = inputs.text, self._config.loss
        reading = self._teach(jax.lax.stop_gradient(weights["teacher"]), inputs)
        queries, candidates = self._encode(weights.get("encoders"), text)
        logits = self.student.logits(
            weights["merger"], reading, queries, candidates, inputs.head_degrees, inputs.degrees
        )
        return objectives.adaptive_distillation(
            logits,
            reading.logits,
            jnp.asarray(text.is_true),
            tau=settings.tau,
            temperature=settings.distill_temperature,
            distill=settings.distill,
            where=jnp.asarray(text.counts),
        )

    def _teach(self, teacher: PyTree, inputs: StudentInputs) -> Reading:
        def use(reading: Reading, *_: None) -> tuple[Array, Array, Array]:
            return reading.logits, reading.queries, reading.states[reading.rows]

        found = over_parts(self.propagation.model, teacher, inputs.plan, use)
        logits, queries, states = (rows[: len(inputs.head_degrees)] for rows in found)
        rows = jnp.arange(logits.size).reshape(logits.shape)
        return Reading(logits, queries, states.reshape(logits.size, -1), rows)

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
    def advance(
        self, state: State, arrays: StudentInputs, first: int, stop: int
    ) -> tuple[State, Totals]:
        def loss(trained: PyTree) -> tuple[Array, objectives.Distillation]:
            terms = self.loss(state["weights"] | trained, arrays)
            return terms.loss, terms

        trained = {part: state["weights"][part] for part in self._trained}
        gradient, terms = jax.grad(loss, has_aux=True)(trained)
        examples = arrays.text.counts.any(axis=1).sum()
        totals = {name: (mean * examples)[None] for name, mean in terms._asdict().items()}
        return self._descend(state, gradient, arrays.text.rates), totals

    def finish(self, weights: PyTree) -> PyTree:
        reader, config = self.reader, self._config
        text = {"description": reader.encoder.description}
        if config.student.description:
            text["stored"] = reader.store(weights["encoders"])
            if not config.text.fine_tune:
                text["bert"] = reader.encoder.weights
        return jax.device_get(weights) | {"text": text}

    def _scorer(self, weights: PyTree, reader: Reader | None = None) -> AKDScorer:
        return AKDScorer(self.propagation, self.student, reader or self.reader, weights)
