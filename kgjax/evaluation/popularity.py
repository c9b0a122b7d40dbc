"""The baseline that any model should beat."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from kgjax.data.graph import KnowledgeGraph, Slot, Triples


class Popularity:
    """Scores an entity by how often training facts have it in that slot of that relation."""

    def __init__(self, graph: KnowledgeGraph):
        from scipy import sparse

        ones = np.ones(len(graph.train), np.float32)
        shape = (graph.num_relations, graph.num_entities)
        self._counts = {
            slot: sparse.csr_array((ones, (graph.train[:, 1], graph.train[:, slot])), shape)
            for slot in (Slot.HEAD, Slot.TAIL)
        }

    def score(self, triples: Triples, slot: Slot = Slot.TAIL) -> Float[np.ndarray, " triples"]:
        heads, tails = (
            counts[triples[:, Slot.RELATION], triples[:, side]]
            for side, counts in self._counts.items()
        )
        return np.log1p(heads) + np.log1p(tails)

    def complete(self, triples: Triples, slot: Slot) -> Float[Array, "triples candidates"]:
        return jnp.asarray(self._counts[slot][triples[:, Slot.RELATION]].toarray())
