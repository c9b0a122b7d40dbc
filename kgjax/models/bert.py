"""BERT (Devlin et al., 2019), over packed texts."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from kgjax.ops.packing import NO_TEXT, Packed

Hidden = Float[Array, "rows length width"]


class BertLayer(nn.Module):
    """Self-attention and a feed-forward network. `Bert` describes the fields."""

    num_heads: int
    inner_width: int
    epsilon: float
    dropout: float
    dtype: str

    @nn.compact
    def __call__(self, hidden: Hidden, visible: Bool[Array, "rows length length"]) -> Hidden:
        rows, length, width = hidden.shape
        dense = functools.partial(nn.Dense, dtype=self.dtype)
        norm = functools.partial(nn.LayerNorm, self.epsilon)
        drop = nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))
        tokens = hidden.reshape(-1, width)

        queries, keys, values = (
            dense(width, name=name)(tokens).reshape(rows, length, self.num_heads, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        logits = (queries @ keys.mT).astype(jnp.float32) * queries.shape[-1] ** -0.5
        attention = drop(jax.nn.softmax(jnp.where(visible[:, None], logits, -1e30)))
        attended = (attention.astype(values.dtype) @ values).swapaxes(1, 2).reshape(-1, width)
        mixed = drop(dense(width, name="mix")(attended)).astype(tokens.dtype)
        tokens = norm(name="attention_norm")(tokens + mixed)

        inner = nn.gelu(dense(self.inner_width, name="expand")(tokens), approximate=False)
        contracted = drop(dense(width, name="contract")(inner)).astype(tokens.dtype)
        tokens = norm(name="output_norm")(tokens + contracted)
        return tokens.reshape(hidden.shape)


class Bert(nn.Module):
    """Drops out only when `apply` is given a `dropout` key.

    Attributes:
      dtype: of the matrix products. Weights, norms, softmax and the residual sum stay float32.
      remat: recomputes each layer in the backward pass, to save memory.
      first_layer: above 0, this is only BERT's top, and its input is the states from below.
    """

    vocab_size: int
    width: int
    num_layers: int
    num_heads: int
    inner_width: int
    max_positions: int = 512
    num_segments: int = 2
    epsilon: float = 1e-12
    dropout: float = 0.1
    dtype: str = "float32"
    remat: bool = False
    first_layer: int = 0

    @nn.compact
    def __call__(self, tokens: Packed, offsets: Hidden | None = None) -> Hidden:
        """Each token's last state. `offsets` add to the word embeddings, or are a top's input."""
        hidden = (
            offsets if self.first_layer and offsets is not None else self._embed(tokens, offsets)
        )
        hidden = nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))(hidden)
        visible = tokens.texts[:, :, None] == tokens.texts[:, None, :]
        layer = nn.remat(BertLayer) if self.remat else BertLayer
        fields = self.num_heads, self.inner_width, self.epsilon, self.dropout, self.dtype
        for index in range(self.first_layer, self.num_layers):
            hidden = layer(*fields, name=f"layer_{index}")(hidden, visible)
        return hidden

    def _embed(self, tokens: Packed, offsets: Hidden | None) -> Hidden:
        hidden = nn.Embed(self.vocab_size, self.width, name="words")(tokens.ids)
        hidden += nn.Embed(self.max_positions, self.width, name="positions")(tokens.positions)
        hidden += nn.Embed(self.num_segments, self.width, name="segments")(tokens.segments)
        norm = nn.LayerNorm(self.epsilon, name="norm")
        return norm(hidden if offsets is None else hidden + offsets)


def pool(hidden: Hidden, tokens: Packed, position: int | None) -> Float[Array, "texts width"]:
    """Each text's state at a position, or with None the mean of its states."""
    states, texts = hidden.reshape(-1, hidden.shape[-1]), tokens.texts.ravel()
    if position is not None:
        return states[tokens.starts + position]
    total = functools.partial(
        jax.ops.segment_sum, segment_ids=texts, num_segments=len(tokens.starts)
    )
    return total(states) / jnp.maximum(total((texts != NO_TEXT).astype(states.dtype)), 1)[:, None]
