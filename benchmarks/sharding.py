"""Trains ten million entities with sharded tables, and records what each device holds.

usage: JAX_NUM_CPU_DEVICES=4 python benchmarks/sharding.py
"""

import tempfile
import time

import jax
import numpy as np
from common import record

import kgjax
from kgjax.data import KnowledgeGraph, Vocabulary

ENTITIES, RELATIONS, FACTS = 10_000_000, 10, 200_000
SETTINGS = {
    "model.dim": 8,
    "train.shard_tables": True,
    "train.max_steps": 20,
    "eval.max_queries": 16,
}


def main() -> None:
    facts = np.random.default_rng(0).integers([ENTITIES, RELATIONS, ENTITIES], size=(FACTS, 3))
    labels = (Vocabulary(map(str, range(size))) for size in (ENTITIES, RELATIONS))
    graph = KnowledgeGraph(*labels, train=facts[200:], valid=facts[:100], test=facts[100:200])
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        run = kgjax.train("complex", graph, workdir=folder, overrides=SETTINGS)
        table, files = run.model.weights["entities"], run.workdir.glob("model/rows/entities/*")
        measured = {
            "devices": jax.device_count(),
            "table_bytes": table.nbytes,
            "bytes_on_each_device": [shard.data.nbytes for shard in table.addressable_shards],
            "bytes_of_each_saved_file": [file.stat().st_size for file in files],
            "forecast_bytes_per_device": run.results["speed"]["forecast_bytes_per_device"],
            "seconds": time.perf_counter() - started,
        }
    print(measured)
    record("sharding", measured)


if __name__ == "__main__":
    main()
