"""AKD-KGC's training after the teacher's: the encoders alone, and then the whole student."""

import functools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, PyTree
from ml_collections import ConfigDict

from kgjax import objectives
from kgjax.data import Slot, Triples
from kgjax.data.keys import Ids
from kgjax.evaluation import Evaluator
from kgjax.methods.akd_scorer import AKDScorer, Student, TextScorer, node_degrees
from kgjax.methods.akd_text import Reader, share_texts
from kgjax.methods.nbfnet_scorer import Propagation, over_parts
from kgjax.models.akd import Encoded
from kgjax.models.nbfnet import Reading
from kgjax.ops import devices
from kgjax.ops.aggregation import AnyArray
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.cones import Queries
from kgjax.ops.fact_graph import invert
from kgjax.ops.plans import Plan, Request
from kgjax.ops.vectors import unit
from kgjax.pretrained.features import digest
from kgjax.training.epochs import Draw, Epochs
from kgjax.training.stage import Batch, Stage, Totals

State = dict[str, PyTree]
Pairs = Bool[AnyArray, "queries candidates"]

_CONTRAST_TEMPERATURE = 0.05
_LONGEST_WALK = 3
_SAMPLE_STEPS = 8
_ADAM = optax.scale_by_adam()


class Contest(NamedTuple):
    """A step's queries against one list of candidates, which starts with their answers."""

    triples: Triples
    candidates: Ids
    is_true: Pairs
    # False for padding, and for a candidate that is listed earlier too.
    counts: Pairs


class TextInputs(NamedTuple):
    queries: PyTree
    candidates: PyTree
    is_true: Pairs
    counts: Pairs
    dropout_seed: Any
    # The learning rate of each part of the weights.
    rates: dict[str, Any]


class _TextStage(Stage):
    """An example is a training fact or its inverse. A batch is one step."""

    to_shrink_state = "Set text.fine_tune=false, or choose a smaller text.encoder."
    to_shrink_step = "Lower train.batch_size, contrast.batch_size or text.max_tokens."

    def __init__(
        self, config: ConfigDict, evaluator: Evaluator, reader: Reader, epochs: ConfigDict
    ):
        self._config, self._evaluator, self.reader = config, evaluator, reader
        graph = evaluator.graph
        self._triples = np.concatenate([graph.train, invert(graph.train, graph.num_relations)])
        self._answers = AnswerIndex(self._triples, Slot.TAIL)
        self._epochs = Epochs(len(self._triples), epochs.batch_size, 1, epochs.epoch_size)
        self.steps_per_epoch = self._epochs.steps_per_epoch
        self.examples_per_epoch = self._epochs.num_examples
        self.given = {"bert": reader.encoder.weights} if config.text.fine_tune else {}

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
        return draw.rng.integers(self._evaluator.graph.num_entities, size=count)

    def _text_inputs(self, draw: Draw, contest: Contest, rates: dict[str, float]) -> TextInputs:
        texts = None, None
        if self._config.student.description:
            texts = self.reader.queries(contest.triples), self.reader.candidates(contest.candidates)
        seed, rates = draw.rng.integers(2**31, dtype=np.int32), jax.tree.map(np.float32, rates)
        return TextInputs(*texts, contest.is_true, contest.counts, seed, rates)

    def _encode(self, weights: PyTree, inputs: TextInputs) -> list[Encoded]:
        if inputs.queries is None:
            return [jnp.zeros((size, 1)) for size in inputs.is_true.shape]
        keys = jax.random.split(jax.random.key(inputs.dropout_seed))
        return [
            self.reader.module.apply(
                {"params": weights}, share_texts(texts), method=side, rngs={"dropout": key}
            )
            for side, texts, key in zip(("queries", "candidates"), inputs, keys, strict=False)
        ]

    def _descend(self, state: State, gradient: PyTree, rates: dict[str, Array]) -> State:
        """AdamW on the parts that have a gradient. Vectors and scalars do not decay."""
        directions, slots = _ADAM.update(gradient, state["optimizer"])
        decay = self._config.train.weight_decay

        def moved(rate: Array, weight: Array, direction: Array) -> Array:
            return weight - rate * (direction + decay * (weight.ndim > 1) * weight)

        weights = state["weights"] | {
            part: jax.tree.map(functools.partial(moved, rates[part]), state["weights"][part], own)
            for part, own in directions.items()
        }
        return devices.split({"weights": weights, "optimizer": slots}, None)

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
        return self.reader.blank() if self._config.text.fine_tune else self.reader

    def _scorer(self, weights: PyTree, reader: Reader | None = None) -> Any:
        raise NotImplementedError


class ContrastStage(_TextStage):
    """Teaches the encoders to pick the answer among many candidates, which needs no paths."""

    name = "contrast"

    def __init__(self, config: ConfigDict, evaluator: Evaluator, reader: Reader):
        super().__init__(config, evaluator, reader, config.contrast)

    def init(self, key: jax.Array, earlier: Mapping[str, PyTree]) -> State:
        weights = {"encoders": self.reader.init(key, earlier.get("bert"))}
        return {"weights": weights, "optimizer": _ADAM.init(weights)}

    def batch(self, seed: int, step: int) -> Batch:
        draw, settings = self._epochs.draw(seed, step), self._config.contrast
        contest = self._contest(draw, self._uniform(draw, self._epochs.batch_size))
        rate = settings.learning_rate * settings.decay**draw.epoch
        return Batch(draw.steps, self._text_inputs(draw, contest, {"encoders": rate}))

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
    def advance(
        self, state: State, arrays: TextInputs, first: int, stop: int
    ) -> tuple[State, Totals]:
        def loss(weights: PyTree) -> Array:
            queries, candidates = map(unit, self._encode(weights["encoders"], arrays))
            return objectives.softmax_loss(
                (queries * candidates[: len(queries)]).sum(1),
                queries @ candidates.T,
                temperature=_CONTRAST_TEMPERATURE,
                where=jnp.asarray(arrays.counts & ~arrays.is_true),
            ).sum()

        total, gradient = jax.value_and_grad(loss)(state["weights"])
        return self._descend(state, gradient, arrays.rates), {"loss": total[None]}

    def _scorer(self, weights: PyTree, reader: Reader | None = None) -> TextScorer:
        return TextScorer(reader or self.reader, weights["encoders"])


class StudentInputs(NamedTuple):
    text: TextInputs
    plan: Plan
    head_degrees: Any
    degrees: Any


class StudentStage(_TextStage):
    """Adaptive distillation. The teacher is part of the weights, but never of the gradient."""

    name = "akd_kgc"

    def __init__(self, config: ConfigDict, evaluator: Evaluator, reader: Reader, teacher: PyTree):
        super().__init__(config, evaluator, reader, config.train)
        self.propagation, self.student = (
            Propagation(config, evaluator.graph),
            Student.of(config.student),
        )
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
        optimizer = _ADAM.init({part: weights[part] for part in self._trained})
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
