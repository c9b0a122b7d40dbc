"""ERMF: structure, relations, attributes and images of both graphs' entities, in one space."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Int

from kgjax.models.fusion import Fused, Fusion, UsersFusion, Vectors
from kgjax.ops import AnyArray
from kgjax.ops.graphs.attention import Rows, fused_attend
from kgjax.ops.vectors import unit

MODALITIES = ("structure", "relations", "attributes", "images")

_HEADS = 2


class Values(NamedTuple):
    """Attribute values. One whose owner is past the last entity is padding."""

    # The owner's position among the entities that are embedded.
    owners: Int[AnyArray, " values"]
    names: Int[AnyArray, " values"]
    squashed: Float[AnyArray, " values"]
    waves: Float[AnyArray, "values dim"] | None


class Entities(NamedTuple):
    """Some entities. The right graph's ids follow the left's."""

    ids: Int[AnyArray, " entities"]
    has: Bool[AnyArray, "entities modalities"]
    values: Values | None
    images: Float[AnyArray, "entities features"] | None


class DiagonalAttention(nn.Module):
    """A GAT layer whose weight matrices are diagonal, so its heads can share one gather."""

    @nn.compact
    def __call__(
        self, graph: jraph.GraphsTuple, states: Float[Array, "nodes dim"], rows: Rows
    ) -> Vectors:
        shape = _HEADS, states.shape[1]
        diagonal = self.param("diagonal", nn.initializers.ones, shape)
        receiving, sent = (
            jnp.inner(states, diagonal * self.param(name, nn.initializers.normal(0.1), shape))
            for name in ("own", "sent")
        )
        heads = nn.elu(diagonal[None] * fused_attend(graph, states, receiving, sent, rows))
        # On a CPU, XLA is far slower to reduce so short an axis than to add its slices.
        return sum(jnp.unstack(heads, axis=1), start=jnp.zeros(())) / _HEADS


class AttributeEncoder(nn.Module):
    """The mean over an entity's values of FC([FC(BERT(name)); the squashed value, repeated]).

    Waves, if given, are added with a strength that the attribute's name sets for each frequency.
    """

    dim: int

    @nn.compact
    def __call__(
        self, values: Values, names: Float[Array, "attributes width"], count: int
    ) -> Vectors:
        def mean(rows: AnyArray) -> Array:
            sizes = jax.ops.segment_sum(jnp.ones(len(rows)), values.owners, count)
            return jax.ops.segment_sum(rows, values.owners, count) / jnp.maximum(sizes, 1)[:, None]

        # The last layer is linear, so the mean may come first.
        named = mean(nn.Dense(self.dim, name="name")(names)[values.names])
        squashed = jnp.repeat(mean(values.squashed[:, None]), self.dim, axis=1)
        joined = nn.Dense(self.dim, name="join")(jnp.concatenate([named, squashed], axis=1))
        if values.waves is None:
            return joined
        zeros, ones = nn.initializers.zeros, nn.initializers.ones
        gains = nn.Dense(self.dim, kernel_init=zeros, bias_init=ones, name="gain")(names)
        return 0.1 * joined + mean(gains[values.names] * values.waves)


class ERMF(nn.Module):
    """
    Attributes:
      num_entities, num_relations: of both graphs together.
      modalities: those of `MODALITIES` to use, in that order.
    """

    num_entities: int
    num_relations: int
    dim: int
    modalities: tuple[str, ...]
    fusion: Fusion | UsersFusion

    def setup(self) -> None:
        init = nn.initializers.normal(self.dim**-0.5)
        if "structure" in self.modalities:
            self.nodes = self.param("nodes", init, (self.num_entities, self.dim))
        if "relations" in self.modalities:
            self.entities = self.param("entities", init, (self.num_entities, self.dim))
            self.relations = self.param("relations", init, (self.num_relations, self.dim))
        self.first_layer, self.second_layer = DiagonalAttention(), DiagonalAttention()
        self.attribute_encoder = AttributeEncoder(self.dim)
        self.image_encoder = nn.Dense(self.dim)

    def structure(self, graph: jraph.GraphsTuple, ids: Rows) -> Vectors:
        hidden = self.first_layer(graph, self.nodes, jnp.arange(self.num_entities))
        return self.second_layer(graph, hidden, ids)

    def embed(
        self, entities: Entities, structure: Vectors | None, names: Array | None
    ) -> tuple[dict[str, Vectors], Fused]:
        """Each modality's unit vectors, and their fusion. `names` are BERT's, of the attributes."""
        encoders: dict[str, Callable[[], Any]] = {
            "structure": lambda: structure,
            "relations": lambda: self.entities[entities.ids],
            "attributes": lambda: self.attribute_encoder(entities.values, names, len(entities.ids)),  # type: ignore[arg-type]
            "images": lambda: self.image_encoder(entities.images),
        }
        has = jnp.asarray(entities.has)
        by_modality = {
            name: jnp.where(has[:, [index]], unit(encoders[name]()), 0)
            for index, name in enumerate(self.modalities)
        }
        return by_modality, self.fusion(by_modality, has)

    def __call__(
        self, graph: jraph.GraphsTuple | None, entities: Entities, names: Array | None
    ) -> tuple[dict[str, Vectors], Fused]:
        structure = None if graph is None else self.structure(graph, jnp.asarray(entities.ids))
        return self.embed(entities, structure, names)
