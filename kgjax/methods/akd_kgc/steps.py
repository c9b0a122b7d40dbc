"""The training steps of the encoders alone and of the student, as pure functions."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from kgjax import objectives
from kgjax.methods.akd_kgc.student import Ends, Student, reading_of
from kgjax.methods.akd_kgc.texts import share_texts
from kgjax.methods.nbfnet.propagation import over_parts
from kgjax.models.akd import Encoded, FrozenEncoders, TunedEncoders
from kgjax.models.nbfnet import NBFNet, Reading
from kgjax.ops import AnyArray
from kgjax.ops.graphs.plans import Plan
from kgjax.ops.vectors import unit
from kgjax.runtime import devices
from kgjax.training.stage import Totals

State = dict[str, PyTree]
Pairs = Bool[AnyArray, "queries candidates"]
Encoders = FrozenEncoders | TunedEncoders

_CONTRAST_TEMPERATURE = 0.05
_ADAM = optax.scale_by_adam()


@dataclasses.dataclass(frozen=True)
class ContrastSettings:
    encoders: Encoders
    weight_decay: float


@dataclasses.dataclass(frozen=True)
class StudentSettings:
    """`trained` names the parts of the weights that get a gradient. The teacher never does."""

    encoders: Encoders
    teacher: NBFNet
    student: Student
    text_width: int
    trained: tuple[str, ...]
    weight_decay: float
    distill: bool
    tau: float
    temperature: float
    weighting: Callable | None = None


class TextInputs(NamedTuple):
    queries: PyTree
    candidates: PyTree
    is_true: Pairs
    counts: Pairs
    dropout_seed: Any
    # The learning rate of each part of the weights.
    rates: dict[str, Any]


class StudentInputs(NamedTuple):
    text: TextInputs
    heads: Ends
    candidates: Ends
    relations: Int[AnyArray, " queries"]
    # What the teacher is to run on, or else what it has said.
    teaching: Plan | Float[AnyArray, "queries candidates"]


def init_contrast(settings: ContrastSettings, key: jax.Array, given: PyTree) -> State:
    weights = {"encoders": _init_encoders(settings.encoders, key, given["pretrained"])}
    return {"weights": weights, "optimizer": _ADAM.init(weights)}


def advance_contrast(
    settings: ContrastSettings, state: State, inputs: TextInputs, first: int, stop: int
) -> tuple[State, Totals]:
    def loss(weights: PyTree) -> Array:
        queries, candidates = map(unit, _encode(settings.encoders, weights["encoders"], inputs))
        return objectives.softmax_loss(
            (queries * candidates[: len(queries)]).sum(1),
            queries @ candidates.T,
            temperature=_CONTRAST_TEMPERATURE,
            where=jnp.asarray(inputs.counts & ~inputs.is_true),
        ).sum()

    total, gradient = jax.value_and_grad(loss)(state["weights"])
    return _descend(state, gradient, inputs.rates, settings.weight_decay), {"loss": total[None]}


def init_student(settings: StudentSettings, key: jax.Array, given: PyTree) -> State:
    merger_key, encoder_key = jax.random.split(key)
    merger = settings.student.init(merger_key, settings.text_width, settings.teacher.dim)
    weights = {"teacher": given["teacher"], "merger": merger}
    if "contrast" in given:
        weights |= given["contrast"]
    elif settings.student.uses_text:
        weights["encoders"] = _init_encoders(settings.encoders, encoder_key, given["pretrained"])
    optimizer = _ADAM.init({part: weights[part] for part in settings.trained})
    return {"weights": weights, "optimizer": optimizer}


def advance_student(
    settings: StudentSettings, state: State, inputs: StudentInputs, first: int, stop: int
) -> tuple[State, Totals]:
    def loss(trained: PyTree) -> tuple[Array, objectives.Distillation]:
        terms = student_loss(settings, state["weights"] | trained, inputs)
        return terms.loss, terms

    trained = {part: state["weights"][part] for part in settings.trained}
    gradient, terms = jax.grad(loss, has_aux=True)(trained)
    examples = inputs.text.counts.any(axis=1).sum(dtype=jnp.float32)
    totals = {name: (mean * examples)[None] for name, mean in terms._asdict().items()}
    return _descend(state, gradient, inputs.text.rates, settings.weight_decay), totals


def student_loss(
    settings: StudentSettings, weights: PyTree, inputs: StudentInputs
) -> objectives.Distillation:
    reading = _teach(settings.teacher, jax.lax.stop_gradient(weights["teacher"]), inputs)
    queries, candidates = _encode(settings.encoders, weights.get("encoders"), inputs.text)
    ends = inputs.heads._replace(vectors=queries), inputs.candidates._replace(vectors=candidates)
    logits = settings.student.logits(weights["merger"], reading, *ends)
    return objectives.adaptive_distillation(
        logits,
        reading.logits,
        jnp.asarray(inputs.text.is_true),
        tau=settings.tau,
        temperature=settings.temperature,
        distill=settings.distill,
        weighting=settings.weighting,
        where=jnp.asarray(inputs.text.counts),
    )


def _init_encoders(encoders: Encoders, key: jax.Array, pretrained: PyTree) -> PyTree:
    if isinstance(encoders, TunedEncoders):
        weights = dict.fromkeys(["query_bert", "candidate_bert"], pretrained)
        shape = encoders.num_tokens, encoders.query_bert.width
        return weights | ({"tokens": {"embedding": jnp.zeros(shape)}} if shape[0] else {})
    both = encoders.init(
        key, method=lambda bound: (bound.queries(pretrained), bound.candidates(pretrained))
    )
    return both["params"]


def _teach(teacher: NBFNet, weights: PyTree, inputs: StudentInputs) -> Reading:
    def use(reading: Reading, *_: None) -> tuple[Array, Array, Array]:
        return reading.logits, reading.queries, reading.states[reading.rows]

    if not isinstance(inputs.teaching, Plan):
        return reading_of(jnp.asarray(inputs.teaching), weights["queries"][inputs.relations])
    found = over_parts(teacher, weights, inputs.teaching, use)
    logits, queries, states = (rows[: len(inputs.relations)] for rows in found)
    rows = jnp.arange(logits.size).reshape(logits.shape)
    return Reading(logits, queries, states.reshape(logits.size, -1), rows)


def _encode(encoders: Encoders, weights: PyTree, inputs: TextInputs) -> list[Encoded]:
    if inputs.queries is None:
        return [jnp.zeros((size, 1)) for size in inputs.is_true.shape]
    keys = jax.random.split(jax.random.key(inputs.dropout_seed))
    return [
        encoders.apply({"params": weights}, share_texts(texts), method=side, rngs={"dropout": key})  # type: ignore[misc]
        for side, texts, key in zip(("queries", "candidates"), inputs, keys, strict=False)
    ]


def _descend(state: State, gradient: PyTree, rates: dict[str, Array], decay: float) -> State:
    """AdamW on the parts that have a gradient. Vectors and scalars do not decay."""
    directions, slots = _ADAM.update(gradient, state["optimizer"])

    def moved(rate: Array, weight: Array, direction: Array) -> Array:
        return weight - rate * (direction + decay * (weight.ndim > 1) * weight)

    weights = state["weights"] | {
        part: jax.tree.map(functools.partial(moved, rates[part]), state["weights"][part], direction)
        for part, direction in directions.items()
    }
    return devices.split({"weights": weights, "optimizer": slots}, None)
