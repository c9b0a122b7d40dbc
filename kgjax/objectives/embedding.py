"""How an embedding model meets its negatives.

An objective draws a batch's negatives on the host, names the rows that a step needs, and scores
those rows. It never sees a table, so a step's gradient is as small as its batch. It holds no data
either, so that equal objectives share one compiled step.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from kgjax.data.graph import Slot, Triples
from kgjax.errors import KgjaxError
from kgjax.models.embedding import Applied, Candidates, EmbeddingModel, RelationRows, Rows
from kgjax.objectives.losses import margin_loss, self_adversarial_loss, softmax_loss
from kgjax.objectives.negatives import (
    Corruptions,
    NegativeSampler,
    Positions,
    SharedCandidates,
    SlotChances,
)
from kgjax.ops import AnyArray
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.bridge import check_range
from kgjax.ops.lookup import NO_ROW, gather_rows
from kgjax.runtime import devices

Batch = Int[Array, "batch 3"]
Losses = Float[Array, " batch"]
TripleRows = tuple[Rows, RelationRows, Rows]
# Ids, or their rows, for each slot that has negatives. None stands for a whole table.
BySlot = dict[Slot, Any]

# Each example's loss, from its own score, its negatives' and `where` those count.
AnyLoss = Callable[..., Array]
# How much each slot's term counts, by relation.
SlotWeights = Float[AnyArray, "relations 3"]


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """What negatives are drawn from. `terms` are those of `OwnNegatives`."""

    triples: Triples
    num_entities: int
    num_relations: int
    terms: Sequence[SlotChances] = ()

    @functools.cached_property
    def sampler(self) -> NegativeSampler:
        return NegativeSampler(self.triples, self.num_entities, self.num_relations)

    @functools.cached_property
    def shares(self) -> list[Float[np.ndarray, " ids"]]:
        """For each slot, the share of the triples that have each id there."""
        sizes = self.num_entities, self.num_relations, self.num_entities
        counts = (np.bincount(self.triples[:, slot], minlength=sizes[slot]) for slot in Slot)
        return [count / len(self.triples) for count in counts]

    def without_facts(
        self, triples: Triples, slot: Slot, drawn: Any, count: int
    ) -> Int[np.ndarray, "triples count"]:
        """What a user's sampler has drawn, with NO_ROW wherever it would make a training fact."""
        ids, shape = np.asarray(drawn), (len(triples), count)
        if ids.shape != shape or ids.dtype.kind not in "iu":
            raise KgjaxError(f"The sampler gave {ids.dtype} {ids.shape}, not ids of shape {shape}.")
        check_range(ids.ravel(), self.num_entities, "An id from the sampler")
        corrupted = np.repeat(triples, count, axis=0)
        corrupted[:, slot] = ids.ravel()
        return np.where(self._facts.contains(corrupted).reshape(shape), NO_ROW, ids)

    @functools.cached_property
    def _facts(self) -> AnswerIndex:
        return AnswerIndex(self.triples, Slot.TAIL)


@dataclasses.dataclass(frozen=True)
class Loss:
    """One of the three losses with its settings. Unlike a `partial`, it compares by value."""

    kind: str
    margin: float
    temperature: float

    def __call__(self, positive: Array, negatives: Array, where: Array) -> Array:
        if self.kind == "margin":
            return margin_loss(positive, negatives, margin=self.margin, where=where)
        if self.kind == "softmax":
            return softmax_loss(positive, negatives, temperature=self.temperature, where=where)
        return self_adversarial_loss(
            positive, negatives, margin=self.margin, temperature=self.temperature, where=where
        )


@dataclasses.dataclass(frozen=True)
class UsersLoss:
    """Another shape would broadcast, and weigh the examples wrongly without a word."""

    loss: AnyLoss

    def __call__(self, positive: Array, negatives: Array, where: Array) -> Array:
        losses = self.loss(positive, negatives, where=where)
        if (shape := jnp.shape(losses)) != (wanted := negatives.shape[:-1]):
            raise KgjaxError(f"The loss has shape {shape}, not one for each example: {wanted}.")
        return losses


class Objective(Protocol):
    def ids_per_step(self, batch_size: int) -> int:
        """Roughly how many numbers `draw` returns for each step."""

    def draw(self, examples: Examples, rng: np.random.Generator, positions: Positions) -> Any:
        """The negatives of several steps: arrays with the step as their first axis."""

    def negative_ids(self, negatives: Any) -> BySlot:
        """The rows that one step's negatives need."""

    def losses(
        self,
        triples: Batch,
        rows: TripleRows,
        negatives: Any,
        rivals: BySlot,
        slot_weights: SlotWeights,
    ) -> Losses:
        """Each example's loss, given its own rows and those named by `negative_ids`."""


@dataclasses.dataclass(frozen=True)
class OwnNegatives:
    """Each example has its own corrupted copies: `count` in each of a few weighted terms.

    A user's `sampler` draws the entities of the first term.
    """

    model: EmbeddingModel | Applied
    loss: AnyLoss
    term_weights: tuple[float, ...]
    count: int
    corrupts_relations: bool
    sampler: Callable | None = None

    def ids_per_step(self, batch_size: int) -> int:
        return batch_size * len(self.term_weights) * self.count

    def draw(
        self, examples: Examples, rng: np.random.Generator, positions: Positions
    ) -> Corruptions:
        drawn = examples.sampler.corrupt(rng, positions, examples.terms, self.count)
        for slot in (Slot.HEAD, Slot.TAIL) if self.sampler else ():
            is_asked = drawn.slots[..., 0] == slot
            if len(triples := examples.triples[positions[is_asked]]):
                ids = self.sampler(rng, triples.copy(), slot, self.count, examples)  # type: ignore[misc]
                drawn.replacements[is_asked, 0] = examples.without_facts(
                    triples, slot, ids, self.count
                )
        return drawn

    def negative_ids(self, negatives: Corruptions) -> BySlot:
        # Heads and tails come from one table, so one lookup serves both.
        is_relation = (negatives.slots == Slot.RELATION)[..., None]
        ids = {Slot.TAIL: jnp.where(is_relation, NO_ROW, negatives.replacements)}
        if self.corrupts_relations:
            ids[Slot.RELATION] = jnp.where(is_relation, negatives.replacements, NO_ROW)
        return ids

    def losses(
        self,
        triples: Batch,
        rows: TripleRows,
        negatives: Corruptions,
        rivals: BySlot,
        slot_weights: SlotWeights | None,
    ) -> Losses:
        def corrupted(slot: Slot) -> Rows:
            true_rows = rows[slot][:, None, None]
            other = rivals.get(Slot.RELATION if slot == Slot.RELATION else Slot.TAIL, true_rows)
            return jnp.where((negatives.slots == slot)[..., None, None], other, true_rows)

        positive = self.model.score(*rows)[:, None]
        scores = self.model.score(*map(corrupted, Slot))
        by_term = self.loss(positive, scores, where=negatives.replacements != NO_ROW)
        return (by_term * jnp.array([self.term_weights])).sum(-1)


@dataclasses.dataclass(frozen=True)
class _CandidateObjective:
    """A batch meets one list of candidates for each slot, so scoring is one pairwise product."""

    model: EmbeddingModel | Applied
    # Those whose term counts for some relation.
    slots: tuple[Slot, ...]

    def losses(
        self,
        triples: Batch,
        rows: TripleRows,
        negatives: Any,
        rivals: BySlot,
        slot_weights: SlotWeights,
    ) -> Losses:
        weights = jnp.take(slot_weights, triples[:, Slot.RELATION], axis=0, mode="clip")
        total = jnp.zeros(len(triples))
        for slot, candidates in rivals.items():
            total += weights[:, slot] * self.slot_losses(triples, rows, negatives, slot, candidates)
        return total

    def slot_losses(
        self, triples: Batch, rows: TripleRows, negatives: Any, slot: Slot, candidates: Candidates
    ) -> Losses:
        scores = self.model.score_candidates(*rows, slot, candidates)
        return self.term(self.model.score(*rows), scores, negatives, slot)

    def term(self, positive: Losses, scores: Array, negatives: Any, slot: Slot) -> Losses:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class SharedNegatives(_CandidateObjective):
    """The examples of a step share `count` sampled candidates for each slot."""

    loss: AnyLoss
    count: int

    def ids_per_step(self, batch_size: int) -> int:
        # The masks take a byte for each candidate, where an id takes four.
        return batch_size * (len(self.slots) * self.count // 4)

    def draw(
        self, examples: Examples, rng: np.random.Generator, positions: Positions
    ) -> dict[Slot, SharedCandidates]:
        return {
            slot: examples.sampler.share(rng, positions, slot, self.count) for slot in self.slots
        }

    def negative_ids(self, negatives: dict[Slot, SharedCandidates]) -> BySlot:
        return {slot: shared.ids for slot, shared in negatives.items()}

    def term(self, positive: Losses, scores: Array, negatives: Any, slot: Slot) -> Losses:
        return self.loss(positive, scores, where=negatives[slot].is_negative)


@dataclasses.dataclass(frozen=True)
class OneVersusAll(_CandidateObjective):
    """The cross-entropy of the answer among all ids. Every row gets a gradient at every step."""

    temperature: float

    def ids_per_step(self, batch_size: int) -> int:
        return 0

    def draw(self, examples: Examples, rng: np.random.Generator, positions: Positions) -> Any:
        return None

    def negative_ids(self, negatives: Any) -> BySlot:
        return dict.fromkeys(self.slots)

    def slot_losses(
        self, triples: Batch, rows: TripleRows, negatives: Any, slot: Slot, candidates: Candidates
    ) -> Losses:
        if not (isinstance(self.model, Applied) and self.model.is_dense):
            return super().slot_losses(triples, rows, negatives, slot, candidates)
        # Scoring the answer apart would run the dense layers again.
        scores = self.model.score_candidates(*rows, slot, candidates)
        positive = scores.at[jnp.arange(len(triples)), triples[:, slot]].get(mode="clip")
        return self.term(positive, scores, negatives, slot)

    def term(self, positive: Losses, scores: Array, negatives: Any, slot: Slot) -> Losses:
        return jax.nn.logsumexp(scores / self.temperature, axis=-1) - positive / self.temperature


@dataclasses.dataclass(frozen=True)
class QueriesVersusAll(OneVersusAll):
    """The loss of `OneVersusAll`, with one product for adjacent examples of one head and relation.

    A step may have at most `queries` such runs before its padding.
    """

    queries: int

    def slot_losses(
        self, triples: Batch, rows: TripleRows, negatives: Any, slot: Slot, candidates: Candidates
    ) -> Losses:
        if slot == Slot.TAIL:
            is_new = (triples[1:, :2] != triples[:-1, :2]).any(-1)
            query = jnp.cumsum(jnp.pad(is_new, (1, 0)), dtype=jnp.int32)
            firsts = jnp.searchsorted(query, jnp.arange(self.queries), method="compare_all")
            rows = jax.tree.map(lambda each: devices.split(gather_rows(each, firsts)), rows)
        else:
            query = jnp.arange(len(triples))
        scores = self.model.score_candidates(*rows, slot, candidates) / self.temperature
        positive = scores.at[query, triples[:, slot]].get(mode="clip")
        return jnp.take(jax.nn.logsumexp(scores, axis=-1), query, mode="clip") - positive


class WeightedCandidates(NamedTuple):
    ids: Int[np.ndarray, "steps count"]
    # The logarithm of how many ids each stands for.
    log_weights: Float[np.ndarray, "steps count"]
    # One id for each example, as a column.
    answers: Int[np.ndarray, "steps batch 1"]


@dataclasses.dataclass(frozen=True)
class SampledSoftmax(_CandidateObjective):
    """Estimates `OneVersusAll` from `count` candidates a step, by importance sampling.

    Half are drawn evenly, and half from the slot's ids in train, since frequent ids score high.
    """

    temperature: float
    count: int

    def ids_per_step(self, batch_size: int) -> int:
        return 2 * len(self.slots) * max(batch_size, self.count)

    def draw(self, examples: Examples, rng: np.random.Generator, positions: Positions) -> BySlot:
        drawn, shape, triples = {}, (len(positions), self.count), examples.triples
        for slot in self.slots:
            size = len(shares := examples.shares[slot])
            if size <= self.count:
                ids = np.tile(np.arange(size, dtype=np.int32), (len(positions), 1))
                log_weights = np.zeros(ids.shape, np.float32)
            else:
                even = rng.integers(size, size=shape, dtype=np.int32)
                frequent = triples[rng.integers(len(triples), size=shape), slot]
                ids = np.where(rng.random(shape) < 0.5, even, frequent)
                log_weights = -np.log(self.count * (shares[ids] + 1 / size) / 2, dtype=np.float32)
            drawn[slot] = WeightedCandidates(ids, log_weights, triples[positions, slot][..., None])
        return drawn

    def negative_ids(self, negatives: dict[Slot, WeightedCandidates]) -> BySlot:
        return {slot: drawn.ids for slot, drawn in negatives.items()}

    def term(self, positive: Losses, scores: Array, negatives: Any, slot: Slot) -> Losses:
        ids, log_weights, answers = negatives[slot]
        rivals = scores / self.temperature + log_weights[None]
        return softmax_loss(positive / self.temperature, rivals, where=ids[None] != answers)
