"""ERMF's training: its batches, and the embeddings and the matching that it ends with."""

import functools
import math
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import schedule_of
from kgjax.configs import chosen
from kgjax.evaluation.alignment import CosineScores, PairEvaluator
from kgjax.methods import matching
from kgjax.methods.ermf import steps, weighing
from kgjax.methods.ermf.inputs import JointGraph
from kgjax.methods.ermf.steps import Constants, Inputs, State, share_entities
from kgjax.methods.ermf.translations import Translations
from kgjax.models.ermf import ERMF, Entities
from kgjax.models.fusion import Fusion, UsersFusion
from kgjax.ops.nearest import candidate_pairs, cosine_program, distinct_pairs, pair_dots, unit_rows
from kgjax.ops.tiles import queries_per_tile
from kgjax.runtime import devices
from kgjax.training.epochs import Epochs
from kgjax.training.stage import Batch, Stage, Totals, compile_steps

_ENTITIES_PER_CALL = 4096
_CANDIDATES = 10
# The cosine's weight and the offset, before validation links refine them.
_PRIOR = np.array([20.0, -12.0])


class ERMFStage(Stage):
    name, batch_key = "ermf", "train.seed_batch"
    to_shrink_step = "Lower train.batch_size, train.seed_batch or model.dim."

    def __init__(self, config: ConfigDict, evaluator: PairEvaluator):
        self._config, self._evaluator, train = config, evaluator, config.train
        self.joint = joint = JointGraph(config, evaluator.pair, evaluator.hardware)
        self.model = ERMF(
            joint.size, joint.num_relations, config.model.dim, joint.modalities, _fusion(config)
        )
        self.translations = Translations(config, joint) if "relations" in joint.modalities else None
        guides = self.translations.guides if self.translations else None
        self.constants = devices.put(Constants(joint.graph, joint.names, guides))
        self.sources, self.schedule = joint.origins, schedule_of(config)

        self._seed_batch = min(train.seed_batch, len(joint.seeds))
        least_steps = train.graph_steps or math.ceil(len(joint.triples) / train.batch_size)
        seed_steps = max(least_steps, math.ceil(len(joint.seeds) / self._seed_batch))
        self.steps_per_epoch, self.examples_per_epoch = seed_steps, seed_steps * self._seed_batch
        if self.translations:
            size = min(train.batch_size, math.ceil(len(joint.triples) / seed_steps))
            batches = math.ceil(len(joint.triples) / size / seed_steps)
            # Slightly smaller batches give every step the same number of them.
            self._facts = Epochs(
                len(joint.triples), math.ceil(len(joint.triples) / batches / seed_steps), batches
            )
        counts = np.sort(joint.value_counts(joint.seeds).sum(axis=1))
        self._most_values = max(int(counts[-self._seed_batch :].sum()), 1)

        seeds = joint.entities(joint.seeds[0], self._most_values)
        self.given = {"constants": self.constants, "seeds": seeds}
        self.settings = steps.StepSettings(
            self.model,
            self.translations.settings if self.translations else None,
            loss=config.loss.kind,
            margin=config.loss.margin,
            negative_weight=config.loss.negative_weight,
            temperature=config.loss.temperature,
            structure_margin=config.loss.structure_margin,
            penalty=config.loss.penalty,
            fusion_rate=train.fusion_rate,
            pool=config.negatives.pool,
            fact_share=self.examples_per_epoch / max(len(joint.triples), 1),
        )
        self.steps = compile_steps(steps.init, steps.advance, self.settings)

    def batch(self, seed: int, step: int) -> Batch:
        config, joint = self._config, self.joint
        epoch, offset = divmod(step, self.steps_per_epoch)
        rng = np.random.default_rng([seed, epoch, 2**31])
        turns = np.arange(offset * self._seed_batch, (offset + 1) * self._seed_batch)
        seeds = rng.permutation(joint.seeds).take(turns, axis=0, mode="wrap")
        facts = None
        if self.translations:
            facts = self.translations.draw(self._facts.nth_draw(seed, epoch, offset))
        inputs = Inputs(
            facts,
            joint.entities(seeds.T.ravel(), self._most_values),
            self.constants,
            np.float32(config.train.learning_rate * config.train.decay**epoch),
            np.bool_(step % (config.negatives.refresh * self.steps_per_epoch) == 0),
        )
        return Batch(range(step, step + 1), inputs)

    def place(self, arrays: Inputs) -> Inputs:
        return devices.put(arrays._replace(facts=None))._replace(facts=devices.put(arrays.facts, 1))

    def advance(self, state: State, arrays: Inputs, first: int, stop: int) -> tuple[State, Totals]:
        if self.translations and self._config.negatives.guided and arrays.is_time_to_mine:
            vectors = self.embed(state["weights"])[0]
            guides = [vectors[name] for name in ("structure", "attributes") if name in vectors]
            pools = self.translations.neighbours(
                unit_rows(np.hstack(guides or [vectors["relations"]]))
            )
            state = state | {"neighbours": devices.put(pools)}
        return self.steps.advance(state, arrays, first, stop)

    def embed(self, weights: PyTree, block: int = _ENTITIES_PER_CALL) -> PyTree:
        """What `ERMF` gives for every entity, as NumPy arrays."""
        parts = list(self._embed_blocks(weights, block))
        return jax.tree.map(lambda *rows: np.concatenate(rows)[: self.joint.size], *parts)

    def _embed_blocks(self, weights: PyTree, block: int) -> Iterator[PyTree]:
        joint, (graph, names, _) = self.joint, self.constants
        size = min(block, joint.size)
        blocks = np.arange(math.ceil(joint.size / size) * size).reshape(-1, size) % joint.size
        most_values = max(int(joint.value_counts(blocks).sum(axis=1).max()), 1)
        structure = graph and _apply(
            self.model, "structure", weights, graph, np.arange(joint.size, dtype=np.int32)
        )
        for ids in blocks:
            inputs = joint.entities(ids, most_values), graph and structure[ids], names
            yield jax.device_get(_apply(self.model, "embed", weights, *inputs))

    def rehearse(self, weights: PyTree) -> None:
        next(self._embed_blocks(weights, _ENTITIES_PER_CALL))

    def ranking(self, weights: PyTree) -> functools.partial:
        (left, right), joint = self.joint.pair.shape, self.joint
        width = self.model.dim * len(joint.modalities)
        return cosine_program(queries_per_tile(left, right, joint.hardware), right, width)

    def validate(self, weights: PyTree) -> dict[str, float]:
        pair = self.joint.pair
        if not len(pair.valid):
            return {}
        left, right = np.split(self.embed(weights)[1].vectors, [len(pair.left)])
        return self._evaluator.validate(CosineScores(left, right, self.joint.hardware))

    def fuse(self, weights: PyTree, block: int = _ENTITIES_PER_CALL) -> tuple[np.ndarray, ...]:
        """Every entity's final vector, and its attention to each modality."""
        (by_modality, fused), config = self.embed(weights, block), self._config
        if fused.middle is None:
            return fused.vectors, fused.weights
        units = np.stack([by_modality[name] for name in self.joint.modalities], axis=1)
        parts = weighing.Parts(units, fused.middle.reshape(units.shape))
        vectors, shares = weighing.weigh(
            parts, self.joint, soft_attention=config.fusion.soft_attention, csls=config.eval.csls
        )
        attention = shares[:, :-1]
        return vectors, attention / np.maximum(attention.sum(1, keepdims=True), 1e-12)

    def finish(self, weights: PyTree) -> PyTree:
        pair, (vectors, attention) = self.joint.pair, self.fuse(weights)
        hubness = weighing.hubness(vectors, self.joint, self._config.eval.csls)
        left, right = sides_for_csls(vectors, hubness, len(pair.left))
        pairs = matching.without_entities_of(
            distinct_pairs(candidate_pairs(left, right, _CANDIDATES, self.joint.hardware)),
            pair.train,
        )
        cosines = pair_dots(left, right, pairs)[:, None]
        logits = matching.logits_of(
            cosines, matching.fit_weights(pairs, cosines, pair.valid, _PRIOR)
        )
        return {
            "params": jax.device_get(weights),
            "embeddings": vectors,
            "hubness": hubness,
            "attention": dict(zip(self.joint.modalities, attention.T, strict=True)),
            "matching": matching.calibrated_matching(pair, pairs, logits)._asdict(),
        }


def _fusion(config: ConfigDict) -> Fusion | UsersFusion:
    if callable(join := chosen(config, "fusion.kind")):
        return UsersFusion(join)
    switches = "soft_attention", "cross_attention", "multi_layer", "weighed_on"
    return Fusion(*(config.fusion[name] for name in switches))


def sides_for_csls(vectors: np.ndarray, hubness: np.ndarray, border: int) -> list[np.ndarray]:
    """Both graphs' vectors, widened so that a product is the cosine less half of each hubness."""
    extra = np.column_stack([-hubness / 2, np.ones_like(hubness)])
    extra[border:] = extra[border:, ::-1]
    return np.split(np.hstack([vectors, extra]), [border])


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(model: ERMF, method: str, weights: PyTree, *inputs: PyTree) -> PyTree:
    with jax.default_matmul_precision("highest"):
        shared = (share_entities(x) if isinstance(x, Entities) else x for x in inputs)
        return devices.split(model.apply({"params": weights}, *shared, method=method), None)
