"""What BERT's lower layers make of each token. They are frozen, so once for a text is enough."""

import functools
import json
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float16, Int, PyTree

from kgjax.models.bert import Bert
from kgjax.ops.packing import NO_TEXT, Packed, Sentence
from kgjax.pretrained.text import TextEncoder, packed_slices
from kgjax.runtime import caches

# An affine map. Its last row is the offset.
Projection = Float[np.ndarray, "rows features"]
Table = Float16[np.ndarray, "tokens features"]


class TokenStates:
    """The states after some layers, in half precision, and narrowed if there is a projection.

    Training asks for every text many times, and so calls `keep`. Until then each question runs
    those layers on just the texts that it names.
    """

    def __init__(
        self,
        encoder: TextEncoder,
        sentences: Sequence[Sentence],
        num_layers: int,
        projection: Projection | None = None,
    ):
        self._encoder, self._sentences, self._projection = encoder, sentences, projection
        self._bert = encoder.bert.clone(num_layers=num_layers)
        self._sizes = np.array([len(sentence.ids) for sentence in sentences])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._kept: Table | None = None

    def keep(self) -> None:
        """Reads every text now, or finds its states in the user's cache."""
        if self._kept is None and not self._encoder.hardware.is_absent:
            settings = [self._bert.num_layers, self._bert.dtype, self._sentences]
            parts = self._encoder.fingerprint, json.dumps(settings)
            key = caches.digest([*parts, b"" if self._projection is None else self._projection])
            self._kept = caches.cached_features(key, lambda: self.read(np.arange(len(self._sizes))))

    def at(
        self, texts: Int[np.ndarray, "*#tokens"], positions: Int[np.ndarray, "*#tokens"]
    ) -> Float16[np.ndarray, "*tokens features"]:
        """The state at each position of each text, or zeros past the text's end."""
        table, starts = self._kept, self._starts[texts]
        if table is None:
            distinct = np.unique(texts)
            sizes, table = self._sizes[distinct], self.read(distinct)
            starts = (np.cumsum(sizes) - sizes)[distinct.searchsorted(texts)]
        return table.take(np.where(positions < self._sizes[texts], starts + positions, -1), axis=0)

    def read(self, texts: Int[np.ndarray, " texts"]) -> Table:
        """These texts' tokens one after another, and a last row of zeros."""
        sizes = self._sizes[texts]
        starts = np.cumsum(sizes) - sizes
        width = self._bert.width if self._projection is None else self._projection.shape[1]
        table = np.zeros((sizes.sum() + 1, width), np.float16)
        sentences = [self._sentences[text] for text in texts]
        for tokens, places in packed_slices(sentences, self._sizes.max(), self._encoder.hardware):
            states = np.asarray(_states(self._bert, self._weights, tokens, self._projection))
            is_text = tokens.texts != NO_TEXT
            rows = starts[places[tokens.texts[is_text]]] + tokens.positions[is_text]
            table[rows] = states[is_text]
        return table

    @functools.cached_property
    def _weights(self) -> PyTree:
        return jax.device_put(self._encoder.weights)


def whitening(states: Float[np.ndarray, "tokens width"], features: int) -> Projection:
    """The map onto the states' strongest directions, after which they have unit covariance.

    >>> states = np.random.default_rng(0).normal(size=(500, 3)) * [9, 3, 1] + 5
    >>> projection = whitening(states, 2)
    >>> np.allclose(np.cov((states @ projection[:-1] + projection[-1]).T), np.eye(2), atol=0.01)
    True
    """
    states = states.astype(np.float64)
    covariance = np.cov(states.T) + 1e-4 * np.eye(states.shape[1])
    strongest = np.linalg.eigh(covariance)[1][:, -features:]
    # Rounding can turn the eigenvectors, and a run may resume on another machine. Their span holds.
    basis = strongest @ (strongest.T @ np.random.default_rng(0).normal(size=strongest.shape))
    variances, axes = np.linalg.eigh(basis.T @ covariance @ basis)
    matrix = basis @ (axes / np.sqrt(variances)) @ axes.T
    return np.vstack([matrix, -states.mean(0) @ matrix]).astype(np.float32)


@functools.partial(jax.jit, static_argnums=0)
def _states(bert: Bert, weights: PyTree, tokens: Packed, projection: Array | None) -> Array:
    states: Array = bert.apply({"params": weights}, tokens)  # type: ignore[assignment]
    if projection is not None:
        states = jnp.matmul(states, projection[:-1], precision="highest") + projection[None, -1:]
    return states.astype(jnp.float16)
