"""Trains presets through the command line and keeps their results.

usage: python benchmarks/accuracy.py transe_mtp:wn18 transh:wn11 ...

With no preset, it prints the results that it has kept.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from absl import app, flags, logging
from common import RESULTS, record

_RUNS = flags.DEFINE_string("runs", "runs", "Where the work folders go.")


def measure(preset: str) -> None:
    name = preset.replace(":", "-")
    workdir = Path(_RUNS.value) / name
    resumed, started = workdir.exists(), time.perf_counter()
    train = ["train", f"--config={preset}", f"--workdir={workdir}"]
    subprocess.run([sys.executable, "-m", "kgjax.launch.main", *train], check=True)
    seconds = None if resumed else time.perf_counter() - started
    results = json.loads((workdir / "results.json").read_text())
    summary = {key: value for key, value in results.items() if not key.endswith("_breakdown")}
    config = json.loads((workdir / "config.json").read_text())["config"]
    record(f"accuracy/{name}", {"preset": preset, "seconds": seconds, "config": config} | summary)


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
    print(pd.DataFrame(rows)[[*columns, "seconds"]].round(3).to_string(index=False))


if __name__ == "__main__":
    app.run(main)
