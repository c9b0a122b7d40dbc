"""Times training and ranking beside PyKEEN, one after the other, and compares their ranks.

usage: python benchmarks/speed.py --peer_python=PYTHON [--fast_transx=PROGRAM] [CASE ...]
"""

import dataclasses
import json
import subprocess
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from absl import app, flags, logging
from common import ask_peer, record

import kgjax
from kgjax.data import KnowledgeGraph
from kgjax.data.graph import with_inverses
from kgjax.evaluation import Evaluator
from kgjax.methods.embedding import build_scorer
from kgjax.ops.cpu.threads import CORES
from kgjax.runtime.hardware import Hardware

_PEER = flags.DEFINE_string("peer_python", None, "A Python that has PyKEEN.", required=True)
_FAST_TRANSX = flags.DEFINE_string("fast_transx", None, "Fast-TransX's transE program.")

# Early epochs are the slowest for kgjax and Fast-TransX, since most negatives have a gradient.
EPOCHS = 20
RANKED_TRIPLES = 1000
ONE_VERSUS_ALL_BATCHES = [512, 2048]


def ask_pykeen(graph: KnowledgeGraph, job: dict, **arrays: np.ndarray) -> Any:
    return ask_peer(_PEER.value, "peer_pykeen.py", graph, job, **arrays)


def fast_transx_epoch_seconds(folder: Path, graph: KnowledgeGraph, config: Any) -> dict:
    """By thread count: the time that further epochs add to a run."""
    (folder / "entity2id.txt").write_text(f"{graph.num_entities}\n")
    (folder / "relation2id.txt").write_text(f"{graph.num_relations}\n")
    rows = graph.train[:, [0, 2, 1]]
    np.savetxt(folder / "train2id.txt", rows, "%d", header=str(len(rows)), comments="")
    options = {
        "input": f"{folder}/",
        "size": config.model.dim,
        "alpha": config.train.learning_rate,
        "margin": config.loss.margin,
        "nbatches": len(rows) // config.train.batch_size,
    }

    def seconds(**more: int) -> float:
        words = [str(word) for k, v in (options | more).items() for word in (f"-{k}", v)]
        command = [_FAST_TRANSX.value, *words]
        return min(timeit.repeat(lambda: subprocess.check_output(command), number=1, repeat=2))

    start_up = seconds(epochs=0)
    return {n: (seconds(epochs=EPOCHS, thread=n) - start_up) / EPOCHS for n in sorted({1, CORES})}


def train(folder: Path, graph: KnowledgeGraph, config: str, overrides: dict) -> tuple[Any, dict]:
    run = kgjax.train(
        config, graph, workdir=folder / "run", overrides=overrides | {"eval.every": 0}
    )
    speed, epochs = run.results["speed"], run.results["training"]["epochs"]
    return run, {
        "kgjax_epoch_seconds": speed["train_seconds"] / epochs,
        "kgjax_compile_seconds": speed["compile_seconds"],
    }


def transe(folder: Path, data: str, preset: str) -> dict:
    graph = kgjax.load_data(data)
    run, training = train(folder, graph, preset, {"train.epochs": EPOCHS, "negatives.kind": "unif"})
    config = run.config
    job = {
        "task": "train_transe",
        "dim": config.model.dim,
        "margin": config.loss.margin,
        "learning_rate": config.train.learning_rate,
        "batch_sizes": [config.train.batch_size * factor for factor in (1, 4, 16)],
    }
    training["pykeen_epoch_seconds_by_batch"] = ask_pykeen(graph, job)
    if _FAST_TRANSX.value:
        by_threads = fast_transx_epoch_seconds(folder, graph, config)
        training["fast_transx_epoch_seconds_by_threads"] = by_threads

    # On a grid of 1/1024 every sum is exact in any order, so the ranks must agree, ties included.
    weights = jax.tree.map(lambda table: np.round(table * 1024) / 1024, run.model.weights)
    queries = graph.test[:RANKED_TRIPLES]
    job = {"task": "rank_transe", "dim": config.model.dim, "batch_sizes": [1, 2, 4, 16, 64]}
    peer = ask_pykeen(graph, job, known=graph.known, queries=queries, **weights)
    scorer = build_scorer(config, graph, weights, Hardware.detect())
    ranks = Evaluator(graph).rank(scorer, queries).filtered
    started = time.perf_counter()
    Evaluator(graph).rank(scorer, queries)
    ranking = {
        "kgjax_queries_per_second": len(ranks) / (time.perf_counter() - started),
        "kgjax_queries_per_second_whole_splits": run.results["speed"]["eval_queries_per_second"],
        "pykeen_queries_per_second": peer["queries_per_second"],
        "pykeen_batch_size": peer["batch_size"],
        "queries": len(ranks),
        "ranks_equal_to_pykeen": int((ranks == peer["ranks"]).sum()),
    }
    return {"training": training, "ranking": ranking}


def one_versus_all(folder: Path, data: str, dim: int, epochs: int) -> dict:
    graph = kgjax.load_data(data)
    untested = dataclasses.replace(graph, valid=graph.valid[:0], test=graph.test[:0])
    settings = {"negatives.kind": "all", "loss.relation_weight": 0}
    settings |= {"model.dim": dim, "train.epochs": epochs}
    by_batch = {
        size: train(folder / str(size), untested, "complex", settings | {"train.batch_size": size})[
            1
        ]
        for size in ONE_VERSUS_ALL_BATCHES
    }
    # One product forward and two backward, for each distinct query.
    queries = np.unique(with_inverses(graph.train, graph.num_relations)[:, :2], axis=0)
    flops = 3 * 2 * len(queries) * graph.num_entities * (2 * dim)
    square, product = jax.numpy.ones((2048, 2048)), jax.jit(jax.numpy.matmul)
    seconds = min(timeit.repeat(lambda: product(square, square).block_until_ready(), number=1))
    for measured in by_batch.values():
        measured["kgjax_gflops"] = flops / measured["kgjax_epoch_seconds"] / 1e9
    job = {
        "task": "train_one_versus_all",
        "method": "complex",
        "dim": dim,
        "batch_sizes": ONE_VERSUS_ALL_BATCHES,
    }
    return {
        "by_batch": by_batch,
        "matrix_gflops": 2 * 2048**3 / seconds / 1e9,
        "pykeen_epoch_seconds_by_batch": ask_pykeen(graph, job),
    }


def tucker(folder: Path) -> dict:
    """kgjax's batches count facts, and PyKEEN's distinct queries, which are a fifth as many."""
    graph = kgjax.load_data("codex-s")
    untested = dataclasses.replace(graph, valid=graph.valid[:0], test=graph.test[:0])
    settings = {"model.dim": 200, "train.epochs": 3, "loss.penalty": 0}
    job = {"task": "train_one_versus_all", "method": "tucker", "dim": 200, "seconds": 10}
    job["queries"] = len(np.unique(with_inverses(graph.train, graph.num_relations)[:, :2], axis=0))
    return {
        "by_batch": {
            size: train(
                folder / str(size), untested, "tucker", settings | {"train.batch_size": size}
            )[1]
            for size in (2560, 10_240)
        },
        "pykeen_epoch_seconds_by_batch": ask_pykeen(graph, job | {"batch_sizes": [32, 128, 512]}),
    }


def protocols(_folder: Path) -> dict:
    """One DistMult's figures beside PyKEEN's. Small whole numbers make exact sums and ties."""
    whole, rng = kgjax.load_data("codex-s"), np.random.default_rng(0)
    # So few facts leave some entities unseen.
    splits = {"train": whole.train[::8], "valid": whole.valid, "test": whole.test}
    graph = kgjax.load_data({name: pd.DataFrame(triples) for name, triples in splits.items()})
    sizes = {"entities": graph.num_entities, "relations": graph.num_relations}
    tables = {x: rng.integers(-2, 3, (size, 8)).astype(np.float32) for x, size in sizes.items()}
    entities, relations = tables.values()

    def score(triples: np.ndarray, slot: int) -> np.ndarray:
        return (entities[triples[:, 2 - slot]] * relations[triples[:, 1]]) @ entities.T

    rows = []
    for unseen in ("rank", "skip"):
        job = {"task": "rank_scores", "unseen": unseen}
        # PyKEEN always filters by the facts that it ranks, and its unfiltered ranking fails.
        job["filters"] = ["train,valid,test", "train,test", "test"]
        for name, theirs in ask_pykeen(
            graph, job, valid=graph.valid, test=graph.test, **tables
        ).items():
            protocol = dict(zip(("filter", "ties"), name.split(), strict=True), unseen=unseen)
            ours = kgjax.evaluate(score, graph, **protocol)["test"]
            rows.append(protocol | {"kgjax": ours, "pykeen": theirs})
    gaps = (abs(x["kgjax"][key] - y) / max(y, 1e-9) for x in rows for key, y in x["pykeen"].items())
    return {"largest_relative_difference": max(gaps), "protocols": rows}


CASES = {
    "transe-wn18": lambda folder: transe(folder, "wn18", "transe:wn18"),
    "transe-fb15k237": lambda folder: transe(folder, "fb15k237", "transe:fb15k"),
    "complex-codex-s": lambda folder: one_versus_all(folder, "codex-s", 256, EPOCHS),
    "tucker-codex-s": tucker,
    "protocols": protocols,
}


def main(arguments: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    for case in arguments[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            measured = CASES[case](Path(folder))
        record(f"speed/{case}", measured)
        print(case, json.dumps(measured, indent=1))


if __name__ == "__main__":
    app.run(main)
