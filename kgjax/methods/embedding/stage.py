"""An embedding model's training: its batches, its negatives and its loss."""

import functools
import math
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax import objectives
from kgjax.config import schedule_of
from kgjax.configs import chosen
from kgjax.data import Slot, Triples
from kgjax.data.graph import with_inverses
from kgjax.data.keys import distinct, pair_keys
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator
from kgjax.methods.embedding import steps
from kgjax.methods.embedding.scorer import EmbeddingScorer, build_model, check_shortcuts
from kgjax.methods.embedding.steps import Inputs, State
from kgjax.models import BUILT_IN, EmbeddingModel
from kgjax.objectives.device_negatives import Undrawn
from kgjax.objectives.embedding import (
    Examples,
    Loss,
    Objective,
    OneVersusAll,
    OwnNegatives,
    QueriesVersusAll,
    SampledSoftmax,
    SharedNegatives,
    SlotWeights,
    UsersLoss,
)
from kgjax.objectives.negatives import SlotChances
from kgjax.ops.lookup import NO_ROW
from kgjax.runtime import devices
from kgjax.training.epochs import Draw, Epochs
from kgjax.training.feed import batches_ahead
from kgjax.training.focus import facts_of_an_epoch
from kgjax.training.grouped_epochs import GroupedEpochs
from kgjax.training.stage import Batch, Stage, compile_steps

_IDS_PER_BATCH = 2**21
# To draw negatives itself, a device holds 48 bytes for each fact.
_MOST_FACTS_ON_A_DEVICE = 2**24
_MOST_ENTITIES_FOR_ONE_VERSUS_ALL = 10_000
# Below this an epoch takes a moment either way, and facts shuffled one by one learn a little more.
_LEAST_SCORES_SAVED, _ANSWERS_TOGETHER = 2**24, 32

_SLOT_CHANCES = {
    "unif": objectives.uniform_slots,
    "bern": objectives.bernoulli_slots,
    "principle": objectives.principle_slots,
}


class EmbeddingStage(Stage):
    """An epoch visits each training triple once, and its inverse too if the model has those."""

    to_shrink_state = "Lower model.dim, or use more devices with train.shard_tables=true."
    to_shrink_step = "Lower train.batch_size or negatives.count."

    def __init__(self, config: ConfigDict, evaluator: Evaluator):
        self.name: str = config.method
        self._config, self._evaluator = config, evaluator
        self._model = build_model(config, evaluator.graph)
        model, self.schedule = self._model, schedule_of(config)
        self._triples = train = facts_of_an_epoch(evaluator.graph, config)
        if model.inverse_relations:
            self._triples = with_inverses(train, model.num_relations)
        self._objective, terms, self._slot_weights = _build_objective(config, model, self._triples)
        self._examples = Examples(self._triples, model.num_entities, model.relation_rows, terms)
        self._epochs, self._objective = _plan_epochs(config, self._objective, self._triples)
        self.settings = steps.StepSettings(
            model,
            self._objective,
            steps.OPTIMIZERS[config.train.optimizer],
            penalty=config.loss.penalty,
            relation_cap=config.train.relation_cap or math.inf,
            shard_tables=config.train.shard_tables,
            on_accelerator=evaluator.hardware.is_accelerator,
        )
        self.steps = compile_steps(steps.init, steps.advance, self.settings)
        self.table_rows = model.num_entities * config.train.shard_tables
        self.steps_per_epoch = self._epochs.steps_per_epoch
        self.examples_per_epoch = len(self._triples)
        self.batches_ahead = batches_ahead(evaluator.hardware, 4 * _IDS_PER_BATCH)
        is_plain = isinstance(self._objective, OwnNegatives) and not self._objective.sampler
        if evaluator.hardware.is_accelerator and is_plain and len(train) <= _MOST_FACTS_ON_A_DEVICE:
            self.constants = devices.put(self._examples.sampler.known_answers(terms))

    def steps_of_batch(self, step: int) -> range:
        return self._epochs.steps_of_draw(step)

    def batch(self, seed: int, step: int) -> Batch:
        draw, train = self._epochs.draw(seed, step), self._config.train
        rate = np.float32(train.learning_rate * train.decay**draw.epoch)
        triples, negatives = self._undrawn(draw) if self.constants else self._drawn(draw)
        seeds = draw.rng.integers(2**31, size=len(draw.positions), dtype=np.int32)
        return Batch(draw.steps, Inputs(triples, negatives, rate, self._slot_weights, seeds))

    def _drawn(self, draw: Draw) -> tuple[Triples, Any]:
        triples = self._triples.take(draw.positions, axis=0)
        triples[draw.is_padding] = NO_ROW
        return triples, self._objective.draw(self._examples, draw.rng, draw.positions)

    def _undrawn(self, draw: Draw) -> tuple[None, Undrawn]:
        positions = np.where(draw.is_padding, NO_ROW, draw.positions.astype(np.int32))
        return None, Undrawn(positions, draw.rng.integers(2**31, dtype=np.int32), self.constants)

    def shard(self, state: State) -> PyTree:
        return steps.shared_axes(self.settings, state)

    def place(self, arrays: Inputs) -> Inputs:
        # Each device takes its share of the examples once it has drawn their negatives.
        if isinstance(arrays.negatives, Undrawn):
            return devices.put(arrays)
        # Arrays of three or more axes are [steps, examples, ...].
        return jax.tree.map(lambda x: devices.put(x, 1 if np.ndim(x) >= 3 else None), arrays)

    def finish(self, weights: PyTree) -> PyTree:
        if not self.table_rows:
            return jax.device_get(weights)
        # A sharded table may be too large for one host.
        entities = devices.put(weights["entities"], 0)
        return jax.device_get(weights | {"entities": None}) | {"entities": entities}

    def rehearse(self, weights: PyTree) -> None:
        if type(self._model) not in BUILT_IN:
            check_shortcuts(self._scorer(weights), self._evaluator.graph.train[:8])
        self._evaluator.rehearse(self._scorer(weights))

    def ranking(self, weights: PyTree) -> functools.partial:
        return self._scorer(weights).program(self._evaluator.largest_tile())

    def validate(self, weights: PyTree) -> dict[str, float]:
        settings = self._config.eval
        return self._evaluator.validate(
            self._scorer(weights), settings.metric, settings.valid_queries
        )

    def _scorer(self, weights: PyTree) -> EmbeddingScorer:
        return EmbeddingScorer(self._model, weights, bool(self.table_rows))


def _plan_epochs(
    config: ConfigDict, objective: Objective, triples: Triples
) -> tuple[Epochs, Objective]:
    """The examples' order, and the objective in the form that makes the most of it."""
    batch_size = min(config.train.batch_size, len(triples))
    most_steps = _IDS_PER_BATCH // (3 * batch_size + objective.ids_per_step(batch_size))
    if isinstance(objective, OneVersusAll):
        model, queries = objective.model, pair_keys(triples[:, 0], triples[:, 1])
        pays = (len(queries) - len(distinct(queries))) * model.num_entities >= _LEAST_SCORES_SAVED
        together = config.train.get("answers_together") or (_ANSWERS_TOGETHER if pays else 1)
        if together > 1:
            epochs = GroupedEpochs(queries, together, batch_size, most_steps)
            slots, temperature = objective.slots, objective.temperature
            return epochs, QueriesVersusAll(model, slots, temperature, epochs.pieces_per_step)
    return Epochs(len(triples), batch_size, most_steps), objective


def _build_objective(
    config: ConfigDict, model: EmbeddingModel, triples: Triples
) -> tuple[Objective, list[SlotChances], SlotWeights | None]:
    """The objective, and what it needs of the data: its terms' slots, or its slots' weights."""
    kind, count = config.negatives.kind, config.negatives.count
    if kind == "auto":
        affordable = model.num_entities <= _MOST_ENTITIES_FOR_ONE_VERSUS_ALL
        kind = "shared" if config.loss.kind != "softmax" else "all" if affordable else "sampled"
    loss = chosen(config, "loss.kind")
    loss = (
        UsersLoss(loss)
        if callable(loss)
        else Loss(loss, config.loss.margin, config.loss.temperature)
    )
    sampler = drawn if callable(drawn := chosen(config, "negatives.kind")) else None
    relations = model.relation_rows
    principle_weight = config.loss.get("principle_weight", 0.0)
    principles = objectives.principle_slots(triples, relations)

    if kind in _SLOT_CHANCES or sampler:
        if config.loss.relation_weight:
            raise KgjaxError(
                "loss.relation_weight needs negatives.kind shared, sampled or all. Set it to 0."
            )
        terms, weights = [_SLOT_CHANCES["unif" if sampler else kind](triples, relations)], [1.0]
        if principle_weight:
            terms, weights = [*terms, principles], [*weights, principle_weight]
        corrupts_relations = any(chances[:, Slot.RELATION].any() for chances in terms)
        objective = OwnNegatives(model, loss, tuple(weights), count, corrupts_relations, sampler)
        return objective, terms, None

    # With inverses among the examples, every query for a head is already one for a tail.
    sides = [0.0 if model.inverse_relations else 1.0, config.loss.relation_weight, 1.0]
    slot_weights = (sides + principle_weight * principles).astype(np.float32)
    slots = tuple(slot for slot in Slot if slot_weights[:, slot].any())
    if kind == "shared":
        return SharedNegatives(model, slots, loss, count), [], slot_weights
    if config.loss.kind != "softmax":
        raise KgjaxError(
            f"negatives.kind={kind} needs loss.kind=softmax. For another loss take `shared`, "
            "which has every entity if negatives.count is at least their number."
        )
    if kind == "sampled":
        return SampledSoftmax(model, slots, config.loss.temperature, count), [], slot_weights
    return OneVersusAll(model, slots, config.loss.temperature), [], slot_weights
