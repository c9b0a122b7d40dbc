"""Times NBFNet's training and ranking beside its own dense reference form.

usage: python benchmarks/nbfnet.py [PRESET ...]
"""

import contextlib
import sys
import time

import jax
import numpy as np
from common import record

import kgjax
from kgjax.evaluation import Evaluator
from kgjax.methods.nbfnet.scorer import NBFNetScorer
from kgjax.methods.nbfnet.stage import NBFNetStage
from kgjax.runtime import devices
from kgjax.training.feed import Feed

SECONDS = 5
# Each preset's triples to rank.
PRESETS = {"wn18rr": 432, "wn18rr-v1": 630, "fb15k237": 64, "codex-m": 64}
# The reference is slow enough for a few queries to do.
REFERENCE = {"model.propagation": "dense", "model.fused": False, "train.batch_size": 2}
REFERENCE_TRIPLES = 2


def measure(preset: str, overrides: dict, ranked_triples: int) -> dict:
    config = kgjax.load_config(f"nbfnet:{preset}", overrides)
    evaluator = Evaluator(kgjax.load_data(config.data.name))
    stage = NBFNetStage(config, evaluator)
    state = jax.jit(stage.init, out_shardings=devices.layout())(jax.random.key(0))

    # The first call compiles. The others include any wait for the next plan.
    step, marks = 0, []
    with contextlib.closing(Feed(stage, 0, 0)) as feed:
        while len(marks) < 2 or marks[-1][1] - marks[0][1] < SECONDS:
            steps, inputs = feed.batch(step)
            # Cones take a batch of steps in one call, and the slower dense form one step.
            stop = steps.stop if stage.planner.uses_cones else step + 1
            span = step - steps.start, stop - steps.start
            state, _ = jax.block_until_ready(stage.advance(state, inputs, *span))
            step = stop
            marks.append((step, time.perf_counter()))
    # The median leaves out the rare call that compiles for a larger plan.
    steps, seconds = np.diff(marks, axis=0).T
    steps_per_second = float(np.median(steps / seconds))

    scorer = NBFNetScorer(stage.propagation, stage.weights(state))
    triples = evaluator.sample("valid", 2 * ranked_triples)
    evaluator.rank(scorer, triples)
    started = time.perf_counter()
    evaluator.rank(scorer, triples)
    return {
        "batch_size": config.train.batch_size,
        "trains_on_cones": stage.planner.uses_cones,
        "training_queries_per_second": steps_per_second * config.train.batch_size,
        "ranking_queries_per_second": 2 * len(triples) / (time.perf_counter() - started),
    }


def main() -> None:
    for preset in sys.argv[1:] or PRESETS:
        measured = {
            "kgjax": measure(preset, {}, PRESETS[preset]),
            "reference": measure(preset, REFERENCE, REFERENCE_TRIPLES),
        }
        record(f"speed/nbfnet-{preset}", measured)
        print(preset, measured)


if __name__ == "__main__":
    main()
