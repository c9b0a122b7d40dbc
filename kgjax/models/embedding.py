"""What every embedding model shares: two tables, and scoring kept apart from lookup."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from kgjax.data.graph import Slot

Rows = Float[Array, "*#batch width"]
RelationRows = Float[Array, "*#batch relation_width"]
# Rows of either table.
Candidates = Float[Array, "candidates candidate_width"]
Scores = Float[Array, "*batch"]
CandidateScores = Float[Array, "batch candidates"]

TABLES = ("entities", "relations")


class EmbeddingModel(nn.Module):
    """A row for each entity and relation, and a way to score three rows.

    A subclass gives `score`, and for speed `score_tails` and `score_heads`. They take rows, not
    ids, so that a step differentiates with respect to a few rows. A higher score is always better.
    Its `setup` may add dense parameters and layers, and its scores may use `dropout`.

    Attributes:
      num_entities: rows of the entity table.
      num_relations: relations of the graph, not counting inverses.
      dim: coordinates of an entity; complex ones count once.
      init_scale: the standard deviation of the initial weights.
      inverse_relations: whether relation `r + num_relations` is a learned inverse of `r`, which
        then answers the queries for heads.
      penalty_power: the power of each coordinate that `penalty` sums.
      defaults: a user's subclass may give values for config keys here.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}

    num_entities: int
    num_relations: int
    dim: int
    init_scale: float = 0.1
    inverse_relations: bool = False
    penalty_power: int = 2

    def __init_subclass__(cls, **options: Any) -> None:
        """A new `score` must not be ranked by the shortcuts that were written for an old one."""
        for name in ("score_heads", "score_relations", "score_tails", "formula"):
            # Its parent may be a mixin that has the shortcuts and no score.
            owner = next(kind for kind in cls.__mro__ if name in vars(kind))
            if (
                "score" in vars(cls)
                and owner not in (cls, EmbeddingModel)
                and "score" in vars(owner)
            ):
                setattr(cls, name, vars(EmbeddingModel)[name])
        super().__init_subclass__(**options)

    @property
    def entity_width(self) -> int:
        return self.dim

    @property
    def relation_width(self) -> int:
        return self.dim

    @property
    def relation_rows(self) -> int:
        return self.num_relations * (2 if self.inverse_relations else 1)

    @property
    def formula(self) -> str | None:
        """`score` as a NumPy expression of one triple's rows `h`, `r` and `t`, for an export."""
        return None

    def setup(self) -> None:
        normal = nn.initializers.normal(self.init_scale)
        self.entities = self.param(
            "entities",
            lambda key, shape: self.constrain_entities(normal(key, shape)),
            (self.num_entities, self.entity_width),
        )
        self.relations = self.param("relations", normal, (self.relation_rows, self.relation_width))
        # Unlike Linen's own random keys, these can be drawn inside a loop.
        self._draws = itertools.count()

    def __call__(self, triples: Int[Array, "*batch 3"]) -> Scores:
        """Scores triples of ids."""
        return self.score(*self.lookup(triples))

    def lookup(self, triples: Int[Array, "*batch 3"]) -> tuple[Rows, RelationRows, Rows]:
        """The head, relation and tail rows of triples."""
        head, relation, tail = jnp.unstack(triples, axis=-1)
        return self.entities[head], self.relations[relation], self.entities[tail]

    def orient(self, triples: Int[Array, "batch 3"], slot: Slot) -> tuple[Array, Slot]:
        """The query as the model asks it: with inverses, a head is the inverse triple's tail."""
        if slot == Slot.HEAD and self.inverse_relations:
            return jnp.flip(triples, 1).at[:, Slot.RELATION].add(self.num_relations), Slot.TAIL
        return triples, slot

    def complete(self, triples: Int[Array, "batch 3"], slot: Slot) -> CandidateScores:
        """Scores every id in one slot of each triple, whatever that slot holds now."""
        triples, slot = self.orient(triples, slot)
        table = self.relations[: self.num_relations] if slot == Slot.RELATION else self.entities
        return self.score_candidates(*self.lookup(triples), slot, table)

    def score_candidates(
        self, head: Rows, relation: RelationRows, tail: Rows, slot: Slot, candidates: Candidates
    ) -> CandidateScores:
        """Scores each triple with each candidate in one of its slots."""
        if slot == Slot.HEAD:
            return self.score_heads(relation, tail, candidates)
        if slot == Slot.RELATION:
            return self.score_relations(head, tail, candidates)
        return self.score_tails(head, relation, candidates)

    def score(self, head: Rows, relation: RelationRows, tail: Rows) -> Scores:
        """Scores rows that broadcast against each other."""
        raise NotImplementedError

    def score_heads(self, relation: RelationRows, tail: Rows, heads: Candidates) -> CandidateScores:
        """Scores each query with each candidate. A matrix product is far quicker than this."""
        return self._each(heads, lambda head: self.score(head, relation, tail))

    def score_tails(self, head: Rows, relation: RelationRows, tails: Candidates) -> CandidateScores:
        """As `score_heads`. With inverse relations it answers the queries for heads too."""
        return self._each(tails, lambda tail: self.score(head, relation, tail))

    def score_relations(self, head: Rows, tail: Rows, relations: Candidates) -> CandidateScores:
        return self._each(relations, lambda relation: self.score(head, relation, tail))

    @nn.nowrap
    def _each(self, candidates: Candidates, score: Callable[[Rows], Scores]) -> CandidateScores:
        """Tries the candidates one by one, which needs little memory."""
        return jax.lax.map(jax.checkpoint(lambda row: score(row[None])), candidates).T

    def dropout(self, values: Float[Array, "*shape"], rate: float) -> Float[Array, "*shape"]:
        """While training, zeroes that share of the values and scales up the rest."""
        if not rate or self.scope is None or not self.has_variable("dropout", "key"):
            return values
        key = jax.random.fold_in(self.get_variable("dropout", "key"), next(self._draws))
        return jnp.where(jax.random.bernoulli(key, 1 - rate, values.shape), values / (1 - rate), 0)

    def constrain_entities(self, rows: Rows) -> Rows:
        """Applied to entity rows at the start and after each update."""
        return rows

    def penalty(self, head: Rows, relation: RelationRows, tail: Rows) -> Scores:
        """The regulariser of each triple."""
        coordinates = jnp.concatenate([head, relation, tail], axis=-1)
        return (jnp.abs(coordinates) ** self.penalty_power).sum(-1)


@dataclasses.dataclass(frozen=True, eq=False)
class Applied:
    """A model with its dense parameters, whose methods take rows.

    With a `key` it is in training. Every call then drops the same values, so that an answer and
    its rivals are scored alike.
    """

    model: EmbeddingModel
    weights: PyTree
    key: Array | None = None

    @property
    def is_dense(self) -> bool:
        return bool(self.weights.keys() - set(TABLES))

    def __getattr__(self, method: str) -> Any:
        model = self.model
        shapes = (
            (model.num_entities, model.entity_width),
            (model.relation_rows, model.relation_width),
        )
        # A step has no gradient for a whole table, so a score must not be able to read one.
        tables = {
            name: jax.ShapeDtypeStruct(x, jnp.float32)
            for name, x in zip(TABLES, shapes, strict=True)
        }
        variables, rngs = {"params": dict(self.weights) | tables}, {}
        if self.key is not None:
            variables["dropout"], rngs = {"key": self.key}, {"dropout": self.key}
        return functools.partial(model.apply, variables, method=method, rngs=rngs)
