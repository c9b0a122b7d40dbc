"""What the benchmarks share: measuring a process, and keeping and showing what was measured."""

import functools
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psutil

RESULTS = Path(__file__).absolute().parent / "results"
KGJAX = [sys.executable, "-m", "kgjax.launch.main"]


@functools.cache
def machine() -> dict[str, Any]:
    # A child's peak memory starts from its parent's, so JAX is asked in a process of its own.
    asking = "import jax; print(jax.devices()[0].device_kind)"
    device = subprocess.check_output([sys.executable, "-c", asking], text=True).strip()
    cpu_info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    return {
        "cpu": named[1] if named else platform.processor(),
        "cores": len(os.sched_getaffinity(0)),
        "device": device,
        "malloc_keeps_memory": "MALLOC_MMAP_MAX_" in os.environ,
    } | {name: importlib.metadata.version(name) for name in ("jax", "numba")}


def record(name: str, measured: dict[str, Any]) -> None:
    """Writes `results/NAME/results.json`."""
    path = RESULTS / name / "results.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(measured | {"machine": machine()}, indent=1) + "\n")


def ask_peer(python: str, script: str, graph: Any, job: dict, **arrays: Any) -> Any:
    """Runs a peer's script on a job and a graph's training facts, and reads its last line."""
    import numpy as np

    sizes = {"num_entities": graph.num_entities, "num_relations": graph.num_relations}
    with tempfile.TemporaryDirectory() as folder:
        (job_file := Path(folder, "job.json")).write_text(json.dumps(job | sizes))
        np.savez(job_file.with_suffix(".npz"), train=graph.train, **arrays)
        # Without -P, nbfnet.py in this folder would hide the peer of that name.
        output = subprocess.check_output([python, "-P", Path(__file__).with_name(script), job_file])
    return json.loads(output.splitlines()[-1])


def markdown(rows: Iterable[dict[str, str]]) -> str:
    """A table of the columns that any row fills."""
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [name for name in names if any(row.get(name) for row in rows)]
    rule = ["---"] + ["--:"] * (len(columns) - 1)
    lines = [columns, rule, *([row.get(name, "") for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def run_measured(command: list[str], **options: Any) -> dict[str, Any]:
    """The time and peak memory of a command. Its output is shown only if it fails."""
    with tempfile.TemporaryFile("w+") as output:
        started, busy = time.perf_counter(), _busy_seconds()
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
        if status:
            output.seek(0)
            sys.exit(f"{output.read()}\n{' '.join(command)} failed.")
    return {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "peak_gigabytes": usage.ru_maxrss / 2**20,
        "shared_the_machine": _busy_seconds() - busy - cpu_seconds > 0.1 * seconds + 0.1,
    }
