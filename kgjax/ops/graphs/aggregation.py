"""NBFNet's messages and their statistics, in a plain form and a fused one.

Both work on a block: a `jraph.GraphsTuple` whose senders are the previous layer's rows and whose
receivers are this layer's. `edges` holds each edge's relation, and `nodes` is a `BlockRows`. An
edge whose receiver is past the last row is padding. Several copies of the states share a block.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

from kgjax.ops import AnyArray
from kgjax.ops.bridge import kernel_or_plain
from kgjax.ops.cpu import aggregation as kernels

States = Float[Array, "copies rows dim"]
Relations = Float[Array, "copies relations dim"]
Sources = Float[Array, "sources dim"]
Seeds = Int[AnyArray, "copies rows"]
# The mean, max, min and standard deviation of each row's messages.
Statistics = Float[Array, "copies rows 4 dim"]
# They change no value. A probe's gradient is that of a factor of one on its edge's message.
Probes = Float[Array, " edges"]


class BlockRows(NamedTuple):
    # The same node's row in the previous layer.
    previous: Int[AnyArray, " rows"]
    # Where the row's incoming edges start and stop. They stand together.
    spans: Int[AnyArray, "rows 2"]
    # PNA's log(degree + 1), over its mean in the whole graph.
    scale: Float[AnyArray, " rows"]


def aggregate(
    block: jraph.GraphsTuple,
    states: States,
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
    rows = seeds.shape[1]
    messages = _messages(block, states, relations, multiply)
    if probes is not None:
        messages *= 1 + (probes - jax.lax.stop_gradient(probes))[:, None, None]
    messages = jnp.concatenate([messages, sources[seeds.T]])
    receivers = jnp.concatenate([block.receivers, jnp.arange(rows, dtype=block.receivers.dtype)])
    total, squares = (jraph.segment_sum(x, receivers, rows) for x in (messages, messages**2))
    high, low = (
        reduce(messages, receivers, rows) for reduce in (jraph.segment_max, jraph.segment_min)
    )
    return states[:, block.nodes.previous], _statistics(block, total, squares, high, low)


def fused_aggregate(
    block: jraph.GraphsTuple,
    states: States,
    relations: Relations,
    sources: Sources,
    seeds: Seeds,
    *,
    multiply: bool = True,
    probes: Probes | None = None,
) -> tuple[States, Statistics]:
    """`aggregate` with a gradient that makes the messages again instead of storing them."""
    dim = states.shape[-1]
    padded = [
        jnp.pad(vectors, [(0, 0)] * (vectors.ndim - 1) + [(0, -dim % kernels.WIDTH)])
        for vectors in (states, relations, sources)
    ]
    # Like JAX's own gathers, and unlike a kernel, this must survive an index out of range.
    indices = (
        jnp.clip(seeds, 0, len(sources) - 1),
        jnp.clip(block.nodes.previous, 0, states.shape[1] - 1),
        jnp.clip(block.nodes.spans, 0, len(block.senders)),
        jnp.clip(block.senders, 0, states.shape[1] - 1),
        jnp.clip(block.edges, 0, relations.shape[1] - 1),
        jnp.asarray(block.receivers),
    )
    # The kernel writes one gradient for each edge, or none.
    probes = jnp.zeros(0, states.dtype) if probes is None else probes.reshape(block.senders.shape)
    own, statistics = _fused(multiply, *padded, indices, probes)
    return own[..., :dim], statistics[..., :dim]


def message_counts(block: jraph.GraphsTuple) -> Int[Array, " rows"]:
    return 1 + block.nodes.spans[:, 1] - block.nodes.spans[:, 0]


def _messages(
    block: jraph.GraphsTuple, states: States, relations: Relations, multiply: bool
) -> Float[Array, "edges copies dim"]:
    sent, kinds = states.swapaxes(0, 1)[block.senders], relations.swapaxes(0, 1)[block.edges]
    return sent * kinds if multiply else sent + kinds


def _statistics(
    block: jraph.GraphsTuple, total: Array, squares: Array, high: Array, low: Array
) -> Statistics:
    share = 1 / message_counts(block)[:, None, None].astype(total.dtype)
    mean = total * share
    variance = squares * share - mean * mean
    floored = jnp.where(variance <= kernels.LEAST_VARIANCE, kernels.LEAST_VARIANCE, variance)
    return jnp.stack([mean, high, low, jnp.sqrt(floored)], axis=2).swapaxes(0, 1)


def _as_block(
    previous: Array, spans: Array, senders: Array, types: Array, receivers: Array
) -> jraph.GraphsTuple:
    rows = BlockRows(previous, spans, jnp.ones(len(previous)))
    return jraph.GraphsTuple(rows, types, receivers, senders, None, len(previous), len(types))


def xla_forward(
    multiply: bool,
    states: States,
    relations: Relations,
    sources: Sources,
    seeds: Seeds,
    *indices: Array,
) -> tuple[States, Statistics]:
    """Scatters that start from the boundary value, so XLA can make each message inside them."""
    block = _as_block(*indices)
    messages, boundary = _messages(block, states, relations, multiply), sources[seeds.T]
    rows, squared_rows = boundary.at[block.receivers], (boundary**2).at[block.receivers]
    total, squares = rows.add(messages, mode="drop"), squared_rows.add(messages**2, mode="drop")
    high, low = rows.max(messages, mode="drop"), rows.min(messages, mode="drop")
    return states[:, block.nodes.previous], _statistics(block, total, squares, high, low)


def xla_backward(
    multiply: bool,
    states: States,
    relations: Relations,
    sources: Sources,
    seeds: Seeds,
    *rest: Array,
) -> tuple[States, Relations, Float[Array, "copies sources dim"], Float[Array, "copies probes"]]:
    *indices, probes, statistics, by_own, by_statistics = rest
    block = _as_block(*indices)
    mean, high, low, deviation = statistics.transpose(2, 1, 0, 3)
    by_mean, by_high, by_low, by_deviation = by_statistics.transpose(2, 1, 0, 3)

    def inputs(states: States, relations: Relations, sources: Array) -> tuple[Array, Array, Array]:
        boundary = jnp.take_along_axis(sources, seeds[..., None], axis=1).swapaxes(0, 1)
        return (
            _messages(block, states, relations, multiply),
            boundary,
            states[:, block.nodes.previous],
        )

    each_copys_sources = jnp.broadcast_to(sources, (len(states), *sources.shape))
    (messages, boundary, _), pull_back = jax.vjp(inputs, states, relations, each_copys_sources)

    def at_edges(by_row: Array) -> Array:
        return by_row.at[block.receivers].get(mode="fill", fill_value=0)

    def ties(extreme: Array) -> Array:
        tied = (messages == at_edges(extreme)).astype(extreme.dtype)
        return (
            (boundary == extreme).astype(extreme.dtype).at[block.receivers].add(tied, mode="drop")
        )

    share = 1 / message_counts(block)[:, None, None].astype(mean.dtype)
    floor = jnp.sqrt(jnp.asarray(kernels.LEAST_VARIANCE, mean.dtype))
    spread = jnp.where(deviation > floor, by_deviation * share / deviation, 0)
    terms = mean, high, low, by_mean * share, spread, by_high / ties(high), by_low / ties(low)

    def slope(message: Array, *terms: Array) -> Array:
        mean, high, low, flat, spread, by_high, by_low = terms
        extremes = jnp.where(message == high, by_high, 0) + jnp.where(message == low, by_low, 0)
        return flat + spread * (message - mean) + extremes

    by_messages = slope(messages, *map(at_edges, terms))
    by_states, by_relations, by_sources = pull_back((by_messages, slope(boundary, *terms), by_own))
    return by_states, by_relations, by_sources, (by_messages * messages)[: len(probes)].sum(-1).T


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _fused(
    multiply: bool,
    states: States,
    relations: Relations,
    sources: Sources,
    indices: tuple,
    _probes: Probes,
) -> tuple[States, Statistics]:
    kernel = functools.partial(kernels.forward, multiply)
    plain = functools.partial(xla_forward, multiply)
    return kernel_or_plain(kernel, plain, states, relations, sources, *indices)


def _fused_forward(multiply: bool, *operands: Array) -> tuple[tuple[States, Statistics], tuple]:
    own, statistics = _fused(multiply, *operands)
    return (own, statistics), (*operands, statistics)


def _fused_backward(multiply: bool, saved: tuple, gradients: tuple[States, Statistics]) -> tuple:
    *vectors, indices, probes, statistics = saved
    by_states, by_relations, by_sources, by_probes = kernel_or_plain(
        functools.partial(kernels.backward, multiply),
        functools.partial(xla_backward, multiply),
        *(*vectors, *indices, probes, statistics, *gradients),
    )
    return by_states, by_relations, by_sources.sum(0), None, by_probes.sum(0)


_fused.defvjp(_fused_forward, _fused_backward)
