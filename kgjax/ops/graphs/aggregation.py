"""NBFNet's messages and their statistics, in a plain form and a fused one.

Both work on a block: a `jraph.GraphsTuple` whose senders are the previous layer's rows and whose
receivers are this layer's. `edges` holds each edge's relation, and `nodes` is a `BlockRows`, whose
spans tell each edge's receiver. Edges past the last span are padding. Several copies of the states
share a block.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

from kgjax.ops import AnyArray
from kgjax.ops.bridge import kernel_or_plain
from kgjax.ops.cpu import aggregation as kernels
from kgjax.ops.graphs import chunked_aggregation as chunked
from kgjax.ops.graphs import chunks
from kgjax.ops.graphs.chunked_aggregation import (
    Probes,
    Relations,
    Seeds,
    Senders,
    Sources,
    States,
    Statistics,
)

Messages = Float[Array, "messages copies dim"]


class BlockRows(NamedTuple):
    # The same node's row in the previous layer.
    previous: Int[AnyArray, " rows"]
    # Where the row's incoming edges start and stop. Each row's follow the previous row's.
    spans: Int[AnyArray, "rows 2"]
    # PNA's log(degree + 1), over its mean in the whole graph.
    scale: Float[AnyArray, " rows"]


def aggregate(
    block: jraph.GraphsTuple,
    states: Senders,
    relations: Relations,
    sources: Sources,
    seeds: Seeds,
    *,
    multiply: bool = True,
    probes: Probes | None = None,
) -> tuple[States, Statistics]:
    """Each row's previous state, and the statistics of its messages. This is the reference.

    An edge's message is its sender's state times, or else plus, its relation's vector.
    `sources[seeds]`, the boundary value, is one more message.
    """
    message = functools.partial(chunked.message_of, multiply)
    messages, receivers = every_message(block, states, relations, sources[seeds], message, probes)
    return states[:, block.nodes.previous], summarise(block, messages, receivers)


def every_message(
    block: jraph.GraphsTuple,
    states: Senders,
    relations: Relations,
    boundary: States,
    message: Callable[[Array, Array], Array],
    probes: Probes | None = None,
) -> tuple[Messages, Int[Array, " messages"]]:
    """The edges' messages and then the boundary values, with the row that each one goes to."""
    sent, kinds = states.swapaxes(0, 1)[block.senders], relations.swapaxes(0, 1)[block.edges]
    messages = message(sent, kinds)
    if probes is not None:
        messages *= 1 + (probes - jax.lax.stop_gradient(probes))[:, None, None]
    receivers = chunks.owners(message_counts(block) - 1, len(block.senders))
    own = jnp.arange(boundary.shape[1], dtype=receivers.dtype)
    return jnp.concatenate([messages, boundary.swapaxes(0, 1)]), jnp.concatenate([receivers, own])


def summarise(
    block: jraph.GraphsTuple, messages: Messages, receivers: Int[Array, " messages"]
) -> Statistics:
    rows = len(block.nodes.spans)
    total, squares = (jraph.segment_sum(x, receivers, rows) for x in (messages, messages**2))
    high, low = (
        reduce(messages, receivers, rows) for reduce in (jraph.segment_max, jraph.segment_min)
    )
    reduced = (each.swapaxes(0, 1) for each in (total, squares, high, low))
    return chunked.statistics_of(message_counts(block), *reduced)


def fused_aggregate(
    block: jraph.GraphsTuple,
    states: Senders,
    relations: Relations,
    sources: Sources,
    seeds: Seeds,
    *,
    multiply: bool = True,
    probes: Probes | None = None,
    on_cpu: bool = False,
) -> tuple[States, Statistics]:
    """`aggregate` with a gradient that makes the messages again instead of storing them.

    `on_cpu` promises that it runs on a CPU, which spares tracing the form for accelerators.
    """
    dim = states.shape[-1]
    padded = [
        jnp.pad(vectors, [(0, 0)] * (vectors.ndim - 1) + [(0, -dim % kernels.WIDTH)])
        for vectors in (states, relations, sources)
    ]
    # Like JAX's own gathers, and unlike a kernel, this must survive an index out of range.
    highest = [
        (seeds, len(sources) - 1),
        (block.nodes.previous, states.shape[1] - 1),
        (block.nodes.spans, len(block.senders)),
        (block.senders, states.shape[1] - 1),
        (block.edges, relations.shape[1] - 1),
    ]
    indices = tuple(jnp.clip(ids.astype(jnp.int32), 0, most) for ids, most in highest)
    # The kernel writes one gradient for each edge, or none.
    probes = jnp.zeros(0, states.dtype) if probes is None else probes.reshape(block.senders.shape)
    own, statistics = _fused(multiply, on_cpu, *padded, indices, probes)
    return own[..., :dim], statistics[..., :dim]


def message_counts(block: jraph.GraphsTuple) -> Int[Array, " rows"]:
    starts, stops = block.nodes.spans.astype(jnp.int32).T
    return 1 + stops - starts


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _fused(
    multiply: bool,
    on_cpu: bool,
    states: Senders,
    relations: Relations,
    sources: Sources,
    indices: tuple,
    _probes: Probes,
) -> tuple[States, Statistics]:
    rows, dim = indices[0].shape, states.shape[-1]
    return kernel_or_plain(
        functools.partial(kernels.forward, multiply),
        functools.partial(chunked.forward, multiply),
        *(states, relations, sources, *indices),
        cpu_shapes=on_cpu and _floats((*rows, dim), (*rows, 4, dim)),
    )


def _fused_forward(multiply: bool, on_cpu: bool, *operands: Array) -> tuple[tuple, tuple]:
    # The gradient finds the extremes by equality, so XLA must not compute an operand twice.
    operands = jax.lax.optimization_barrier(operands)
    previous, statistics = _fused(multiply, on_cpu, *operands)
    return (previous, statistics), (*operands, statistics)


def _fused_backward(multiply: bool, on_cpu: bool, saved: tuple, gradients: tuple) -> tuple:
    states, relations, sources, indices, probes, statistics = saved
    by_copy = ((len(states), *each.shape) for each in (sources, probes))
    by_states, by_relations, by_sources, by_probes = kernel_or_plain(
        functools.partial(kernels.backward, multiply),
        functools.partial(chunked.backward, multiply),
        *(states, relations, sources, *indices, probes, statistics, *gradients),
        cpu_shapes=on_cpu and _floats(states.shape, relations.shape, *by_copy),
    )
    return by_states, by_relations, by_sources.sum(0), None, by_probes.sum(0)


def _floats(*shapes: tuple[int, ...]) -> tuple[jax.ShapeDtypeStruct, ...]:
    return tuple(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes)


_fused.defvjp(_fused_forward, _fused_backward)
