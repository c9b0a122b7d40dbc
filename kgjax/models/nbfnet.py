"""Neural Bellman-Ford networks (Zhu et al., 2021): score a tail by the paths from the head."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

from kgjax.ops import state_update
from kgjax.ops.graphs import aggregation
from kgjax.ops.graphs.aggregation import Probes, Relations, Seeds, Senders, States
from kgjax.ops.graphs.chunked_aggregation import message_of
from kgjax.ops.graphs.cones import Cones, Queries

Logits = Float[Array, "queries candidates"]
QueryVectors = Float[Array, "queries dim"]


class Reading(NamedTuple):
    """The logits with what they were made from. Candidates may share a row of `states`."""

    logits: Logits
    queries: QueryVectors
    states: Float[Array, "rows dim"]
    rows: Int[Array, "queries candidates"]


def _uniform(fan_in: int) -> nn.initializers.Initializer:
    """PyTorch's default for weights and biases, with which the published settings were found."""
    unit = nn.initializers.uniform(2.0)
    return lambda *arguments: (unit(*arguments) - 1) * fan_in**-0.5


def _dense(features: int, fan_in: int, name: str | None = None) -> nn.Dense:
    init = _uniform(fan_in)
    return nn.Dense(features, kernel_init=init, bias_init=init, name=name)


class NBFLayer(nn.Module):
    """One round of messages over a block. `NBFNet` describes the fields."""

    num_types: int
    message: str | Callable
    aggregator: str | Callable
    dependent: bool
    fused: bool
    on_cpu: bool

    @nn.compact
    def __call__(
        self,
        block: jraph.GraphsTuple,
        states: Senders,
        queries: QueryVectors,
        seeds: Seeds,
        probes: Probes | None = None,
    ) -> States:
        copies, _, dim = states.shape
        if self.dependent:
            # Cones have one copy, in which the queries' tables stand one after another.
            tables = _dense(self.num_types * dim, dim, "relations")(queries)
            relations = tables.reshape(copies, -1, dim)
        else:
            table = self.param("relations", nn.initializers.normal(1.0), (self.num_types, dim))
            relations = jnp.broadcast_to(table, (copies, *table.shape))
        previous, summaries = self._aggregate(block, states, relations, queries, seeds, probes)
        scalers, summaries = (
            3 if self.aggregator == "pna" else 1,
            summaries.reshape(previous.size // dim, -1),
        )
        init = _uniform(dim + scalers * summaries.shape[1])
        vectors = {"bias": init, "gain": nn.initializers.ones, "shift": nn.initializers.zeros}
        weights = state_update.UpdateWeights(
            self.param("own", init, (dim, dim)),
            self.param("summary", init, (scalers, summaries.shape[1], dim)),
            jnp.stack([self.param(name, start, (dim,)) for name, start in vectors.items()]),
        )
        update = state_update.fused_update if self.fused else state_update.update
        scales = jnp.tile(block.nodes.scale, copies).astype(previous.dtype)
        return update(weights, previous.reshape(-1, dim), summaries, scales).reshape(previous.shape)

    @nn.nowrap
    def _aggregate(
        self,
        block: jraph.GraphsTuple,
        states: Senders,
        relations: Relations,
        queries: QueryVectors,
        seeds: Seeds,
        probes: Probes | None,
    ) -> tuple[States, Float[Array, "copies rows ..."]]:
        """Each row's previous state, and what its messages come to."""
        sources, multiply = _boundary_values(queries), self.message == "distmult"
        if self.fused:
            previous, statistics = aggregation.fused_aggregate(
                block,
                states,
                relations,
                sources,
                seeds,
                multiply=multiply,
                probes=probes,
                on_cpu=self.on_cpu,
            )
        else:
            usual = functools.partial(message_of, multiply)
            message = self.message if callable(self.message) else usual
            sent = aggregation.every_message(
                block, states, relations, sources[seeds], message, probes
            )
            previous = states[:, block.nodes.previous]
            if callable(self.aggregator):
                return previous, self.aggregator(*sent, seeds.shape[1]).swapaxes(0, 1)
            statistics = aggregation.summarise(block, *sent)
        if self.aggregator == "sum":
            counts = aggregation.message_counts(block).astype(statistics.dtype)
            return previous, statistics[:, :, 0] * counts[None, :, None]
        return previous, statistics if self.aggregator == "pna" else statistics[:, :, 1]


class NBFNet(nn.Module):
    """No parameter belongs to an entity, so a trained model applies to any graph of its relations.

    Attributes:
      num_relations: relations of the graph, not counting inverses.
      dim: the width of a node's state.
      num_layers: rounds of messages, and so the longest path that counts.
      message: `distmult` multiplies a state by the edge's relation, and `transe` adds them.
        Or a function of the two.
      aggregator: `pna`, `sum` or `max`; or a function like `jraph.segment_sum`.
      dependent: whether a relation's vector is a linear function of the query's.
      fused: False takes the reference form, which stores every message. A function as
        `message` or `aggregator` always does.
      on_cpu: a promise to run on a CPU only, which makes tracing quicker.
    """

    num_relations: int
    dim: int = 32
    num_layers: int = 6
    message: str | Callable = "distmult"
    aggregator: str | Callable = "pna"
    dependent: bool = False
    fused: bool = True
    on_cpu: bool = False

    @property
    def is_fused(self) -> bool:
        return self.fused and not (callable(self.message) or callable(self.aggregator))

    def setup(self) -> None:
        types, width = 2 * self.num_relations, 2 * self.dim
        self.queries = self.param("queries", nn.initializers.normal(1.0), (types, self.dim))
        self.layers = [
            NBFLayer(
                types, self.message, self.aggregator, self.dependent, self.is_fused, self.on_cpu
            )
            for _ in range(self.num_layers)
        ]
        self.hidden = _dense(width, width)
        self.output = self.param("output", _uniform(width), (width,))
        self.offset = self.param("offset", _uniform(width), ())

    def __call__(self, graph: jraph.GraphsTuple, queries: Queries) -> Logits:
        """The dense form: every query updates every node of a `FactGraph`'s block."""
        return self.read(graph, queries).logits

    def on_cones(self, cones: Cones, probes: Sequence[Probes] | None = None) -> Logits:
        """The same logits from only the rows that matter. Each block may have `Probes`."""
        return self.read_cones(cones, probes).logits

    def read(self, graph: jraph.GraphsTuple, queries: Queries) -> Reading:
        vectors, count = self.queries[queries.relations], len(queries.heads)
        is_head = jnp.arange(len(graph.nodes.spans))[None] == queries.heads[:, None]
        seeds = jnp.where(is_head, 1 + jnp.arange(count)[:, None], 0).astype(jnp.int32)
        states = jnp.where(is_head[..., None], vectors[:, None], 0)
        for layer in self.layers:
            states = layer(graph, states, vectors, seeds)
        if queries.candidates is not None:
            states = jnp.take_along_axis(states, queries.candidates[..., None], axis=1)
        logits = self._score(states, jnp.broadcast_to(vectors[:, None], states.shape))
        rows = jnp.arange(logits.size).reshape(logits.shape)
        return Reading(logits, vectors, states.reshape(-1, self.dim), rows)

    def read_cones(self, cones: Cones, probes: Sequence[Probes] | None = None) -> Reading:
        vectors = self.queries[cones.relations]
        states = _boundary_values(vectors)[None]
        by_layer: Sequence[Probes | None] = probes or [None] * self.num_layers
        for layer, block, seeds, layer_probes in zip(
            self.layers, cones.blocks, cones.seeds, by_layer, strict=True
        ):
            states = layer(block, states, vectors, seeds[None], layer_probes)
        scored, rows = states[0, cones.scored_rows], jnp.asarray(cones.outputs)
        logits = self._score(scored, vectors[cones.scored_queries])
        return Reading(logits[rows], vectors, scored, rows)

    def _score(
        self, states: Float[Array, "*rows dim"], queries: Float[Array, "*rows dim"]
    ) -> Float[Array, "*rows"]:
        hidden = nn.relu(self.hidden(jnp.concatenate([states, queries], axis=-1)))
        # A matrix-vector product would round the last rows differently, and break their ties.
        return (hidden * jnp.broadcast_to(self.output, hidden.shape)).sum(-1) + self.offset


def _boundary_values(queries: QueryVectors) -> Float[Array, "sources dim"]:
    """Zero, which every node but the head starts with, and then each query's vector."""
    return jnp.pad(queries, [(1, 0), (0, 0)])
