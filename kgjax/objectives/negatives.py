"""Negative samplers. They run on the host, and never offer a training fact as a negative."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Int8, Int32

from kgjax.data import statistics
from kgjax.data.graph import Slot, Triples, check_ids
from kgjax.data.statistics import RelationType
from kgjax.ops import AnyArray
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.bridge import check_range
from kgjax.ops.cpu import sampling

# For each relation, the chances of corrupting the head, the relation and the tail.
SlotChances = Float[np.ndarray, "relations 3"]
Positions = Int[np.ndarray, "steps batch"]

_PRINCIPLES = {
    RelationType.ONE_TO_ONE: Slot.TAIL,  # h + r = t
    RelationType.MANY_TO_ONE: Slot.TAIL,
    RelationType.ONE_TO_MANY: Slot.HEAD,  # t - r = h
    RelationType.MANY_TO_MANY: Slot.RELATION,  # t - h = r
}


def uniform_slots(train: Triples, num_relations: int) -> SlotChances:
    """`unif`: the head or the tail, evenly."""
    return np.tile([0.5, 0.0, 0.5], (num_relations, 1))


def bernoulli_slots(train: Triples, num_relations: int) -> SlotChances:
    """`bern`: more often the side with fewer true answers (Wang et al., 2014)."""
    tails = statistics.tails_per_head(train, num_relations)
    head = tails / (tails + statistics.heads_per_tail(train, num_relations))
    return np.stack([head, np.zeros_like(head), 1 - head], axis=1)


def principle_slots(train: Triples, num_relations: int) -> SlotChances:
    """TransE-MTP: always the slot that the principle of the relation's type predicts.

    >>> principle_slots(np.array([[0, 0, 1], [0, 0, 2]]), 1).tolist()  # one-to-many: the head
    [[1.0, 0.0, 0.0]]
    """
    predicted = np.array([_PRINCIPLES[kind] for kind in sorted(RelationType)])
    return np.eye(len(Slot))[predicted[statistics.relation_types(train, num_relations)]]


class Corruptions(NamedTuple):
    """Each example's own negatives. In each term, one slot takes each replacement in turn."""

    slots: Int8[AnyArray, "steps batch terms"]
    # NO_ROW where every id would make a training fact.
    replacements: Int32[AnyArray, "steps batch terms count"]


class SharedCandidates(NamedTuple):
    """Candidates for one slot, shared by all examples of a step."""

    ids: Int32[np.ndarray, "steps count"]
    is_negative: Bool[np.ndarray, "steps batch count"]


class KnownAnswers(NamedTuple):
    """What a sampler knows, as arrays that can live on a device."""

    triples: Int32[AnyArray, "facts 3"]
    # Where each fact's known ids for each slot lie among the `answers`.
    spans: Int32[AnyArray, "facts 3 2"]
    answers: Int32[AnyArray, " answers"]
    # How many ids each slot can take.
    sizes: Int32[AnyArray, " 3"]
    cumulative_chances: Float[AnyArray, "terms relations 3"]


class NegativeSampler:
    """Draws negatives for training triples, which are named by their positions in `train`."""

    def __init__(self, train: Triples, num_entities: int, num_relations: int):
        check_ids(train, num_entities, num_relations)
        self._train = train
        self._relations = np.ascontiguousarray(train[:, Slot.RELATION])
        self._sizes = np.array([num_entities, num_relations, num_entities])
        self._spans = np.empty((len(train), len(Slot), 2), np.int32)
        answers: list[np.ndarray] = []
        for slot in Slot:
            index = AnswerIndex(train, slot)
            self._spans[:, slot] = index.spans(train) + sum(map(len, answers))
            answers.append(index.answers)
        self._answers = np.concatenate(answers)

    def corrupt(
        self,
        rng: np.random.Generator,
        positions: Positions,
        terms: Sequence[SlotChances],
        count: int,
    ) -> Corruptions:
        """For each example and term, picks a slot and draws `count` replacements uniformly."""
        flat = positions.ravel()
        check_range(flat, len(self._spans), "A position in train")
        chances = np.broadcast_to(terms, (len(terms), self._sizes[Slot.RELATION], len(Slot)))
        slots = np.empty((len(flat), len(terms)), np.int8)
        replacements = np.empty((*slots.shape, count), np.int32)
        sampling.pick_slots(
            flat, self._relations, np.cumsum(chances, axis=-1), rng.random(slots.shape), slots
        )
        uniforms = rng.random(replacements.shape)
        sampling.draw_unknown(
            flat, slots, uniforms, self._spans, self._answers, self._sizes, replacements
        )
        return Corruptions(
            slots.reshape(*positions.shape, -1), replacements.reshape(*positions.shape, -1, count)
        )

    def known_answers(self, terms: Sequence[SlotChances]) -> KnownAnswers:
        """What `device_negatives.draw` needs to do the work of `corrupt`."""
        chances = np.cumsum(terms, axis=-1).astype(np.float32)
        sizes = self._sizes.astype(np.int32)
        return KnownAnswers(self._train, self._spans, self._answers, sizes, chances)

    def share(
        self, rng: np.random.Generator, positions: Positions, slot: Slot, count: int
    ) -> SharedCandidates:
        """Draws `count` candidates a step, or takes every id if there are no more than that."""
        size, steps = self._sizes[slot], len(positions)
        if size <= count:
            ids = np.tile(np.arange(size, dtype=np.int32), (steps, 1))
        else:
            ids = np.sort(rng.integers(size, size=(steps, count), dtype=np.int32))
        is_negative = np.empty((*positions.shape, ids.shape[1]), bool)
        sampling.mark_unknown(self._spans[positions, slot], self._answers, ids, is_negative)
        return SharedCandidates(ids, is_negative)
