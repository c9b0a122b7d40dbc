"""ERMF's three levels of fusion. All attention stays within one entity."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from kgjax.ops.vectors import unit

Vectors = Float[Array, "entities dim"]
Tokens = Float[Array, "entities tokens width"]

# Cross-attention cuts a vector into at most this many tokens.
_PIECES = 4
_TEXTS = ("relations", "attributes")
_SMALL = nn.initializers.normal(1e-3)
# The bottom level, which keeps each modality's own geometry, starts with nearly all the weight.
_FIRST_TOP_LOGITS = (3.0, 0.0)


class Fused(NamedTuple):
    vectors: Float[Array, "entities width"]
    # The bottom level's weight for each modality; 0 where it is missing.
    weights: Float[Array, "entities modalities"]
    # The middle level, if it is not yet part of `vectors`.
    middle: Float[Array, "entities width"] | None = None


class Fusion(nn.Module):
    """
    Attributes:
      soft_attention: False weighs the modalities equally.
      cross_attention: False leaves out the dual attention between text and image.
      multi_layer: False only joins the modalities end to end.
      weighed_on: `seeds` weighs the modalities and the levels by networks that train with the
        rest. `validation` leaves both to be weighed afterwards.
    """

    soft_attention: bool = True
    cross_attention: bool = True
    multi_layer: bool = True
    weighed_on: str = "seeds"

    @nn.compact
    def __call__(
        self, modalities: Mapping[str, Vectors], has: Bool[Array, "entities modalities"]
    ) -> Fused:
        """Each modality is a unit vector, or zero where `has` is false."""
        units = jnp.stack(list(modalities.values()), axis=1)
        count, _, dim = units.shape
        tokens, logits = units * dim**0.5, jnp.zeros(has.shape)
        weighs = self.weighed_on == "seeds"
        if weighs and self.multi_layer and self.soft_attention and len(modalities) > 1:
            keys = self._mlp(tokens, dim, "key")
            logits = (self._mlp(tokens, dim, "query", kernel_init=_SMALL) * keys).sum(
                -1
            ) * dim**-0.5
        present = has.astype(units.dtype)
        weights = jax.nn.softmax(jnp.where(has, logits, -1e30)) * present
        bottom = unit((weights[..., None] * units).reshape(count, -1))
        if not self.multi_layer:
            return Fused(bottom, weights)

        if not weighs:
            # The middle level may end with no weight, and must not bend the encoders to its needs.
            tokens, modalities = jax.lax.stop_gradient((tokens, dict(modalities)))
        queries, keys, values = (
            nn.Dense(dim, use_bias=False, name=f"self_{x}")(tokens)
            for x in ("query", "key", "value")
        )
        attended = _attention(queries, keys, values, has[:, None]) * present[..., None]
        levels = [unit(attended.reshape(count, -1))]
        if self.cross_attention and any(name in modalities for name in _TEXTS):
            dual = self._dual(modalities, dim)
            levels.append(unit(nn.Dense(bottom.shape[1], name="widen")(dual)))
        if not weighs:
            return Fused(bottom, weights, unit(sum(levels[1:], levels[0])))
        first = nn.initializers.constant(jnp.array(_FIRST_TOP_LOGITS))
        joined = jnp.concatenate([bottom, *levels], axis=1)
        shares = jax.nn.softmax(
            self._mlp(joined, 2, "top", 32, kernel_init=_SMALL, bias_init=first)
        )
        return Fused(unit(shares[:, :1] * bottom + shares[:, 1:] * sum(levels)), weights)

    def _dual(self, modalities: Mapping[str, Vectors], dim: int) -> Vectors:
        def cross(queries: Vectors, others: Vectors) -> Vectors:
            asking, asked = (
                x.reshape(len(x), math.gcd(dim, _PIECES), -1) for x in (queries, others)
            )
            return _attention(asking, asked, asked).reshape(queries.shape)

        # Constant zeros cannot stand for an absent modality here: XLA's CPU back end reads
        # uninitialised memory when it multiplies batches of them.
        first, *others = (modalities[name] * dim**0.5 for name in _TEXTS if name in modalities)
        text = nn.LayerNorm(name="text_norm")(first + cross(first, *others) if others else first)
        image = modalities.get("images", jnp.zeros_like(first)) * dim**0.5
        stand_in = self.param("stand_in", nn.initializers.normal(1.0), (dim,))
        query = nn.Dense(dim, name="image")(
            jnp.where(image.any(axis=1, keepdims=True), image, stand_in)
        )
        key = nn.Dense(dim, name="text")(text)
        both = jnp.concatenate([cross(query, key), cross(key, query)], axis=1)
        return nn.LayerNorm(name="dual_norm")(nn.Dense(dim, name="dual")(both) + query)

    def _mlp(
        self,
        inputs: Array,
        width: int,
        name: str,
        inner: int = 0,
        **last: nn.initializers.Initializer,
    ) -> Array:
        hidden = nn.relu(nn.Dense(inner or max(width // 4, 4), name=f"{name}_in")(inputs))
        return nn.Dense(width, name=f"{name}_out", **last)(hidden)  # type: ignore[arg-type]


class UsersFusion(nn.Module):
    """`join(units, has)` gives each entity's vector. It may make Linen layers of its own."""

    join: Callable[[Tokens, Array], Array]

    @nn.compact
    def __call__(
        self, modalities: Mapping[str, Vectors], has: Bool[Array, "entities modalities"]
    ) -> Fused:
        vectors = self.join(jnp.stack(list(modalities.values()), axis=1), has)
        present = has.astype(vectors.dtype)
        return Fused(unit(vectors), present / jnp.maximum(present.sum(1, keepdims=True), 1))


def _attention(queries: Tokens, keys: Tokens, values: Tokens, where: Array | bool = True) -> Tokens:
    logits = queries @ keys.mT * queries.shape[-1] ** -0.5
    return jax.nn.softmax(jnp.where(where, logits, -1e30)) @ values
