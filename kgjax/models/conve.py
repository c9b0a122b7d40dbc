"""ConvE: a convolution over the head and the relation, each folded into a picture."""

import math

import flax.linen as nn
import jax.numpy as jnp

from kgjax.models.embedding import (
    Candidates,
    CandidateScores,
    EmbeddingModel,
    RelationRows,
    Rows,
    Scores,
)
from kgjax.ops.distances import pairwise_dot

_WINDOW = 3


class ConvE(EmbeddingModel):
    """Dettmers et al., 2018. An entity's last coordinate is its bias as an answer.

    It normalises each example by itself, where the paper normalises over the batch. A score then
    does not depend on the other triples of a batch, in training as afterwards.

    Attributes:
      channels: the convolution's filters.
      input_dropout, feature_dropout, output_dropout: of the picture, of whole filters' outputs,
        and of the projection.
    """

    channels: int = 8
    input_dropout: float = 0.0
    feature_dropout: float = 0.1
    output_dropout: float = 0.2

    @property
    def entity_width(self) -> int:
        return self.dim + 1

    def setup(self) -> None:
        super().setup()
        self.filters, self.projection = nn.Dense(self.channels), nn.Dense(self.dim)
        self.norm = nn.LayerNorm()

    def score(self, head: Rows, relation: RelationRows, tail: Rows) -> Scores:
        return (self._asked(head, relation) * tail).sum(-1)

    def score_tails(self, head: Rows, relation: RelationRows, tails: Candidates) -> CandidateScores:
        return pairwise_dot(self._asked(head, relation), tails)

    def _asked(self, head: Rows, relation: RelationRows) -> Rows:
        both = jnp.stack(jnp.broadcast_arrays(head[..., :-1], relation), axis=-2) / self.init_scale
        height = max(x for x in range(1, math.isqrt(self.dim) + 1) if self.dim % x == 0)
        picture = self.dropout(both, self.input_dropout).reshape(-1, 2 * height, self.dim // height)
        # On a CPU, a product with each pixel's window is quicker than XLA's convolution.
        picture = jnp.pad(picture, [(0, 0), *[(0, max(_WINDOW - x, 0)) for x in picture.shape[1:]]])
        rows, columns = (size - _WINDOW + 1 for size in picture.shape[1:])
        offsets = range(_WINDOW)
        windows = [picture[:, y : y + rows, x : x + columns] for y in offsets for x in offsets]
        features = nn.relu(self.filters(jnp.stack(windows, axis=-1)))
        features *= self.dropout(
            jnp.ones((len(picture), 1, 1, self.channels)), self.feature_dropout
        )
        hidden = self.dropout(
            self.projection(features.reshape(len(picture), -1)), self.output_dropout
        )
        asked = nn.relu(self.norm(hidden)).reshape(*both.shape[:-2], self.dim)
        return jnp.concatenate([asked, jnp.ones_like(asked[..., :1])], axis=-1)
