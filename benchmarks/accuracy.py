"""Trains presets through the command line and keeps their results.

usage: python benchmarks/accuracy.py transe_mtp:wn18 ermf:fb15k-db15k,data.seed_fraction=0.5

An akd_kgc preset takes its teacher from the same nbfnet preset's run, if there is one.
With no preset, it prints the results that it has kept.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from absl import app, flags, logging
from common import RESULTS, record

_RUNS = flags.DEFINE_string("runs", "runs", "Where the work folders go.")


def measure(preset: str) -> None:
    name, (config, *overrides) = preset.replace(":", "-"), preset.split(",")
    workdir = Path(_RUNS.value) / name
    teacher = workdir.with_name(config.replace("akd_kgc:", "nbfnet-"))
    if config.startswith("akd_kgc:") and (teacher / "model").exists():
        overrides.append(f"teacher.path={teacher}")
    resumed, started = workdir.exists(), time.perf_counter()
    train = ["train", f"--config={config}", f"--workdir={workdir}"]
    train += [f"--config.{override}" for override in overrides]
    process = subprocess.Popen([sys.executable, "-m", "kgjax.launch.main", *train])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{preset} failed.")
    cost = {"seconds": time.perf_counter() - started, "peak_gigabytes": usage.ru_maxrss / 2**20}
    results = json.loads((workdir / "results.json").read_text())
    summary = {key: value for key, value in results.items() if not key.endswith("_breakdown")}
    summary["config"] = json.loads((workdir / "config.json").read_text())["config"]
    record(
        f"accuracy/{name}",
        {"preset": preset} | (dict.fromkeys(cost) if resumed else cost) | summary,
    )


def main(arguments: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    for preset in arguments[1:]:
        measure(preset)
    runs = [json.loads(path.read_text()) for path in sorted(RESULTS.glob("accuracy/*/*.json"))]
    rows = [
        {"preset": run["preset"], **run["test"], **run["training"], "seconds": run["seconds"]}
        for run in runs
    ]
    columns = ["preset", "mrr", "mr", "hits@1", "hits@10", "accuracy", "best_epoch", "epochs"]
    print(pd.DataFrame(rows).reindex(columns=[*columns, "seconds"]).round(3).to_string(index=False))


if __name__ == "__main__":
    app.run(main)
