"""ERMF's training step, as pure functions: a share of the facts, then one batch of the seeds."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import optax
from jaxtyping import Array, Bool, Float, PyTree

from kgjax.methods.ermf import translations
from kgjax.methods.ermf.translations import TABLES, Corruptions, Guides, TranslationSettings
from kgjax.models.ermf import ERMF, Entities
from kgjax.objectives import alignment
from kgjax.ops import AnyArray
from kgjax.runtime import devices
from kgjax.training.stage import Totals

State = dict[str, PyTree]

_ADAM = optax.scale_by_adam()


@dataclasses.dataclass(frozen=True)
class StepSettings:
    """`fact_share` is the seeds of an epoch for each fact, so that both losses' means add up."""

    model: ERMF
    translation: TranslationSettings | None
    loss: str
    margin: float
    negative_weight: float
    temperature: float
    structure_margin: float
    penalty: float
    fusion_rate: float
    pool: int
    fact_share: float


class Constants(NamedTuple):
    """What every step reads. It stays on the devices."""

    graph: jraph.GraphsTuple | None
    names: Float[AnyArray, "attributes width"] | None
    guides: Guides | None


class Inputs(NamedTuple):
    facts: Corruptions | None
    # The left entities of some seeds, and then their partners.
    seeds: Entities
    constants: Constants
    learning_rate: Any
    is_time_to_mine: Any


def init(settings: StepSettings, key: jax.Array, given: PyTree) -> State:
    constants = given["constants"]
    weights = settings.model.init(key, constants.graph, given["seeds"], constants.names)["params"]
    return {
        "weights": weights,
        "optimizer": _ADAM.init(weights),
        "rows": {name: optax.adam(1.0).init(weights[name]) for name in TABLES if name in weights},
        "neighbours": jnp.full((settings.model.num_entities, settings.pool), -1, jnp.int32),
    }


def advance(
    settings: StepSettings, state: State, inputs: Inputs, first: int, stop: int
) -> tuple[State, Totals]:
    weights, rows, totals = state["weights"], state["rows"], {}
    if settings.translation and inputs.facts and inputs.constants.guides:
        tables, rows, total = translations.descend(
            settings.translation,
            {name: weights[name] for name in TABLES},
            rows,
            inputs.constants.guides,
            state["neighbours"],
            inputs.facts,
            inputs.learning_rate,
        )
        weights = weights | tables
        totals["relation_loss"] = total[None] * settings.fact_share
    loss, gradient = jax.value_and_grad(seed_loss, 1)(settings, weights, inputs)
    directions, slots = _ADAM.update(gradient, state["optimizer"])
    if "fusion" in directions:
        slowing = settings.fusion_rate
        directions["fusion"] = jax.tree.map(lambda way: slowing * way, directions["fusion"])
    weights = jax.tree.map(lambda old, way: old - inputs.learning_rate * way, weights, directions)
    totals["loss"] = loss[None] * (len(inputs.seeds.ids) // 2) + totals.get("relation_loss", 0)
    state = state | {"weights": weights, "optimizer": slots, "rows": rows}
    return devices.split((state, totals), None)


def seed_loss(settings: StepSettings, weights: PyTree, inputs: Inputs) -> Float[Array, ""]:
    (graph, names, _), seeds = inputs.constants, share_entities(inputs.seeds)
    found: Any = settings.model.apply({"params": weights}, graph, seeds, names)
    by_modality, fused = found
    has = jnp.logical_and(*jnp.split(jnp.asarray(inputs.seeds.has), 2))
    loss = _pair_loss(settings, fused.vectors, has.any(axis=1))
    if fused.middle is not None:
        loss += _pair_loss(settings, fused.middle, has.any(axis=1))
    for index, name in enumerate(settings.model.modalities):
        loss += _pair_loss(settings, by_modality[name], has[:, index])
        if name == "structure":
            left, right = jnp.split(by_modality[name], 2)
            loss += alignment.hinge_loss(
                left, right, margin=settings.structure_margin, where=has[:, index]
            )
    layers = {name: layer for name, layer in weights.items() if name not in (*TABLES, "nodes")}
    return loss + settings.penalty / 2 * sum((leaf**2).sum() for leaf in jax.tree.leaves(layers))


def _pair_loss(
    settings: StepSettings, vectors: Float[Array, "both dim"], where: Bool[Array, " seeds"]
) -> Float[Array, ""]:
    left, right = jnp.split(vectors, 2)
    if settings.loss == "contrastive":
        return alignment.contrastive_loss(
            left,
            right,
            margin=settings.margin,
            where=where,
            negative_weight=settings.negative_weight,
        )
    return alignment.info_nce(left, right, temperature=settings.temperature, where=where)


def share_entities(entities: Entities) -> Entities:
    """Inside `jit`, has each device embed its share of them."""
    ids, has, images = devices.split((entities.ids, entities.has, entities.images))
    return Entities(ids, has, entities.values, images)
