"""Compiles a sharded step and a ranking for ten million entities, and prints what they hold."""

import json
import math
import re

import jax
import jax.export
import numpy as np

import kgjax
from kgjax.data import KnowledgeGraph, Slot, Vocabulary
from kgjax.evaluation import Evaluator, ranking
from kgjax.methods.embedding import scorer as embedding_scorer
from kgjax.methods.embedding.stage import EmbeddingStage
from kgjax.runtime import devices

ENTITIES = 10_000_001


class Many(KnowledgeGraph):
    """Spares the test ten million labels."""

    num_entities = ENTITIES


def summary(function, *arguments):
    compiled = function.lower(*arguments).compile()
    moves = re.findall(
        r"= (.*?) (?:all-\w+|all-to-all|collective-permute)(?:-start)?\(", compiled.as_text()
    )
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(moves))
    exported = jax.export.export(function, platforms=["tpu", "cuda"])(*arguments)
    return {
        "largest_transfer": max(math.prod(map(int, shape.split(","))) for shape in shapes),
        "argument_bytes": compiled.memory_analysis().argument_size_in_bytes,
        "scratch_bytes": compiled.memory_analysis().temp_size_in_bytes,
        "has_callback": "custom_call @xla_" in exported.mlir_module(),
    }


if __name__ == "__main__":
    facts = np.random.default_rng(0).integers([ENTITIES, 1, ENTITIES], size=(256, 3))
    config = kgjax.load_config("complex", {"model.dim": 32, "train.shard_tables": True})
    stage = EmbeddingStage(config, Evaluator(Many(Vocabulary([]), Vocabulary("r"), facts)))
    shapes = jax.eval_shape(stage.init, jax.random.key(0))
    state = jax.tree.map(
        lambda x, axis: x.update(sharding=devices.layout(axis)), shapes, stage.shard(shapes)
    )

    def rank(weights, triples):
        scores = embedding_scorer._complete(stage.settings.model, True, Slot.TAIL, weights, triples)
        return ranking._compare(1, scores, triples[:, 2], triples[:, 1], triples[:, 0])

    step = jax.jit(lambda state, arrays: stage.advance(state, arrays, 0, 1), donate_argnums=0)
    found = {
        "step": summary(step, state, stage.place(stage.batch(0, 0).arrays)),
        "ranking": summary(jax.jit(rank), state["weights"], facts[:4].astype(np.int32)),
    }
    print(json.dumps(found))
