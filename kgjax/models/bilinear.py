"""Models whose score is linear in the head and in the tail: DistMult and TuckER."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from kgjax.models.embedding import (
    Candidates,
    CandidateScores,
    EmbeddingModel,
    RelationRows,
    Rows,
    Scores,
)
from kgjax.ops.distances import pairwise_dot


class DistMult(EmbeddingModel):
    """Scores <h, r, t> (Yang et al., 2015)."""

    @property
    def formula(self) -> str:
        return "(h * r * t).sum()"

    def score(self, head: Rows, relation: RelationRows, tail: Rows) -> Scores:
        return (head * relation * tail).sum(-1)

    def score_heads(self, relation: RelationRows, tail: Rows, heads: Candidates) -> CandidateScores:
        return pairwise_dot(relation * tail, heads)

    def score_relations(self, head: Rows, tail: Rows, relations: Candidates) -> CandidateScores:
        return pairwise_dot(head * tail, relations)

    def score_tails(self, head: Rows, relation: RelationRows, tails: Candidates) -> CandidateScores:
        return pairwise_dot(head * relation, tails)


class TuckER(EmbeddingModel):
    """Scores h M t, where a shared core makes the matrix M of r (Balažević et al., 2019).

    Attributes:
      relation_dim: the coordinates of a relation; 0 is `dim`.
      input_dropout, output_dropout: of h, and of h M.
    """

    relation_dim: int = 0
    input_dropout: float = 0.2
    output_dropout: float = 0.3

    @property
    def relation_width(self) -> int:
        return self.relation_dim or self.dim

    def setup(self) -> None:
        super().setup()
        shape = self.relation_width, self.dim, self.dim
        self.core = self.param("core", nn.initializers.normal(1.0), shape)

    def score(self, head: Rows, relation: RelationRows, tail: Rows) -> Scores:
        return (self._asked(head, relation) * tail).sum(-1)

    def score_heads(self, relation: RelationRows, tail: Rows, heads: Candidates) -> CandidateScores:
        return pairwise_dot((self._matrices(relation) * tail[:, None]).sum(-1), heads)

    def score_tails(self, head: Rows, relation: RelationRows, tails: Candidates) -> CandidateScores:
        return pairwise_dot(self._asked(head, relation), tails)

    def _asked(self, head: Rows, relation: RelationRows) -> Rows:
        head = self.dropout(head, self.input_dropout)
        product = jnp.einsum("...i,...ij->...j", head, self._matrices(relation))
        return self.dropout(product, self.output_dropout)

    def _matrices(self, relation: RelationRows) -> Float[Array, "*batch dim dim"]:
        """Nearly all the work is here, so it is done once for each relation that a batch has."""
        rows = relation.reshape(-1, self.relation_width) * self.relation_width**-0.5
        core = self.core.reshape(self.relation_width, -1)
        if len(rows) <= self.relation_rows:
            matrices = rows @ core
        else:
            # Equal rows are one relation's, so the first may take the gradient of them all.
            firsts = (rows[:, None] == rows[None]).all(-1).argmax(1)
            kept, places = jnp.unique(firsts, return_inverse=True, size=self.relation_rows)
            matrices = (rows[kept] @ core)[places]
        return matrices.reshape(*relation.shape[:-1], self.dim, self.dim)
