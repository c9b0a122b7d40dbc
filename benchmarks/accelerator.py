"""Checks every method on this machine's device against the CPU, and times the long presets.

usage: python benchmarks/accelerator.py [--small]

It is sized for ten minutes on one GPU. A time marked "at that rate" is worked out from some seconds
of training. --small takes tiny data instead, to try the script itself on a CPU.
"""

import concurrent.futures
import contextlib
import importlib.util
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app, flags

_SMALL = flags.DEFINE_bool("small", False, "Use the built-in data, and keep no result.")

CHECKED = ("transe", "transh", "transe_mtp", "rotate", "complex", "nbfnet", "akd_kgc", "ermf")
# Accelerators multiply in lower precision while training.
TOLERANCE = 0.02
# The work, its preset, its epochs, and the PyTorch model and batch to time beside it.
TIMED = [
    ("NBFNet epoch, WN18RR", "nbfnet:wn18rr", 1, ("nbfnet", 32)),
    ("NBFNet epoch, FB15k-237", "nbfnet:fb15k237", 1, ("nbfnet", 16)),
    ("TransE-MTP, 1,000 epochs, FB15K", "transe_mtp:fb15k", 1000, ("transe", 4800)),
    ("ERMF, 1,000 epochs, FB15K-DB15K", "ermf:fb15k-db15k-paper", 1000, None),
]
WANTED_MRR = 0.67


def apart(platform: str, function, *arguments):
    """Each measurement has a process of its own, so that it finds the device's memory free."""
    pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    future = pool.submit(on_platform, platform, function, *arguments)
    pool.shutdown(wait=False)
    return future


def on_platform(platform: str, function, *arguments):
    import jax

    if platform:
        jax.config.update("jax_platforms", platform)
    return function(*arguments)


def brief_runs() -> dict[str, dict[str, float]]:
    import kgjax

    found = {}
    for method in CHECKED:
        settings = {"train.max_steps": 3, "eval.max_queries": 100}
        settings |= (
            {"model.num_layers": 2, "eval.fit_triples": 50}
            if method in ("nbfnet", "akd_kgc")
            else {}
        )
        with tempfile.TemporaryDirectory() as folder:
            run = kgjax.train(
                method,
                "world-pair" if method == "ermf" else "world",
                workdir=folder,
                overrides=settings,
            )
            lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
            found[method] = {
                "loss": [x["loss"] for x in lines if "loss" in x][-1],
                "mr": run.results["test"]["mr"],
            }
    return found


def epoch_rate(preset: str, data: str | None, seconds: float, facts_file: Path) -> dict[str, float]:
    import jax

    import kgjax
    from kgjax.config import is_for_pairs, split_options
    from kgjax.evaluation import Evaluator
    from kgjax.evaluation.alignment import PairEvaluator
    from kgjax.methods import find_method
    from kgjax.training.feed import Feed

    config = kgjax.load_config(preset)
    if is_for_pairs(config):
        # Which encoder read the attributes' names makes no difference to a step.
        config.text.encoder = kgjax.load_config("ermf").text.encoder
    loaded = kgjax.load_data(data or config.data.name, **split_options(config))
    np.save(facts_file, loaded.train)
    evaluator = (PairEvaluator if is_for_pairs(config) else Evaluator)(loaded)
    ((stage, _),) = find_method(config.method).build_stages(config, evaluator)
    state, step, marks = jax.jit(stage.init)(jax.random.key(0)), 0, []
    with contextlib.closing(Feed(stage, 0, 0)) as feed:
        while len(marks) < 2 or marks[-1][1] - marks[0][1] < seconds:
            steps, arrays = feed.batch(step)
            state, _ = jax.block_until_ready(stage.advance(state, arrays, 0, len(steps)))
            marks.append((step := steps.stop, time.perf_counter()))
    steps, elapsed = np.subtract(marks[-1], marks[0])
    return {
        "seconds": stage.steps_per_epoch * elapsed / steps,
        "examples": stage.examples_per_epoch,
    }


def time_to_accuracy(data: str | None) -> dict[str, float]:
    """The tuned TransE, to the first validation at the wanted MRR; and ranking the test set."""
    import kgjax

    with tempfile.TemporaryDirectory() as folder:
        overrides = {"train.epochs": 2} if data else {}
        results = kgjax.train(
            "transe_mtp:fb15k-tuned", data, workdir=folder, overrides=overrides
        ).results
        lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
        reached = [x["epoch"] for x in lines if x.get("valid", {}).get("mrr", 0) >= WANTED_MRR]
    speed, epochs = results["speed"], results["training"]["epochs"]
    return {
        "seconds": speed["train_seconds"] * reached[0] / epochs if reached else None,
        "ranking_seconds": results["test"]["queries"] / speed["eval_queries_per_second"],
    }


def pytorch_rate(model: str, batch: int, facts_file: Path, seconds: float) -> float | None:
    if not importlib.util.find_spec("torch"):
        return None
    script = Path(__file__).with_name("peer_pytorch.py")
    command = [sys.executable, script, model, facts_file, str(batch), str(seconds)]
    peer = subprocess.run(command, stdout=subprocess.PIPE, check=False, timeout=120)
    return None if peer.returncode else float(peer.stdout)


def shown(seconds: float | None) -> str:
    return "not measured" if seconds is None else f"{seconds:,.1f} s"


def main(_: list[str]) -> None:
    small, seconds = _SMALL.value, 1.0 if _SMALL.value else 10.0
    on_cpu, on_device = (run.result() for run in [apart(x, brief_runs) for x in ("cpu", "")])
    gaps = {
        name: max(abs(on_device[name][key] / own[key] - 1) for key in own)
        for name, own in on_cpu.items()
    }
    print("| method | largest relative difference from the CPU in loss or mean rank |\n|---|--:|")
    print(*(f"| `{name}` | {gap:.1e} |" for name, gap in gaps.items()), sep="\n")

    measured = {"differences from the CPU": gaps}
    if small:
        print("\nThese times are of the built-in data, whatever a row is called.")
    print("\n| work | kgjax | plain PyTorch |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for work, preset, epochs, peer in TIMED:
            data = ("world" if peer else "world-pair") if small else None
            facts = Path(scratch, "facts.npy")
            own = apart("", epoch_rate, preset, data, seconds, facts).result()
            rate = peer and pytorch_rate(*peer, facts, seconds)
            row = measured[work] = {
                "kgjax": epochs * own["seconds"],
                "pytorch": rate and epochs * own["examples"] / rate,
            }
            print(
                f"| {work}, at that rate | {shown(row['kgjax'])} | {shown(row['pytorch'])} |",
                flush=True,
            )
    row = measured["TransE"] = apart("", time_to_accuracy, "world" if small else None).result()
    print(f"| TransE to MRR {WANTED_MRR} on FB15K | {shown(row['seconds'])} | |")
    print(f"| ranking its test set | {shown(row['ranking_seconds'])} | |")
    if not small:
        from common import record

        record("accelerator", measured)
    if max(gaps.values()) > TOLERANCE:
        sys.exit(f"A method differs from its CPU result by more than {TOLERANCE:.0%}.")


if __name__ == "__main__":
    app.run(main)
