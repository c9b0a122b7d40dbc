"""Times a training step on random graphs of 50 thousand to 5 million entities.

usage: python benchmarks/scaling.py
"""

import time

import jax
import numpy as np
from common import record

import kgjax
from kgjax.data import KnowledgeGraph, Vocabulary
from kgjax.evaluation import Evaluator
from kgjax.methods.embedding.stage import EmbeddingStage

SIZES = (50_000, 500_000, 5_000_000)
TRIPLES, RELATIONS = 1_000_000, 100
CONFIGS = {
    "transe_mtp, SGD, 1 negative": ("transe_mtp:wn18", {}),
    "transe, Adagrad, 1 negative": ("transe:wn18", {"train.optimizer": "adagrad"}),
    "complex, Adagrad, shared negatives": (
        "complex",
        {"model.dim": 32, "negatives.kind": "shared"},
    ),
}


def random_graph(num_entities: int) -> KnowledgeGraph:
    train = np.random.default_rng(0).integers(
        [num_entities, RELATIONS, num_entities], size=(TRIPLES, 3)
    )
    entities = Vocabulary(map(str, range(num_entities)))
    return KnowledgeGraph(entities, Vocabulary(map(str, range(RELATIONS))), train)


def step_microseconds(stage: EmbeddingStage) -> float:
    """The best of five batches, each with the drawing of its negatives."""
    state, step, times = jax.jit(stage.init)(jax.random.key(0)), 0, []
    for _ in range(5):
        started = time.perf_counter()
        steps, inputs = stage.batch(0, step)
        state, _ = jax.block_until_ready(stage.advance(state, inputs, 0, len(steps)))
        times.append((time.perf_counter() - started) / len(steps))
        step = steps.stop
    return min(times) * 1e6


def main() -> None:
    measured: dict[str, dict[int, float]] = {name: {} for name in CONFIGS}
    for size in SIZES:
        evaluator = Evaluator(random_graph(size))
        for name, settings in CONFIGS.items():
            stage = EmbeddingStage(kgjax.load_config(*settings), evaluator)
            measured[name][size] = step_microseconds(stage)
            print(f"{name}, {size:,} entities: {measured[name][size]:.0f} µs a step")
    record("speed/scaling", {"step_microseconds": measured})


if __name__ == "__main__":
    main()
