"""Where measurements are kept, what they were made on, and what a process costs."""

import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

RESULTS = Path(__file__).absolute().parent / "results"
KGJAX = [sys.executable, "-m", "kgjax.launch.main"]


def machine() -> dict[str, Any]:
    # A child's peak memory starts from its parent's, so JAX is imported after the measuring.
    import jax

    from kgjax.ops.cpu.machine import CORES

    cpu_info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    return {
        "cpu": named[1] if named else platform.processor(),
        "cores": CORES,
        "device": jax.devices()[0].device_kind,
    } | {name: importlib.metadata.version(name) for name in ("jax", "numba")}


def record(name: str, measured: dict[str, Any]) -> None:
    """Writes `results/NAME/results.json`."""
    path = RESULTS / name / "results.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(measured | {"machine": machine()}, indent=1) + "\n")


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
