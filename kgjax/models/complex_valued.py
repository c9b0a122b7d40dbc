"""Models in which a relation multiplies a complex head: RotatE and ComplEx.

A complex row is its real parts followed by its imaginary parts.
"""

import jax.numpy as jnp

from kgjax.models.embedding import (
    Candidates,
    CandidateScores,
    EmbeddingModel,
    RelationRows,
    Rows,
    Scores,
)
from kgjax.ops import distances


class RotatE(EmbeddingModel):
    """Scores -|h * r - t|, where each coordinate of r is a rotation (Sun et al., 2019).

    A relation's row holds angles in units of `init_scale / pi`, so that one learning rate suits
    both tables.
    """

    @property
    def entity_width(self) -> int:
        return 2 * self.dim

    @property
    def formula(self) -> str:
        head, tail = (_as_complex(row, self.dim) for row in "ht")
        return f"-np.abs({head} * np.exp(1j * r * np.pi / {self.init_scale}) - {tail}).sum()"

    def rotation(self, relation: RelationRows) -> Rows:
        angles = relation * (jnp.pi / self.init_scale)
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles)], axis=-1)

    def score(self, head: Rows, relation: RelationRows, tail: Rows) -> Scores:
        return -distances.modulus_length(_times(head, self.rotation(relation)) - tail)

    def score_heads(self, relation: RelationRows, tail: Rows, heads: Candidates) -> CandidateScores:
        return self.score_tails(tail, -relation, heads)

    def score_tails(self, head: Rows, relation: RelationRows, tails: Candidates) -> CandidateScores:
        return -distances.pairwise_modulus(_times(head, self.rotation(relation)), tails)


class ComplEx(EmbeddingModel):
    """Scores Re <h, r, conj(t)> (Trouillon et al., 2016), with N3 (Lacroix et al., 2018)."""

    penalty_power: int = 3

    @property
    def entity_width(self) -> int:
        return 2 * self.dim

    @property
    def relation_width(self) -> int:
        return 2 * self.dim

    @property
    def formula(self) -> str:
        head, relation, tail = (_as_complex(row, self.dim) for row in "hrt")
        return f"({head} * {relation} * {tail}.conj()).real.sum()"

    def score(self, head: Rows, relation: RelationRows, tail: Rows) -> Scores:
        return (_times(head, relation) * tail).sum(-1)

    def score_heads(self, relation: RelationRows, tail: Rows, heads: Candidates) -> CandidateScores:
        return distances.pairwise_dot(_times(_conjugate(relation), tail), heads)

    def score_relations(self, head: Rows, tail: Rows, relations: Candidates) -> CandidateScores:
        return distances.pairwise_dot(_times(_conjugate(head), tail), relations)

    def score_tails(self, head: Rows, relation: RelationRows, tails: Candidates) -> CandidateScores:
        return distances.pairwise_dot(_times(head, relation), tails)

    def penalty(self, head: Rows, relation: RelationRows, tail: Rows) -> Scores:
        """By default N3: the cubed moduli of the triple's coordinates."""
        powers = [distances.moduli(rows) ** self.penalty_power for rows in (head, relation, tail)]
        return (powers[0] + powers[1] + powers[2]).sum(-1)


def _as_complex(row: str, dim: int) -> str:
    return f"({row}[:{dim}] + 1j * {row}[{dim}:])"


def _times(left: Rows, right: Rows) -> Rows:
    (a, b), (c, d) = jnp.split(left, 2, axis=-1), jnp.split(right, 2, axis=-1)
    return jnp.concatenate([a * c - b * d, a * d + b * c], axis=-1)


def _conjugate(rows: Rows) -> Rows:
    real, imaginary = jnp.split(rows, 2, axis=-1)
    return jnp.concatenate([real, -imaginary], axis=-1)
