"""Chooses between cones and the dense form, and cuts batches into parts of a few fixed shapes."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jraph
import numpy as np

from kgjax.ops.graphs.cones import Cones, ConeWalk, ConeWalker, Queries, Sizes, stack_walks
from kgjax.ops.tiles import next_power_of_two
from kgjax.runtime import devices, hosts

T = TypeVar("T")
Request = tuple[jraph.GraphsTuple, Queries]

_HEADROOM = 1.05
_GROWTH, _MOST_COMMON_GROWTH = 1.25, 4
# What an edge costs, in rows. A cone's edges must also be planned and stored.
_DENSE_EDGE, _CONE_EDGE = 0.03, 0.1
_CONE_ROW = 1.2
# A plan of this many takes 2 GB while it is made, and a few are alive at a time.
_MOST_EDGES = 170_000_000


class Plan(NamedTuple):
    """Some batches. The graph's arrays are [batches, ...], and the parts' [batches, parts, ...]."""

    # The dense form's block. Cones bring their own.
    graph: jraph.GraphsTuple | None
    parts: Queries | Cones

    @property
    def num_values(self) -> int:
        """How many numbers it stands for, the receivers that it leaves out among them."""
        blocks: Any = self.parts.blocks if isinstance(self.parts, Cones) else [self.graph]
        return sum(leaf.size for leaf in jax.tree.leaves([self, [b.senders for b in blocks]]))

    def placed(self) -> "Plan":
        """On the devices, which share the parts."""
        return Plan(devices.put(self.graph), devices.put(self.parts, 1))


class Share(NamedTuple):
    """One host's parts of some batches. Their padding waits until the hosts have agreed on it."""

    walks: list[list[ConeWalk]]
    usual: Sizes

    def placed(self) -> Plan:
        """Every host must call this at the same point."""
        needed = hosts.from_every_host(*_largest(self.walks)).max(axis=0)
        return Plan(
            None, devices.put_own(_stacked(self.walks, padded_sizes(self.usual, needed)), 1)
        )


class Planner:
    """Plans batches of one shape, going by a few samples of them.

    A plan's shapes depend only on the samples and on its own batches, so a resumed run rounds as an
    unbroken one does. A plan that outgrows the samples is padded to the next of a few larger sizes.

    Args:
      samples: typical batches.
      propagation: `cone`, `dense`, or `auto` for whichever the samples make cheaper.
      most_rows: how many rows, over all layers, a part may have. A part has at least one query.
      edge_rows: how many rows' worth of memory an edge takes.
      cone_allowance: how many times `most_rows` a part of cones may have.
    """

    def __init__(
        self,
        walker: ConeWalker,
        samples: Sequence[Request],
        propagation: str,
        most_rows: int,
        edge_rows: float = 0.0,
        cone_allowance: float = 1.0,
    ):
        self._walker = walker
        graph, queries = samples[0]
        layers, self._batch_size = walker.num_layers, len(queries.heads)
        dense_rows, dense_edges = layers * len(graph.nodes.spans), layers * len(graph.senders)
        dense_cost = dense_rows + _DENSE_EDGE * dense_edges
        self._sizes: Sizes | None = None
        self.part_size = self._even_part(most_rows / (dense_rows + edge_rows * dense_edges))
        if propagation == "dense":
            return

        def fits(sizes: Sizes) -> bool:
            rows = sizes[: layers + 1].sum() + edge_rows * sizes[-layers:].sum()
            return rows <= cone_allowance * most_rows

        # Doubling the part, never halving it, keeps even this search within memory.
        size, sizes = self.part_size, self._measure(samples, self.part_size)
        while size < self._even_part(self._batch_size) and fits(sizes):
            larger = self._even_part(2 * size + 1)
            if not fits(larger_sizes := self._measure(samples, larger)):
                break
            size, sizes = larger, larger_sizes
        cone_cost = _CONE_ROW * sizes[:layers].sum() + _CONE_EDGE * sizes[-layers:].sum()
        # All parts of a batch are planned at once, and each may list a hub's edges again.
        batch_edges = sizes[-layers:].sum() * self._batch_size / size
        if propagation == "cone" or (cone_cost < size * dense_cost and batch_edges <= _MOST_EDGES):
            self.part_size, self._sizes = size, sizes

    @property
    def uses_cones(self) -> bool:
        return self._sizes is not None

    def plan(self, requests: Sequence[Request]) -> Plan:
        parts = [self._split(queries, self.part_size) for _, queries in requests]
        if self._sizes is None:
            graphs = [graph._replace(receivers=None) for graph, _ in requests]
            return Plan(_stack(graphs), _stack(list(map(_stack, parts))))
        walks = self._walks(requests, parts)
        return Plan(None, _stacked(walks, padded_sizes(self._sizes, _largest(walks))))

    def plan_share(self, requests: Sequence[Request]) -> Plan | Share:
        """`plan`, in which each of several hosts walks only the cones of its own devices."""
        if self._sizes is None or jax.process_count() == 1:
            return self.plan(requests)
        parts = [self._split(queries, self.part_size) for _, queries in requests]
        own = [[batch[place] for place in devices.own_places(len(batch))] for batch in parts]
        return Share(self._walks(requests, own), self._sizes)

    def _walks(
        self, requests: Sequence[Request], parts: list[list[Queries]]
    ) -> list[list[ConeWalk]]:
        batches = zip(requests, parts, strict=True)
        return [[self._walker.walk(graph, part) for part in batch] for (graph, _), batch in batches]

    def _measure(self, samples: Sequence[Request], size: int) -> Sizes:
        walks = (self._walker.walk(graph, self._split(batch, size)[0]) for graph, batch in samples)
        return (np.max([walk.sizes for walk in walks], axis=0) * _HEADROOM).astype(int) + 16

    def _even_part(self, most: float) -> int:
        """The size of the fewest equal parts, as many for each device, of no more queries."""
        parts = devices.padded(math.ceil(self._batch_size / max(1, int(most))))
        return math.ceil(self._batch_size / parts)

    @staticmethod
    def _split(queries: Queries, size: int) -> list[Queries]:
        count = len(queries.heads)
        places = np.arange(devices.padded(math.ceil(count / size)) * size)
        padded = jax.tree.map(lambda ids: ids.take(places, axis=0, mode="clip"), queries)
        padded.heads[count:] = -1
        return [
            jax.tree.map(operator.itemgetter(part), padded) for part in places.reshape(-1, size)
        ]


def padded_sizes(usual: Sizes, needed: Sizes) -> Sizes:
    """The usual sizes, grown together so that shapes stay few.

    One size far past the usual is a hub's, and must not multiply the others.

    >>> [padded_sizes(np.array([8, 80]), np.array([n, 50])).tolist() for n in (8, 9, 1000)]
    [[8, 80], [10, 100], [1024, 80]]
    """
    excess = (needed / usual).max()
    if excess > _MOST_COMMON_GROWTH:
        return np.maximum(usual, [next_power_of_two(size) for size in needed.tolist()])
    growth = _GROWTH ** math.ceil(math.log(max(excess, 1), _GROWTH) + 1e-9 * (excess > 1))
    return np.ceil(usual * growth).astype(int)


def _largest(walks: list[list[ConeWalk]]) -> Sizes:
    return np.max([walk.sizes for batch in walks for walk in batch], axis=0)


def _stacked(walks: list[list[ConeWalk]], sizes: Sizes) -> Cones:
    flat = stack_walks([walk for batch in walks for walk in batch], sizes)
    return jax.tree.map(lambda x: x.reshape(len(walks), -1, *x.shape[1:]), flat)


def _stack(trees: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
