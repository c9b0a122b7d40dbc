"""How many tails a head has under each relation, and the reverse (Bordes et al. 2013)."""

import enum

import numpy as np
from jaxtyping import Float, Int

from kgjax.data.graph import Slot, Triples
from kgjax.data.keys import distinct, pair_keys

MANY = 1.5


class RelationType(enum.IntEnum):
    """Heads to tails: under a one-to-many relation, one head has many tails."""

    ONE_TO_ONE = 0
    ONE_TO_MANY = 1
    MANY_TO_ONE = 2
    MANY_TO_MANY = 3

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")


def tails_per_head(train: Triples, num_relations: int) -> Float[np.ndarray, " relations"]:
    """Each relation's facts over its distinct heads, and 1 for a relation without facts.

    >>> tails_per_head(np.array([[0, 0, 1], [0, 0, 2], [3, 0, 4]]), num_relations=2).tolist()
    [1.5, 1.0]
    """
    return _facts_per_entity(train, num_relations, Slot.HEAD)


def heads_per_tail(train: Triples, num_relations: int) -> Float[np.ndarray, " relations"]:
    """Each relation's facts over its distinct tails, and 1 for a relation without facts."""
    return _facts_per_entity(train, num_relations, Slot.TAIL)


def relation_types(train: Triples, num_relations: int) -> Int[np.ndarray, " relations"]:
    """Each relation's `RelationType`. A side is "many" from 1.5 entities on average."""
    many_heads = heads_per_tail(train, num_relations) >= MANY
    many_tails = tails_per_head(train, num_relations) >= MANY
    return 2 * many_heads.astype(np.int32) + many_tails


def _facts_per_entity(
    train: Triples, num_relations: int, slot: Slot
) -> Float[np.ndarray, " relations"]:
    relations = train[:, Slot.RELATION]
    facts = np.bincount(relations, minlength=num_relations)
    pairs = distinct(pair_keys(relations, train[:, slot]))
    entities = np.bincount(pairs >> 32, minlength=num_relations)
    return np.maximum(facts, 1) / np.maximum(entities, 1)
