"""Trains presets through the command line and keeps their results.

usage: python benchmarks/accuracy.py [--seeds=0,1,2] transe_mtp:wn18 ermf:fb15k-db15k,model.dim=64

An akd_kgc preset takes its teacher from the same nbfnet preset's run with that seed, if there is
one. `tables.py` turns the kept results into the tables of docs/results.md.
"""

import json
from pathlib import Path

from absl import app, flags
from common import KGJAX, record, run_measured, run_name

_RUNS = flags.DEFINE_string("runs", "runs", "Where the work folders go.")
_SEEDS = flags.DEFINE_list("seeds", ["0"], "One run for each.")


def measure(preset: str, seed: int) -> None:
    name, (config, *overrides) = run_name(preset, seed), preset.split(",")
    workdir = Path(_RUNS.value) / name
    teacher = workdir.with_name(run_name(config.replace("akd_kgc:", "nbfnet:"), seed))
    if config.startswith("akd_kgc:") and (teacher / "model").exists():
        overrides.append(f"teacher.path={teacher}")
    resumed = workdir.exists()
    train = ["train", f"--config={config}", f"--workdir={workdir}", f"--config.seed={seed}"]
    cost = run_measured([*KGJAX, *train, *(f"--config.{override}" for override in overrides)])
    results = json.loads((workdir / "results.json").read_text())
    summary = {key: value for key, value in results.items() if not key.endswith("_breakdown")}
    summary["config"] = json.loads((workdir / "config.json").read_text())["config"]
    if summary["config"].get("teacher", {}).get("path"):
        summary["config"]["teacher"]["path"] = teacher.name
    record(f"accuracy/{name}", {"preset": preset} | ({} if resumed else cost) | summary)


def main(arguments: list[str]) -> None:
    for preset in arguments[1:]:
        for seed in _SEEDS.value:
            measure(preset, int(seed))


if __name__ == "__main__":
    app.run(main)
