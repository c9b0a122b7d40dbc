"""Measures what the host does for each step of an accelerator. It needs none.

usage: python benchmarks/host_work.py
"""

import time

import jax
from common import record
from kgjax.configs import declaration

import kgjax
from kgjax.evaluation import Evaluator
from kgjax.methods import code_of
from kgjax.runtime.hardware import Hardware

PRESETS = {"transe_mtp:fb15k": 2000, "nbfnet:wn18rr": 30}


def measure(preset: str, steps: int) -> dict[str, float]:
    """One thread's processor time, over at least so many steps."""
    config, card = kgjax.load_config(preset), Hardware(True, 1, 60 * 2**30)
    evaluator = Evaluator(kgjax.load_data(config.data.name), hardware=card)
    (stage,) = code_of(declaration(config.method)).build_stages(config, evaluator)
    first = step = stage.batch(0, 0).steps.stop
    sent, started = 0, time.thread_time()
    while step < first + steps:
        taken, arrays = stage.batch(0, step)
        sent += sum(x.nbytes for x in jax.tree.leaves(arrays) if not isinstance(x, jax.Array))
        step = taken.stop
    seconds = time.thread_time() - started
    return {"milliseconds": 1e3 * seconds / (step - first), "bytes": sent / (step - first)}


if __name__ == "__main__":
    record("host_work", {"steps": {name: measure(name, steps) for name, steps in PRESETS.items()}})
