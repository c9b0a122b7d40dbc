"""Where measurements are kept, and what they were made on."""

import importlib.metadata
import json
import platform
import re
from pathlib import Path
from typing import Any

import jax

from kgjax.ops.cpu.machine import CORES

RESULTS = Path(__file__).parent / "results"


def machine() -> dict[str, Any]:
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
