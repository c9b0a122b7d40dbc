"""Measures the matcher where partners are missing, and as the graphs grow.

usage: python benchmarks/matcher.py
"""

import concurrent.futures
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import record

import kgjax
from kgjax.data.benchmarks import find_benchmark

SIZES = (25_000, 200_000)
FACTS_PER_ENTITY, RELATIONS, KEPT = 6, 40, 0.7


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", header=None, dtype=str, quoting=3, keep_default_na=False)


def write(table: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, sep="\t", header=False, index=False, quoting=3)


def with_missing_partners(scratch: Path) -> dict:
    """FB15K-DB15K without a third of the right graph's linked entities."""
    source, folder = find_benchmark("fb15k-db15k"), scratch / "fb15k-db15k"
    parts = {
        name: read(next(source.glob(f"{name}.*")))
        for name in ("links", "right/triples", "right/attributes")
    }
    linked = np.random.default_rng(0).permutation(parts["links"][1].unique().tolist())
    gone = set(linked[: len(linked) // 3])
    for name, columns in (("links", [1]), ("right/triples", [0, 2]), ("right/attributes", [0])):
        write(parts[name][~parts[name][columns].isin(gone).any(axis=1)], folder / f"{name}.tsv")
    (folder / "left").symlink_to((source / "left").resolve())
    results = kgjax.train("matcher:fb15k-db15k", folder, workdir=scratch / "missing").results
    return {key: results[key] for key in ("test", "test_matching", "protocol")}


def generate(folder: Path, size: int) -> None:
    """Two samples of one graph with skewed degrees, each with labels and a schema of its own."""
    rng, count = np.random.default_rng(size), FACTS_PER_ENTITY * size
    heads, tails = np.arange(count) % size, (size * rng.random(count) ** 3).astype(int)
    relations, days = rng.integers(RELATIONS, size=count), rng.integers(40_000, size=size)
    labels = {
        side: np.char.add(side, rng.permutation(size).astype(str)) for side in ("left", "right")
    }
    for side, own in labels.items():
        kept = (rng.random(count) < KEPT) | (np.arange(count) < size)
        dated = rng.random(size) < KEPT
        schema = np.char.add(side, rng.permutation(RELATIONS).astype(str))
        write(
            pd.DataFrame({0: own[heads], 1: schema[relations], 2: own[tails]})[kept],
            folder / side / "triples.tsv",
        )
        dates = (np.datetime64("1900-01-01") + days).astype(str)
        write(
            pd.DataFrame({0: own, 1: f"{side} date", 2: dates})[dated],
            folder / side / "attributes.tsv",
        )
    write(pd.DataFrame(labels), folder / "links.tsv")


def timed(folder: Path) -> dict:
    started = time.perf_counter()
    results = kgjax.train("matcher", folder, workdir=folder / "run").results
    return {
        "seconds": time.perf_counter() - started,
        "peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "hits@1": results["test"]["hits@1"],
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        measured = {}
        for size in SIZES:
            generate(folder := Path(scratch, str(size)), size)
            with concurrent.futures.ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn")
            ) as own:
                measured[f"{size} entities"] = own.submit(timed, folder).result()
            print(measured, flush=True)
        measured["missing partners"] = with_missing_partners(Path(scratch))
    print(measured["missing partners"])
    record("matcher", measured)


if __name__ == "__main__":
    main()
