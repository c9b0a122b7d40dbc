"""AKD-KGC's student at work on one graph."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, PyTree

from kgjax.data import Slot, Triples
from kgjax.data.graph import invert
from kgjax.data.keys import Ids
from kgjax.evaluation.scorer import Completions
from kgjax.methods.akd_kgc.student import Ends, Student, node_degrees, reading_of
from kgjax.methods.akd_kgc.texts import Reader, encode
from kgjax.methods.nbfnet.propagation import over_parts
from kgjax.methods.nbfnet.scorer import NBFNetScorer, PropagatingScorer
from kgjax.models.akd import Encoded
from kgjax.models.nbfnet import Logits, NBFNet, Reading
from kgjax.ops import AnyArray
from kgjax.ops.graphs.paths import Path
from kgjax.ops.graphs.plans import Plan
from kgjax.ops.nearest import similarities
from kgjax.ops.vectors import unit
from kgjax.runtime import devices


class TextScorer:
    """Ranks by the cosine of the two encoders' vectors alone."""

    def __init__(self, reader: Reader, weights: PyTree):
        self._reader, self._weights = reader, weights
        self._entities = unit(devices.put(reader.entity_vectors(weights)))

    def score(self, triples: Triples, slot: Slot = Slot.TAIL) -> Float[np.ndarray, " triples"]:
        return np.asarray((self._queries(triples, slot) * self._entities[triples[:, slot]]).sum(1))

    def complete(self, triples: Triples, slot: Slot) -> Float[Array, "triples candidates"]:
        return similarities(self._queries(triples, slot), self._entities)

    def _queries(self, triples: Triples, slot: Slot) -> Encoded:
        reader = self._reader
        asked = invert(triples, reader.graph.num_relations) if slot == Slot.HEAD else triples
        return unit(encode(reader.module, "queries", self._weights, reader.queries(asked)))


class StudentScorer(PropagatingScorer):
    """One pass of the teacher gives its own logits and the student's path features.

    The weights may hold `trust`: how far to follow the student where it departs from its teacher,
    for a head that the encoders were trained on and for a new one.
    """

    def __init__(self, teacher: NBFNetScorer, student: Student, reader: Reader, weights: PyTree):
        super().__init__(teacher.propagation, teacher.weights)
        self._student, self._reader = student, reader
        self._merger, self._encoders = weights["merger"], weights.get("encoders")
        self._degrees = node_degrees(self.propagation.facts.whole)
        self._trust: np.ndarray | None = None
        if "trust" in weights:
            known, new = np.asarray(weights["trust"])
            # Without a fact there is no path, and the text is all that there is to go by.
            self._trust = np.select([self._degrees == 0, reader.is_new()], [known or 1, new], known)

    def complete(self, triples: Triples, slot: Slot) -> Completions:
        if self._student.uses_paths or slot == Slot.RELATION:
            return super().complete(triples, slot)
        heads = self._heads(self._orient(triples, slot))
        return _run_alone(self._student, self._merger, heads, self._entities)

    def complete_with_members(
        self, triples: Triples, slot: Slot
    ) -> tuple[Completions, dict[str, Completions]]:
        student, teacher = self._both(self._orient(triples, slot), "ranking")
        return jnp.asarray(student), {"teacher": jnp.asarray(teacher)}

    def on_plan(
        self, plan: Plan, triples: Triples, candidates: Ids
    ) -> Float[np.ndarray, "2 triples candidates"]:
        """The student's logits and the teacher's, for a plan of these queries and candidates."""
        padded = np.resize(triples, (plan.parts.relations.size, len(Slot)))
        both = self.program(plan, padded, self._entities.take(candidates))()
        return devices.to_host(both)[: len(triples)].swapaxes(0, 1)

    def vectors(self) -> dict[str, Array]:
        entities = {"entities": jnp.asarray(self._entities.vectors)}
        return super().vectors() | (entities if self._student.uses_text else {})

    @functools.cached_property
    def _entities(self) -> Ends:
        ids = np.arange(len(self._degrees), dtype=np.int32)
        vectors = np.zeros((len(ids), 1), np.float32)
        if self._student.uses_text:
            vectors = self._reader.entity_vectors(self._encoders)
        return devices.put(Ends(ids, self._degrees, vectors))

    def _heads(self, triples: Triples) -> Ends:
        reader, heads, vectors = self._reader, triples[:, Slot.HEAD], jnp.zeros((len(triples), 1))
        if self._student.uses_text:
            vectors = encode(reader.module, "queries", self._encoders, reader.queries(triples))
        return Ends(heads, self._degrees[heads], vectors)

    def _logits(self, triples: Triples, task: str) -> Float[np.ndarray, "triples candidates"]:
        return self._both(triples, task)[0]

    def _both(self, triples: Triples, task: str) -> tuple[np.ndarray, np.ndarray]:
        """The student's logits and the teacher's."""

        def run(plan: Plan, part: Triples) -> Array:
            tails = None if task == "ranking" else part[:, Slot.TAIL]
            return self.program(plan, part, tails=tails)()

        student, teacher = self.propagation.answer(triples, task, run).swapaxes(0, 1)
        if self._trust is not None:
            student = trusted(student, teacher, self._trust[triples[:, :1]])
        return student, teacher

    def program(
        self, plan: Plan, triples: Triples, candidates: Ends | None = None, tails: Ids | None = None
    ) -> functools.partial:
        """Both models' logits of the `tails`, or else of the `candidates`, or else of all."""
        weights, ends = (
            (self.weights, self._merger),
            (self._heads(triples), candidates or self._entities),
        )
        return functools.partial(_run, self._model, self._student, *weights, plan, *ends, tails)


class ExplainingStudentScorer(StudentScorer):
    def paths(self, triple: Triples, top: int) -> list[Path]:
        """The paths whose edges' weights move the student's score most."""
        ends = self._heads(triple), self._entities.take(triple[:, Slot.TAIL])
        trust = np.float32(1) if self._trust is None else self._trust[triple[0, Slot.HEAD]]
        score = Partial(_first_logit, self._student, self._merger, ends, trust)
        return self._paths(triple, top, score)


def student_scorer(
    teacher: NBFNetScorer, student: Student, reader: Reader, weights: PyTree
) -> StudentScorer:
    """Only a student that sees paths can explain itself by them."""
    kind = ExplainingStudentScorer if student.uses_paths else StudentScorer
    return kind(teacher, student, reader, weights)


def trusted(student: AnyArray, teacher: AnyArray, trust: AnyArray | float) -> Any:
    """The teacher's logits, moved towards the student's by that multiple of the difference."""
    return teacher + trust * (student - teacher)


def _first_logit(
    student: Student, weights: PyTree, ends: tuple[Ends, Ends], trust: Array, reading: Reading
) -> Array:
    return trusted(student.logits(weights, reading, *ends), reading.logits, trust)[0, 0]


@functools.partial(jax.jit, static_argnums=0)
def _run_alone(student: Student, merger: PyTree, heads: Ends, entities: Ends) -> Logits:
    nothing = jnp.zeros((len(heads.ids), 1))
    with jax.default_matmul_precision("highest"):
        return student.logits(merger, reading_of(nothing, nothing), heads, entities)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(
    model: NBFNet,
    student: Student,
    teacher: PyTree,
    merger: PyTree,
    plan: Plan,
    heads: Ends,
    entities: Ends,
    tails: Int[Array, " queries"] | None,
) -> Float[Array, "queries 2 candidates"]:
    def use(reading: Reading, whole: tuple, by_query: tuple) -> Array:
        (merger, entities), (heads, tails) = whole, by_query

        def against_tail(row: Array) -> Array:
            rows = row[None]
            one = Reading(
                reading.logits[rows], reading.queries[rows], reading.states, reading.rows[rows]
            )
            return student.logits(merger, one, heads.take(rows), entities.take(tails[rows]))[0]

        if tails is None:
            logits = student.logits(merger, reading, heads, entities)
        else:
            logits = jax.vmap(against_tail)(jnp.arange(len(tails)))
        return jnp.stack([logits, reading.logits], axis=1)

    with jax.default_matmul_precision("highest"):
        return over_parts(model, teacher, plan, use, (merger, entities), (heads, tails))
