"""`NegativeSampler.corrupt` inside a step, so that a host need only say which facts come next.

It draws from the same distribution with other random numbers.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, Int32

from kgjax.data.graph import Slot
from kgjax.objectives.negatives import Corruptions, KnownAnswers
from kgjax.ops import AnyArray
from kgjax.ops.lookup import NO_ROW


class Undrawn(NamedTuple):
    """Some steps' examples, by their places in train, and all that their negatives depend on."""

    # NO_ROW is padding.
    positions: Int32[AnyArray, "steps batch"]
    seed: Any
    known: KnownAnswers


def draw(undrawn: Undrawn, count: int) -> tuple[Int[Array, "steps batch 3"], Corruptions]:
    """The examples' triples, and for each term a slot and `count` ids that make no fact there."""
    known, is_padding = jax.tree.map(jnp.asarray, undrawn.known), undrawn.positions == NO_ROW
    positions = jnp.where(is_padding, 0, undrawn.positions)
    triples = known.triples[positions]
    slot_key, id_key = jax.random.split(jax.random.key(undrawn.seed))

    chances = known.cumulative_chances.swapaxes(0, 1)[triples[..., Slot.RELATION]]
    uniforms = jax.random.uniform(slot_key, (*chances.shape[:-1], 1))
    slots = (uniforms >= chances[..., :2]).sum(-1, dtype=jnp.int32)
    starts, stops = jnp.unstack(known.spans[positions[..., None], slots][..., None, :], axis=-1)
    free = known.sizes[slots][..., None] - (stops - starts)
    nth = jax.random.randint(id_key, (*slots.shape, count), 0, free, jnp.int32)
    replacements = jnp.where(
        free > 0, nth + _known_below(known.answers, starts, stops, nth), NO_ROW
    )
    triples = jnp.where(is_padding[..., None], NO_ROW, triples)
    return triples, Corruptions(slots.astype(jnp.int8), replacements)


def _known_below(answers: Array, starts: Array, stops: Array, nth: Array) -> Array:
    """How many of a span's sorted answers come before the nth id that is none of them."""

    def try_bit(turn: Array, found: Array) -> Array:
        more = found + (jnp.int32(1 << (bits - 1)) >> turn)
        last = jnp.take(answers, starts + more - 1, mode="clip")
        return jnp.where((more <= stops - starts) & (last - (more - 1) <= nth), more, found)

    bits = len(answers).bit_length()
    return jax.lax.fori_loop(0, bits, try_bit, jnp.zeros_like(nth))
