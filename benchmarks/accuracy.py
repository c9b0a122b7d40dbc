"""Trains presets through the command line and keeps their results.

usage: python benchmarks/accuracy.py [--seeds=0,1,2] transe_mtp:wn18 ermf:fb15k-db15k,model.dim=64

An akd_kgc preset first trains its teacher's nbfnet preset, unless that run is there.
`tables.py` turns the kept results into the tables of docs/results.md.
"""

import json
from pathlib import Path

import numpy as np
from absl import app, flags
from common import KGJAX, RESULTS, record, run_measured

from kgjax.reproduction.papers import PAPERS
from kgjax.reproduction.runs import Job

_RUNS = flags.DEFINE_string("runs", "runs", "Where the work folders go.")
_SEEDS = flags.DEFINE_list("seeds", ["0"], "One run for each.")

# Their paired intervals need each query's rank.
_COMPARED = {
    row.run
    for tables in PAPERS.values()
    for table in tables.values()
    if any(row.against for row in table.rows)
    for row in table.rows
}
_KEPT_BREAKDOWN = "side_and_relation_type"


def measure(job: Job) -> None:
    if job.teacher and not job.teacher.is_done:
        measure(job.teacher)
    job.reuse_earlier_work()
    resumed, name = job.folder.exists(), f"accuracy/{job.folder.name}"
    overrides = (f"--config.{key}={value}" for key, value in job.overrides.items())
    cost = run_measured(
        [*KGJAX, "train", f"--config={job.config}", f"--workdir={job.folder}", *overrides]
    )
    results, ranks = job.outcome()
    summary = {key: value for key, value in results.items() if not key.endswith("_breakdown")}
    if job.config.startswith("trans"):
        summary["test_breakdown"] = {_KEPT_BREAKDOWN: results["test_breakdown"][_KEPT_BREAKDOWN]}
    summary["config"] = json.loads((job.folder / "config.json").read_text())["config"]
    record(name, {"preset": job.run} | ({} if resumed else cost) | summary)
    if job.run in _COMPARED:
        np.savez_compressed(RESULTS / name / "ranks.npz", ranks=ranks)


def main(arguments: list[str]) -> None:
    for preset in arguments[1:]:
        for seed in _SEEDS.value:
            measure(Job(preset, int(seed), Path(_RUNS.value)))


if __name__ == "__main__":
    app.run(main)
