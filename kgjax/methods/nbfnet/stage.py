"""NBFNet's training: one query for each fact, on the graph without the batch's own edges."""

import functools

import jax
import numpy as np
from jaxtyping import Bool, PyTree
from ml_collections import ConfigDict

from kgjax import objectives
from kgjax.config import schedule_of
from kgjax.data import Slot
from kgjax.data.graph import invert
from kgjax.evaluation import Evaluator
from kgjax.methods.nbfnet import steps
from kgjax.methods.nbfnet.propagation import Propagation
from kgjax.methods.nbfnet.scorer import NBFNetScorer
from kgjax.methods.nbfnet.steps import Inputs
from kgjax.ops.graphs.cones import Queries
from kgjax.ops.graphs.plans import Request
from kgjax.ops.lookup import NO_ROW
from kgjax.runtime import devices
from kgjax.training.epochs import Draw, Epochs
from kgjax.training.feed import batches_ahead
from kgjax.training.focus import facts_of_an_epoch
from kgjax.training.stage import Batch, Stage, compile_steps

Negatives = Bool[np.ndarray, "steps batch negatives"]

_SAMPLE_STEPS = 12
# A call to XLA maps its scratch memory afresh, so one call takes several steps.
_BYTES_PER_BATCH, _MOST_STEPS_PER_BATCH = 2**27, 16


class NBFNetStage(Stage):
    name = "nbfnet"
    to_shrink_step = "Set model.memory_gb below the device's, or lower model.dim."

    def __init__(self, config: ConfigDict, evaluator: Evaluator):
        self._config, self._evaluator, graph = config, evaluator, evaluator.graph
        self.schedule = schedule_of(config)
        self.propagation = Propagation(config, graph, evaluator.hardware)
        self.settings = steps.StepSettings(self.propagation.model, config.loss.temperature)
        self.steps = compile_steps(steps.init, steps.advance, self.settings)
        self._train = facts_of_an_epoch(graph, config)
        sizes = graph.num_entities, graph.num_relations
        self._sampler = objectives.NegativeSampler(self._train, *sizes)
        self._sides = [objectives.uniform_slots(graph.train, graph.num_relations)]

        epochs = functools.partial(
            Epochs, len(self._train), config.train.batch_size, most_examples=config.train.epoch_size
        )
        single_steps = epochs(1)
        samples = [self.requests(single_steps.draw(0, s))[0][0] for s in range(_SAMPLE_STEPS)]
        self.planner = self.propagation.planner(samples, training=True)
        # The steps of a batch share their random numbers, so a seed's run depends on this figure.
        step_bytes = 4 * self.planner.plan(samples[:1]).num_values
        self.batches_ahead = batches_ahead(evaluator.hardware, max(step_bytes, _BYTES_PER_BATCH))
        self._epochs = epochs(min(_MOST_STEPS_PER_BATCH, _BYTES_PER_BATCH // step_bytes))
        self.steps_per_epoch = self._epochs.steps_per_epoch
        self.examples_per_epoch = self._epochs.num_examples

    def requests(self, draw: Draw) -> tuple[list[Request], Negatives]:
        """Each step's queries with the graph that they may see, and which negatives count."""
        facts, count = self.propagation.facts, self._config.negatives.count
        slots, drawn = self._sampler.corrupt(draw.rng, draw.positions, self._sides, count)
        triples = self._train[draw.positions]
        triples = np.where(slots == Slot.HEAD, invert(triples, facts.num_relations), triples)
        answers = triples[..., 2:]
        is_negative = (drawn[:, :, 0] != NO_ROW) & ~draw.is_padding[..., None]
        candidates = np.concatenate(
            [answers, np.where(is_negative, drawn[:, :, 0], answers)], axis=-1
        )

        requests = []
        for asked, scored, is_padding in zip(triples, candidates, draw.is_padding, strict=True):
            hidden, one_hop = asked[~is_padding], self._config.train.remove_one_hop
            if one_hop:
                hidden = np.repeat(hidden, 1 + count, axis=0)
                hidden[:, Slot.TAIL] = scored[~is_padding].ravel()
            queries = Queries(np.where(is_padding, -1, asked[:, 0]), asked[:, 1], scored)
            requests.append((facts.without(hidden, any_relation=one_hop), queries))
        return requests, np.asarray(is_negative)

    def steps_of_batch(self, step: int) -> range:
        return self._epochs.steps_of_draw(step)

    def batch(self, seed: int, step: int) -> Batch:
        draw, train = self._epochs.draw(seed, step), self._config.train
        requests, is_negative = self.requests(draw)
        size = self.planner.part_size
        padding = -is_negative.shape[1] % (size * jax.device_count())
        is_negative = np.pad(is_negative, [(0, 0), (0, padding), (0, 0)])
        inputs = Inputs(
            self.planner.plan_share(requests),  # type: ignore[arg-type]
            is_negative.reshape(len(requests), -1, size, is_negative.shape[-1]),
            np.float32(train.learning_rate * train.decay**draw.epoch),
        )
        return Batch(draw.steps, inputs)

    def place(self, arrays: Inputs) -> Inputs:
        return Inputs(
            arrays.plan.placed(),
            devices.put(arrays.is_negative, 1),
            devices.put(arrays.learning_rate),
        )

    def rehearse(self, weights: PyTree) -> None:
        self._evaluator.rehearse(NBFNetScorer(self.propagation, weights))

    def ranking(self, weights: PyTree) -> functools.partial:
        plan, _ = self.propagation.largest_ranking()
        return NBFNetScorer(self.propagation, weights).program(plan)

    def validate(self, weights: PyTree) -> dict[str, float]:
        scorer, settings = NBFNetScorer(self.propagation, weights), self._config.eval
        return self._evaluator.validate(scorer, settings.metric, settings.valid_queries)
