"""The Python half of commands.py. It replaces a job's file with the time of each call."""

import functools
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import kgjax


def twice(call: Callable) -> dict:
    found = {}
    for state in ("cold", "warm"):
        started = time.perf_counter()
        call()
        found[state] = {
            "seconds": time.perf_counter() - started,
            "peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        }
    return found


def measure(job: dict) -> dict:
    found = {"load_model": twice(lambda: kgjax.load_model("run"))}
    model, data = kgjax.load_model("run"), job["data"]
    for name, options in job["asked"].items():
        if name == "export":
            found[name] = twice(lambda: kgjax.export(model, "export"))
        else:
            found[name] = twice(functools.partial(getattr(model, name), **options))
    found["embeddings"] = twice(model.embeddings)
    if job["method"] in ("nbfnet", "akd_kgc"):
        found["with_data"] = twice(lambda: model.with_data(data))
    if job["inspects"]:
        found["load_config"] = twice(lambda: kgjax.load_config(job["method"]))
        found["load_data"] = twice(lambda: kgjax.load_data(data))
        found["inspect"] = twice(lambda: kgjax.inspect(data))

    def in_new_folder(function: Callable, **options: object) -> None:
        with tempfile.TemporaryDirectory() as folder:
            function(job["method"], data, workdir=folder, overrides=job["work"], **options)

    if job["trains"]:
        found["train"] = twice(lambda: in_new_folder(kgjax.train))
    if job["sweeps"]:
        found["sweep"] = twice(lambda: in_new_folder(kgjax.sweep, space="grid.py"))
    return found


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(json.dumps(measure(json.loads(path.read_text()))))
