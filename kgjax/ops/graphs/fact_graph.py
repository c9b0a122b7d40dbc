"""A graph's facts and their inverses as edges that carry messages."""

import jraph
import numpy as np
from jaxtyping import Int

from kgjax.data.graph import Slot, Triples, check_ids, with_inverses
from kgjax.data.keys import Ids, join, pair_keys
from kgjax.ops.graphs.aggregation import BlockRows


class FactGraph:
    """Makes blocks over all entities. Their arrays stay on the host and keep one shape.

    Attributes:
      whole: the block with every edge.
    """

    def __init__(self, facts: Triples, num_entities: int, num_relations: int):
        facts = check_ids(facts, num_entities, num_relations)
        self.num_entities, self.num_relations = num_entities, num_relations
        edges = with_inverses(facts, num_relations)
        pairs = pair_keys(edges[:, Slot.TAIL], edges[:, Slot.HEAD])
        order = np.argsort(pairs, kind="stable")
        self._pairs, self._edges = pairs[order], np.ascontiguousarray(edges[order].T)
        self.whole = self._block(self._edges)

    def without(self, triples: Triples, *, any_relation: bool = False) -> jraph.GraphsTuple:
        """The block less these triples and their inverses, or less every edge on their pairs."""
        doomed = with_inverses(triples, self.num_relations)
        pairs = pair_keys(doomed[:, Slot.TAIL], doomed[:, Slot.HEAD])
        rows, places = join(pairs, self._pairs)
        if not any_relation:
            places = places[self._edges[Slot.RELATION, places] == doomed[rows, Slot.RELATION]]
        kept = np.ones(len(self._pairs), bool)
        kept[places] = False
        return self._block(np.stack([column[kept] for column in self._edges]))

    def walk(self, rng: np.random.Generator, starts: Ids, steps: Ids) -> Ids:
        """Where a random walk of so many steps ends, from each start."""
        nodes = starts.copy()
        for step in range(steps.max(initial=0)):
            first, stop = self.whole.nodes.spans[nodes].T
            moving = (step < steps) & (stop > first)
            nodes[moving] = self.whole.senders[rng.integers(first[moving], stop[moving])]
        return nodes

    def _block(self, edges: Int[np.ndarray, "3 edges"]) -> jraph.GraphsTuple:
        size, count = self.num_entities, edges.shape[1]
        degrees = np.bincount(edges[Slot.TAIL], minlength=size)
        stops, logs = np.cumsum(degrees), np.log1p(degrees)
        rows = BlockRows(
            previous=np.arange(size, dtype=np.int32),
            spans=np.stack([stops - degrees, stops], axis=1).astype(np.int32),
            scale=(logs / (logs.mean() or 1)).astype(np.float32),
        )
        padding = np.tile(np.array([[0], [0], [size]], np.int32), len(self._pairs) - count)
        senders, types, receivers = np.concatenate([edges, padding], axis=1)
        n_node, n_edge = np.array([[size], [count]], np.int32)
        return jraph.GraphsTuple(rows, types, receivers, senders, None, n_node, n_edge)
