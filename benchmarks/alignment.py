"""Measures `kgjax align` on real pairs of files and on made-up ones.

usage: python benchmarks/alignment.py quality|links|million|peers [--peer_python=PATH]

$KGJAX_DATA holds a folder for each real pair, with `left`, `right` and `truth`. The peers'
Python has the packages of linkage-requirements.txt.
"""

import logging
import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from common import KGJAX, record, run_measured
from made_up_tables import Tables, films, people, with_few_partners, with_twins

import kgjax
from kgjax.inference import Aligner

_PEER_PYTHON = flags.DEFINE_string("peer_python", None, "The Python that has pyJedAI and Splink.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "Timed runs of each command, after one to warm up.")

REAL = ("abt-buy", "amazon-google", "dblp-acm")
LINK_COUNTS = (0, 5, 20, 100, 500)


def files_of(name: str) -> list[Path]:
    folder = Path(os.environ["KGJAX_DATA"], name)
    return [next(folder.glob(f"{part}.*")) for part in Tables._fields]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def all_tables() -> dict[str, Tables]:
    real = {name: Tables(*map(read, files_of(name))) for name in REAL}
    # The defaults were chosen on seed 0.
    return real | {"made-up films": films(seed=1), "made-up people": people(3000, seed=1)}


def are_true(found: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    pairs, true = (pd.MultiIndex.from_frame(x[["left", "right"]]) for x in (found, truth))
    return pairs.isin(true)


def f1(found: pd.DataFrame, truth: pd.DataFrame) -> float:
    return 2 * int(are_true(found, truth).sum()) / (len(found) + len(truth))


def measures(found: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    is_true, is_sure = are_true(found, truth), found["probability"].to_numpy() >= 0.9
    return {
        "f1": f1(found, truth),
        "true_pairs": len(truth),
        "sure": int(is_sure.sum()),
        "sure_and_right": int(is_true[is_sure].sum()),
        "expected_right": float(found["probability"].sum()),
        "right": int(is_true.sum()),
    }


def with_unseen_half(model: Aligner, found: pd.DataFrame, truth: pd.DataFrame) -> dict:
    """The defaults were chosen on the left entities with an even place among the sorted labels."""
    unseen = model.pair.left.graph.entities.labels[1::2]
    halves = (rows[rows["left"].isin(unseen)] for rows in (found, truth))
    return measures(found, truth) | {"f1_unseen_half": f1(*halves)}


def quality() -> dict:
    measured = {}
    for name, tables in all_tables().items():
        for title, (left, right, truth) in {
            name: tables,
            f"{name}, a tenth with a partner": with_few_partners(tables, seed=1),
        }.items():
            model = kgjax.fit_aligner(left, right)
            measured[title] = with_unseen_half(model, model.align(), truth)
    left, right, truth = with_twins(people(3000, seed=1), seed=1)
    model = kgjax.fit_aligner(left, right)
    measured["made-up people, with housemates"] = with_unseen_half(model, model.align(), truth)
    left, right, truth_file = files_of("oaei-restaurants")
    model, truth = kgjax.fit_aligner(left, right), read(truth_file)
    # The truth leaves the addresses and cities out.
    found = model.align().query("left in @truth.left or right in @truth.right")
    return measured | {"oaei-restaurants": with_unseen_half(model, found, truth)}


def links() -> dict:
    """F1 on the records that no given link has, beside that of no links on the same records."""
    measured: dict = {}
    for name, (left, right, truth) in all_tables().items():
        unaided = kgjax.align(left, right)
        by_ease = truth.merge(unaided, how="left").sort_values("probability", ascending=False)
        for order, rows in {
            "random": truth.sample(frac=1, random_state=0),
            "easiest": by_ease,
        }.items():
            for count in (count for count in LINK_COUNTS if count < len(truth)):
                given = rows[["left", "right"]].head(count)
                found = kgjax.align(left, right, given) if count else unaided
                rest = [
                    x[~x["left"].isin(given["left"]) & ~x["right"].isin(given["right"])]
                    for x in (found, unaided, truth)
                ]
                measured.setdefault(f"{name}, {order}", {})[count] = {
                    "f1": f1(found, truth),
                    "f1_of_the_rest": f1(rest[0], rest[2]),
                    "f1_of_the_rest_unaided": f1(rest[1], rest[2]),
                }
    return measured


def million() -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{part}.csv") for part in (*Tables._fields, "found")]
        # A child's peak memory starts from its parent's, so another process makes the tables.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write_people, paths).result()
        cost = run_measured(_own_command(paths[0], paths[1], paths[3]))
        found = read(paths[3]).astype({"probability": float})
        return cost | measures(found, read(paths[2]))


def _write_people(paths: list[Path]) -> None:
    for table, path in zip(people(1_000_000, seed=1), paths, strict=False):
        table.to_csv(path, index=False)


def _own_command(left: Path, right: Path, output: Path) -> list[str]:
    return [*KGJAX, "align", f"--left={left}", f"--right={right}", f"--output={output}"]


def peers() -> dict:
    """Whole commands, from the files to a file of matches, taken in turns."""
    script, measured = Path(__file__).with_name("peer_linkage.py"), {}
    for name in REAL:
        left, right, truth = files_of(name)
        with tempfile.TemporaryDirectory() as scratch:
            output, runs = Path(scratch, "found.csv"), {}
            commands = {"kgjax": _own_command(left, right, output)} | {
                peer: [_PEER_PYTHON.value, "-P", str(script), peer, left, right, output]
                for peer in ("pyjedai", "splink", "tfidf")
            }
            for _ in range(1 + _REPEATS.value):
                for tool, command in commands.items():
                    cost = run_measured(list(map(str, command)), cwd=scratch)
                    runs.setdefault(tool, []).append(cost | {"f1": f1(read(output), read(truth))})
        measured[name] = {
            tool: {key: statistics.median(run[key] for run in timed) for key in timed[0]}
            for tool, (_, *timed) in runs.items()
        }
    return measured


def main(arguments: list[str]) -> None:
    logging.getLogger("kgjax").setLevel(logging.ERROR)
    for part in arguments[1:]:
        measure = {"quality": quality, "links": links, "million": million, "peers": peers}[part]
        record(f"alignment/{part}", {"measured": measure()})


if __name__ == "__main__":
    app.run(main)
