"""Times every command and Python call of every method, cold and warm, on two sizes of graph.

usage: python benchmarks/commands.py [--sizes=small,large] [--peer_python=PYTHON] [METHOD ...]

A cold run finds no compiled program and no encoded text in the cache. A command's warm run is the
same command again, and a call's is the same call again in one process.
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags
from common import KGJAX, record, run_measured
from graphs import RELATIONS, write_graph, write_pair

SIZES = {"small": 2_000, "large": 150_000}
_SIZES = flags.DEFINE_list("sizes", list(SIZES), "Which graphs.")
_PEER = flags.DEFINE_string("peer_python", None, "The full path of a Python that has PyKEEN.")

# The defaults, cut to a fixed amount of work. A path model's step costs a pass over the graph.
_EMBEDDING = {"train.max_steps": 200, "eval.max_queries": 200}
_PATHS = {"train.max_steps": 2, "train.batch_size": 4, "eval.max_queries": 4}
WORK = dict.fromkeys(["complex", "rotate", "transe", "transe_mtp", "transh"], _EMBEDDING) | {
    "nbfnet": _PATHS,
    "akd_kgc": _PATHS | {"teacher.batch_size": 4},
    "matcher": {"data.seed_fraction": 0.2},
    "ermf": {"train.max_steps": 2, "eval.max_queries": 200, "data.seed_fraction": 0.2},
}
# Compilation is a small part of a longer command, so that is run only cold.
_LONGEST_REPEATED = 40
PAIR_METHODS = ("matcher", "ermf")


def questions(method: str) -> dict[str, dict]:
    """The options of each command that reads a model. They are its Python method's too."""
    asked: dict[str, dict] = {"evaluate": {"max_queries": WORK[method].get("eval.max_queries", 0)}}
    if method in PAIR_METHODS:
        return asked | {"align": {}, "explain": {}, "export": {"output": "export"}}
    asked |= {
        "predict": {"head": "e5", "relation": "r1"},
        "score": {"triples": "triples.tsv"},
        "explain": {"head": "e5", "relation": "r1", "tail": "e3"},
        "discover": {"relation": "rare", "top": 10},
        "similar": {"entity": "e5"},
        "export": {"output": "export"},
    }
    return {
        name: arguments
        for name, arguments in asked.items()
        if (method, name) != ("nbfnet", "similar")
    }


def _run(*command: str, is_cold: bool = False) -> dict:
    if is_cold:
        shutil.rmtree("cache", ignore_errors=True)
    return run_measured(
        list(command), env=os.environ | {"XDG_CACHE_HOME": str(Path("cache").resolve())}
    )


def cold_and_warm(name: str, options: dict) -> dict:
    found = {}
    for state in ("cold", "warm"):
        if name in ("train", "sweep"):
            shutil.rmtree(options["workdir"], ignore_errors=True)
        written = (f"--{key}={value}" for key, value in options.items())
        found[state] = _run(*KGJAX, name, *written, is_cold=state == "cold")
        if found[state]["seconds"] > _LONGEST_REPEATED:
            break
    return found


def measure(method: str, size: str) -> dict:
    data, work, asked = (
        "pair" if method in PAIR_METHODS else "graph.tsv",
        WORK[method],
        questions(method),
    )
    settings = {"config": method, "data": data} | {f"config.{k}": v for k, v in work.items()}
    commands = {"train": cold_and_warm("train", settings | {"workdir": "run"})}
    results = json.loads(Path("run/results.json").read_text())
    if method in PAIR_METHODS:
        _run(*KGJAX, "align", "--workdir=run", "--min_probability=0", "--output=pairs.tsv")
        left, right, *_ = Path("pairs.tsv").read_text().splitlines()[-1].split("\t")
        asked["explain"] = {"left": left, "right": right}
    for name, options in asked.items():
        commands[name] = cold_and_warm(name, options | {"workdir": "run"})
    # One method of each kind of data stands for the work that does not depend on the method.
    is_default = method in ("complex", "matcher")
    if is_default:
        commands["inspect"] = cold_and_warm("inspect", {"data": data})
    sweeps = is_default and size == "small"
    if sweeps:
        commands["sweep"] = cold_and_warm(
            "sweep", settings | {"workdir": "sweep", "sweep": "grid.py"}
        )
    job = {"method": method, "data": data, "work": work, "asked": asked, "inspects": is_default}
    job |= {"sweeps": sweeps, "trains": size == "small"}
    Path("job.json").write_text(json.dumps(job))
    _run(sys.executable, str(Path(__file__).with_name("calls.py")), "job.json", is_cold=True)
    calls = json.loads(Path("job.json").read_text())
    return {"commands": commands, "calls": calls, "work": work, "speed": results["speed"]}


def measure_peer() -> dict:
    """PyKEEN's warm times, and the least that any program on JAX and pandas could take."""
    script = _PEER.value, str(Path(__file__).with_name("peer_commands.py"))
    found = {}
    for method in ("complex", "transe"):
        _run(*script, "save", method)
        names = ["evaluate", "predict", "score"] + ["inspect"] * (method == "complex")
        found[method] = {name: _run(*script, name, method) for name in names}
    floor = _run(sys.executable, "-c", "import jax, pandas; jax.devices()")
    return {"pykeen": found, "floor": floor}


def write_inputs(size: int) -> None:
    write_graph(Path("graph.tsv"), size)
    write_pair(Path("pair"), size)
    with Path("graph.tsv").open("a") as file:
        # `discover` asks one query for each head of a relation.
        file.writelines(f"e{head}\trare\te{head + 1}\n" for head in range(4))
    ids = np.random.default_rng(0).integers([size, RELATIONS, size], size=(4, 3))
    np.savetxt("triples.tsv", ids, "e%d\tr%d\te%d")
    Path("grid.py").write_text("SPACE = {'seed': [0, 1]}")


def main(arguments: list[str]) -> None:
    os.environ.setdefault("HF_HOME", str(Path("~/.cache/huggingface").expanduser()))
    for size in _SIZES.value:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            write_inputs(SIZES[size])
            for method in arguments[1:] or WORK:
                record(f"commands/{method}-{size}", measure(method, size))
                print(method, size, flush=True)
            if _PEER.value:
                record(f"commands/peer-{size}", measure_peer())


if __name__ == "__main__":
    app.run(main)
