"""An embedding model at work, on one device or many."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree
from ml_collections import ConfigDict

from kgjax.data import KnowledgeGraph, Slot, Triples
from kgjax.errors import KgjaxError
from kgjax.models import EmbeddingModel, model_named
from kgjax.models.embedding import TABLES, Applied
from kgjax.ops.lookup import gather_rows, gather_shared_rows
from kgjax.ops.tiles import next_power_of_two, tiles
from kgjax.runtime import devices

_TRIPLES_PER_TILE = 2048


def build_model(config: ConfigDict, graph: KnowledgeGraph) -> EmbeddingModel:
    model = model_named(config.method)
    if unknown := set(config.model) - {field.name for field in dataclasses.fields(model)}:
        raise KgjaxError(
            f"The config has model.{min(unknown)}, and {model.__name__} no such field."
        )
    return model(graph.num_entities, graph.num_relations, **config.model)


@dataclasses.dataclass(frozen=True, eq=False)
class EmbeddingScorer:
    """The devices share the queries, or if they share the entities' rows, the candidates."""

    model: EmbeddingModel
    weights: PyTree
    is_sharded: bool = False

    def score(self, triples: Triples, slot: Slot = Slot.TAIL) -> Float[np.ndarray, " triples"]:
        scores = np.empty(len(triples), np.float32)
        for span, tile in tiles(triples, min(_TRIPLES_PER_TILE, next_power_of_two(len(triples)))):
            tile_scores = _score(self.model, self.is_sharded, slot, self.weights, tile)
            scores[span] = devices.to_host(tile_scores)[: span.stop - span.start]
        return scores

    def complete(self, triples: Triples, slot: Slot) -> Float[Array, "triples candidates"]:
        return self.program(triples, slot)()

    def program(self, triples: Triples, slot: Slot = Slot.TAIL) -> functools.partial:
        return functools.partial(
            _complete, self.model, self.is_sharded, slot, self.weights, triples
        )

    def vectors(self) -> dict[str, Array]:
        return {name: self.weights[name] for name in TABLES}


def check_shortcuts(scorer: EmbeddingScorer, triples: Triples) -> None:
    """Training and ranking use different methods of a user's model, which must agree."""
    for slot in (Slot.TAIL, Slot.HEAD):
        rows = devices.to_host(scorer.complete(triples, slot))[:, : scorer.model.num_entities]
        ranked, scored = rows[np.arange(len(rows)), triples[:, slot]], scorer.score(triples, slot)
        if not np.allclose(ranked, scored, rtol=1e-3, atol=1e-2 * rows.std(), equal_nan=True):
            raise KgjaxError(
                f"{type(scorer.model).__name__}.score_{slot.name.lower()}s gives other scores than "
                "its score does. Make them agree, or leave the first out."
            )


def _rows(is_sharded: bool, weights: PyTree, triples: Array) -> tuple[Array, Array, Array]:
    ends = (gather_shared_rows if is_sharded else gather_rows)(weights["entities"], triples[:, ::2])
    return ends[:, 0], weights["relations"][triples[:, Slot.RELATION]], ends[:, 1]


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _score(
    model: EmbeddingModel, is_sharded: bool, slot: Slot, weights: PyTree, triples: Array
) -> Array:
    with jax.default_matmul_precision("highest"):
        rows = _rows(is_sharded, weights, model.orient(triples, slot)[0])
        return Applied(model, weights).score(*rows)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _complete(
    model: EmbeddingModel, is_sharded: bool, slot: Slot, weights: PyTree, triples: Array
) -> Array:
    # Accelerators round the inputs of a matrix product by default, which would make false ties.
    with jax.default_matmul_precision("highest"):
        if is_sharded:
            return _complete_on_shares(model, slot, weights, triples)

        def complete(weights: PyTree, share: Array) -> PyTree:
            return model.apply({"params": weights}, share, slot, method="complete")

        padded = jnp.pad(triples, [(0, devices.padded(len(triples)) - len(triples)), (0, 0)])
        return devices.map_shards(complete, weights, padded)[: len(triples)]


def _complete_on_shares(
    model: EmbeddingModel, slot: Slot, weights: PyTree, triples: Array
) -> Array:
    """Each device scores the entities whose rows it has."""
    triples, slot = model.orient(triples, slot)
    rows = _rows(True, weights, triples)
    dense = {name: x for name, x in weights.items() if name not in TABLES}
    if slot == Slot.RELATION:
        relations = weights["relations"][: model.num_relations]
        return Applied(model, dense).score_candidates(*rows, slot, relations)

    def against(whole: tuple, candidates: Array) -> Array:
        return Applied(model, whole[0]).score_candidates(*whole[1], slot, candidates).T

    scores = devices.map_shards(against, (dense, rows), weights["entities"]).T
    is_entity = jnp.arange(scores.shape[1])[None] < model.num_entities
    return devices.split(jnp.where(is_entity, scores, jnp.finfo(scores.dtype).min), 1)
