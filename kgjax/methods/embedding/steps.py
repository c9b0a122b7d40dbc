"""The training step of an embedding model: gather rows, differentiate, update those rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree

from kgjax.data import Slot
from kgjax.errors import KgjaxError
from kgjax.models import EmbeddingModel, TransE, TransEMTP, TransH
from kgjax.models.embedding import TABLES, Applied
from kgjax.objectives import device_negatives
from kgjax.objectives.embedding import Loss, Objective, OwnNegatives
from kgjax.objectives.negatives import Corruptions
from kgjax.ops.bridge import kernel_or_plain
from kgjax.ops.cpu.translation import margin_sgd_steps
from kgjax.ops.lookup import NO_ROW, gather_rows, gather_shared_rows
from kgjax.ops.row_updates import update_rows, update_shared_rows
from kgjax.runtime import devices
from kgjax.training.stage import Totals, take_steps

# The `weights` and `optimizer` state of each table, and of each dense parameter or layer.
State = dict[str, dict[str, PyTree]]
Losses = Float[Array, " steps"]

OPTIMIZERS: dict[str, Callable[..., optax.GradientTransformation]] = {
    "sgd": optax.sgd,
    # With optax's default accumulator of 0.1, small initial weights would barely move.
    "adagrad": functools.partial(optax.adagrad, initial_accumulator_value=0.0, eps=1e-20),
    "adam": optax.adam,
}

_TABLE_OF = {Slot.HEAD: "entities", Slot.RELATION: "relations", Slot.TAIL: "entities"}


class Inputs(NamedTuple):
    # Padded with NO_ROW. None if the negatives are `Undrawn`, and so bring the triples along.
    triples: Any
    negatives: Any
    learning_rate: Any
    # The `SlotWeights` of an objective that has candidates for each slot.
    slot_weights: Any = None
    # For each step, what its dropout is drawn from.
    seeds: Any = None


@dataclasses.dataclass(frozen=True)
class StepSettings:
    """How to descend the sum of a batch's losses.

    Attributes:
      penalty: the weight of the model's regulariser.
      relation_cap: a relation with more examples than this in a batch has its gradient scaled down
        to that many examples' worth. Otherwise SGD makes the frequent ones oscillate.
      shard_tables: whether the devices share the entities' rows, which are then padded to fit.
      on_accelerator: lets a small table be updated in one pass over all its rows.
    """

    model: EmbeddingModel
    objective: Objective
    optimizer: Callable[..., optax.GradientTransformation]
    penalty: float
    relation_cap: float
    shard_tables: bool = False
    on_accelerator: bool = False


def init(settings: StepSettings, key: jax.Array, given: PyTree = None) -> State:
    # A row's first values do not depend on how many rows follow it.
    rows = settings.model.num_entities
    model = settings.model.clone(
        num_entities=devices.padded(rows) if settings.shard_tables else rows
    )
    variables = model.init(key, jnp.zeros((1, 3), jnp.int32))
    if others := set(variables) - {"params"}:
        raise KgjaxError(
            f"{type(model).__name__} keeps {min(others)}, and a model may have only parameters. "
            "Use LayerNorm in place of BatchNorm."
        )
    weights = variables["params"]
    slots = {name: settings.optimizer(1.0).init(table) for name, table in weights.items()}
    return _laid_out(settings, {"weights": dict(weights), "optimizer": slots})


def shared_axes(settings: StepSettings, state: State) -> PyTree:
    """For each array of the state, the axis that the devices share, or None."""

    def axis(path: tuple, leaf: Array) -> int | None:
        return 0 if settings.shard_tables and leaf.ndim and path[1].key == "entities" else None

    return jax.tree.map_with_path(axis, state)


def _laid_out(settings: StepSettings, state: State) -> State:
    return jax.tree.map(devices.split, state, shared_axes(settings, state))


def advance(
    settings: StepSettings, state: State, inputs: Inputs, first: int, stop: int
) -> tuple[State, Totals]:
    """Takes steps `first` to `stop` of the inputs."""
    if isinstance(inputs.negatives, device_negatives.Undrawn):
        triples, negatives = device_negatives.draw(inputs.negatives, settings.objective.count)  # type: ignore[attr-defined]
        inputs = inputs._replace(triples=triples, negatives=negatives)
    steps = _fused_steps if is_fusable(settings) else plain_steps
    state, totals = steps(settings, state, inputs, first, stop)
    return _laid_out(settings, state), devices.split(totals, None)


def plain_steps(
    settings: StepSettings, state: State, inputs: Inputs, first: Any, stop: Any
) -> tuple[State, Totals]:
    def take(state: State, batch: tuple[Array, Any, Any]) -> tuple[State, Array]:
        return step(settings, state, Inputs(*batch[:2], *inputs[2:4], batch[2]))

    return take_steps(take, state, (*inputs[:2], inputs.seeds), first, stop)


def step(settings: StepSettings, state: State, inputs: Inputs) -> tuple[State, Float[Array, ""]]:
    """One step, whose triples and negatives have no axis of steps."""
    triples, negatives = devices.split(inputs.triples), inputs.negatives
    rival_ids = settings.objective.negative_ids(negatives)
    tables = [_TABLE_OF[slot] for slot in (*Slot, *rival_ids)]
    ids = [*triples.T, *rival_ids.values()]

    dense = {name: x for name, x in state["weights"].items() if name not in TABLES}
    key = None if inputs.seeds is None else jax.random.key(inputs.seeds)

    def total_loss(rows: list[Array], dense: PyTree) -> Array:
        head, relation, tail, *rivals = rows
        true_rows, by_slot = (head, relation, tail), dict(zip(rival_ids, rivals, strict=True))
        model = Applied(settings.model, dense, key)
        objective = dataclasses.replace(settings.objective, model=model)  # type: ignore[type-var]
        losses = objective.losses(triples, true_rows, negatives, by_slot, inputs.slot_weights)
        if settings.penalty:
            losses += settings.penalty * model.penalty(*true_rows)
        return jnp.where(triples[:, Slot.HEAD] == NO_ROW, 0, losses).sum()

    rows = [_gather(settings, state, name, part) for name, part in zip(tables, ids, strict=True)]
    loss, (gradients, by_dense) = jax.value_and_grad(total_loss, (0, 1))(rows, dense)

    uses = jnp.zeros(settings.model.relation_rows).at[triples[:, 1]].add(1, mode="drop")
    damping = jnp.minimum(1, settings.relation_cap / jnp.maximum(uses, 1))[:, None]
    for index, table in enumerate(tables):
        if table == "relations" and settings.relation_cap < np.inf:
            gradients[index] *= gather_rows(damping, ids[index])

    updated: State = {"weights": {}, "optimizer": {}}
    optimizer = settings.optimizer(inputs.learning_rate)
    for name, gradient in by_dense.items():
        change, updated["optimizer"][name] = optimizer.update(gradient, state["optimizer"][name])
        updated["weights"][name] = optax.apply_updates(dense[name], change)
    for name in TABLES:
        places = [index for index, owner in enumerate(tables) if owner == name]
        update: Any = (
            update_shared_rows if settings.shard_tables and name == "entities" else update_rows
        )
        updated["weights"][name], updated["optimizer"][name] = update(
            optimizer,
            state["weights"][name],
            state["optimizer"][name],
            [ids[index] for index in places],
            [gradients[index] for index in places],
            constrain=settings.model.constrain_entities if name == "entities" else lambda x: x,
            on_accelerator=settings.on_accelerator,
        )
    return updated, loss


def _gather(settings: StepSettings, state: State, name: str, ids: Array | None) -> Array:
    table = state["weights"][name]
    if name != "entities" or not settings.shard_tables:
        return gather_rows(table, ids)
    return table[: settings.model.num_entities] if ids is None else gather_shared_rows(table, ids)


def is_fusable(settings: StepSettings) -> bool:
    """Whether this is the papers' way to train TransE or TransH, which has a CPU kernel."""
    model: Any = settings.model
    objective = settings.objective
    return (
        type(model) in (TransE, TransEMTP, TransH)
        and (model.norm, model.unit_ball) == (1, True)
        and isinstance(objective, OwnNegatives)
        and isinstance(objective.loss, Loss)
        and objective.loss.kind == "margin"
        and settings.optimizer is optax.sgd
        and not settings.penalty
        and not settings.shard_tables
    )


def _fused_steps(
    settings: StepSettings, state: State, inputs: Inputs, first: int, stop: int
) -> tuple[State, Totals]:
    objective: Any = settings.objective
    constants = objective.term_weights, objective.loss.margin, settings.relation_cap

    def kernel(*arrays: np.ndarray) -> None:
        *batch, first, stop, rate, losses = arrays
        margin_sgd_steps(*batch, first.item(), stop.item(), rate.item(), *constants, losses)

    def plain(entities: Array, relations: Array, *batch: Array) -> tuple[Array, Array, Losses]:
        triples, slots, replacements, first, stop, rate = batch
        before = state | {"weights": {"entities": entities, "relations": relations}}
        inputs = Inputs(triples, Corruptions(slots, replacements), rate)
        after, totals = plain_steps(settings, before, inputs, first, stop)
        return after["weights"]["entities"], after["weights"]["relations"], totals["loss"]

    tables = state["weights"]["entities"], state["weights"]["relations"]
    batch = inputs.triples, *inputs.negatives, first, stop, inputs.learning_rate
    entities, relations, losses = kernel_or_plain(
        kernel, plain, *tables, *map(jnp.asarray, batch), in_place=len(tables)
    )
    return state | {"weights": {"entities": entities, "relations": relations}}, {"loss": losses}
