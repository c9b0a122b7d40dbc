"""Mistreats runs. Each must end in the right result or in one message, with nothing lost.

usage: python benchmarks/stress.py [--small_disk=DIR] [kills disk truncation rivals hub limits]

`disk` fills the file system of DIR, so give it one of its own, such as a tmpfs of 64 MB.
"""

import contextlib
import gzip
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from absl import app, flags
from common import record
from graphs import write

_SMALL_DISK = flags.DEFINE_string("small_disk", None, "A folder on a file system to fill.")

KILLS, FULL_DISKS, HUB_EDGES, MEMORY_CAP = 20, 12, 1_000_000, 3 * 2**30
_TIMEOUT = 900
_ENCODER = {"text.encoder": "google/bert_uncased_L-2_H-128_A-2"}
_EMBEDDING = {"model.dim": 16, "train.epochs": 12, "train.checkpoint_every": 8}
_PATHS = {"model.dim": 8, "model.num_layers": 2, "train.batch_size": 256, "eval.max_queries": 64}
_PATHS |= {"train.epochs": 3, "train.checkpoint_every": 4}
SETTINGS = dict.fromkeys(["complex", "rotate", "transe", "transe_mtp", "transh"], _EMBEDDING) | {
    "nbfnet": _PATHS,
    "akd_kgc": _PATHS
    | _ENCODER
    | {"teacher.epochs": 1, "teacher.batch_size": 256, "contrast.epochs": 1}
    | {"train.epoch_size": 768, "text.adapter": 32, "student.shortcuts": False},
    "matcher": {"train.checkpoint_every": 1},
    "ermf": _ENCODER | {"model.dim": 16, "train.epochs": 6, "train.checkpoint_every": 3},
}
PAIR_METHODS = ("matcher", "ermf")
_METHODS = flags.DEFINE_list("methods", list(SETTINGS), "For kills and hub.")

# A command is forked with the imports done, so that the time goes where things can break.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["kgjax.experiment", "sklearn.linear_model", "transformers"])


class Outcome(NamedTuple):
    status: int
    errors: str
    seconds: float

    @property
    def message(self) -> str:
        """The one line of a refusal."""
        assert self.status == 2 and len(self.errors.splitlines()) == 1, self
        return self.errors.strip()


class Command:
    def __init__(self, *arguments: str, memory_cap: int = 0):
        self._errors = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        self._process = _PROCESSES.Process(
            target=_launch, args=(arguments, self._errors.name, memory_cap, Path.cwd())
        )
        self._process.start()
        self._started = time.perf_counter()

    def end(self, within: float = _TIMEOUT) -> Outcome:
        """Waits, and then sends SIGKILL."""
        self._process.join(within)
        self._process.kill()
        self._process.join()
        with self._errors as errors:
            seconds = time.perf_counter() - self._started
            return Outcome(self._process.exitcode, errors.read(), seconds)


def _launch(arguments: tuple[str, ...], errors: str, memory_cap: int, folder: Path) -> None:
    from kgjax.launch.main import main

    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(errors, os.O_WRONLY), 2)
    if memory_cap:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_cap, memory_cap))
    sys.argv = ["kgjax", *arguments, "--quiet"]
    main()


def run(*arguments: str) -> Outcome:
    outcome = Command(*arguments).end()
    assert outcome.status == 0, outcome
    return outcome


def train(method: str, workdir: str | Path, data: str = "", **changes: object) -> list[str]:
    data = data or ("world-pair" if method in PAIR_METHODS else "world")
    settings = [f"--config.{key}={value}" for key, value in (SETTINGS[method] | changes).items()]
    return ["train", f"--config={method}", f"--data={data}", f"--workdir={workdir}", *settings]


def product(workdir: str | Path) -> list[bytes]:
    names = "model/weights.safetensors", "model/fitted.safetensors", "metrics.jsonl"
    return [Path(workdir, name).read_bytes() for name in names]


def kills(method: str) -> dict:
    """SIGKILL at any moment from start to end. A run that finishes is checked, and begun anew."""
    run(*train(method, "warming"))
    seconds = run(*train(method, "unbroken")).seconds
    rng, killed, finished = np.random.default_rng(0), 0, 0
    while killed < KILLS or Path("run").exists():
        is_new = not Path("run").exists()
        moment = rng.uniform(0, seconds) if killed < KILLS else _TIMEOUT
        outcome = Command(*train(method, "run")).end(moment)
        assert outcome.status in (0, -9), outcome
        killed += outcome.status == -9
        if outcome.status == 0:
            assert product("run") == product("unbroken")
            shutil.rmtree("run")
            finished += 1
            seconds = outcome.seconds if is_new else seconds
    return {"kills": killed, "runs_equal_to_the_unbroken_one": finished}


def disk() -> dict:
    """The disk fills at several points of a run. With room again, the same command finishes it."""
    if not _SMALL_DISK.value or shutil.disk_usage(_SMALL_DISK.value).total > 2**30:
        raise app.UsageError("disk needs a --small_disk of at most 1 GiB.")
    run(*train("complex", "unbroken"))
    needed = sum(path.stat().st_size for path in Path("unbroken").rglob("*"))
    messages = []
    for room in np.linspace(0, 0.97 * needed, FULL_DISKS, dtype=int):
        with tempfile.TemporaryDirectory(dir=_SMALL_DISK.value) as folder:
            ballast, command = Path(folder, "ballast"), train("complex", Path(folder, "run"))
            ballast.write_bytes(bytes(shutil.disk_usage(folder).free - room))
            messages.append(Command(*command).end(120).message.replace(folder, ""))
            assert "No space left" in messages[-1], messages[-1]
            ballast.unlink()
            run(*command)
            assert product(Path(folder, "run")) == product("unbroken")
    return {"full_disks": len(messages), "messages": sorted(set(messages))}


def truncation() -> dict:
    """Each file of a run is cut in half or emptied, and then the run is continued or asked."""
    run(*train("complex", "unbroken"))
    run(*train("complex", "short", **{"train.epochs": 6}))
    latest = max(Path("short/checkpoints").iterdir(), key=lambda path: int(path.name))
    files = [*latest.rglob("*"), *Path("short").glob("*.json*"), *Path("short/model").iterdir()]
    found = {"unharmed": 0, "refused": 0}
    for name in (path.relative_to("short") for path in files if path.is_file()):
        for share in (0.5, 0):
            shutil.rmtree("cut", ignore_errors=True)
            shutil.copytree("short", "cut")
            os.truncate(Path("cut", name), int(share * Path("cut", name).stat().st_size))
            if name.parts[0] == "model":
                assert "damaged" in Command("evaluate", "--workdir=cut").end().message
            outcome = Command(*train("complex", "cut")).end()
            found["refused" if outcome.status or name.parts[0] == "model" else "unharmed"] += 1
            if outcome.status and name.name == "config.json":
                assert "damaged" in outcome.message
                continue
            if outcome.status:
                assert "Move it away" in outcome.message
                shutil.rmtree(Path("cut/checkpoints", latest.name))
                run(*train("complex", "cut"))
            assert product("cut")[:2] == product("unbroken")[:2], name
    return found


def rivals() -> dict:
    """Two runs start in one folder at once."""
    run(*train("complex", "unbroken"))
    both = [Command(*train("complex", "shared")) for _ in range(2)]
    first, second = sorted(command.end() for command in both)
    assert first.status == 0 and product("shared") == product("unbroken")
    return {"message": second.message.replace(str(Path.cwd()), "")}


def _write_hub(path: Path, relations: int = 1) -> None:
    """A ring of entities, each joined to the hub by every relation."""
    spokes = np.arange(HUB_EDGES // relations)
    ring = pd.DataFrame({0: spokes, 1: "beside", 2: np.roll(spokes, 1)})
    stars = [pd.DataFrame({0: spokes, 1: f"in{kind}", 2: "hub"}) for kind in range(relations)]
    write(pd.concat([*stars, ring]), path)


def hub(method: str) -> dict:
    """Two steps, and questions about the hub."""
    is_pair, brief = method in PAIR_METHODS, {"train.max_steps": 2, "eval.max_queries": 16}
    # These read or compare every entity, which at a million takes long with or without a hub.
    relations = 20 if method in ("akd_kgc", *PAIR_METHODS) else 1
    if is_pair:
        data, asked = "hubs", ["--left=hub", "--right=hub"]
        write(pd.DataFrame([[x, x] for x in ["hub", *range(5000)]]), Path("hubs/links.tsv"))
        for side in ("left", "right"):
            _write_hub(Path(data, side, "triples.tsv"), relations)
    else:
        data, asked = "hub.tsv", ["--head=7", "--relation=in0", "--tail=hub"]
        _write_hub(Path(data), relations)
    if method == "nbfnet":
        brief["train.batch_size"] = 64
    commands = {
        "train": train(method, "run", data, **brief),
        "answer": ["align", "--workdir=run"]
        if is_pair
        else ["predict", "--workdir=run", *asked[1:]],
        "explain": ["explain", "--workdir=run", *asked],
    }
    return {f"{name}_seconds": run(*command).seconds for name, command in commands.items()}


def limits() -> dict:
    """Input past each stated limit, with 3 GiB of memory."""
    with Path("large.tsv").open("wb") as file:
        file.truncate(5 * 2**30)
    Path("large.tsv.gz").write_bytes(gzip.compress(b"head\tof\ttail\n" * 2**20) * 400)
    wide = pd.DataFrame([["a"] * 1001] * 2000).add_prefix("column")
    write(wide, Path("wide.tsv"))
    wide.to_parquet("wide.parquet")
    ids = np.arange(1_400_000)
    write(pd.DataFrame({0: ids, 1: ids, 2: ids + len(ids)}), Path("many.tsv"))
    Path("grid.py").write_text("SPACE = {'seed': list(range(10_001))}")
    _write_hub(Path("hub.tsv"))
    run(*train("complex", "hub", "hub.tsv", **{"train.max_steps": 1, "eval.max_queries": 2}))
    cases = {
        "a file of 5 GiB": ["inspect", "--data=large.tsv"],
        "the same, compressed": ["inspect", "--data=large.tsv.gz"],
        "1,001 columns": ["inspect", "--data=wide.tsv"],
        "the same, as Parquet": ["inspect", "--data=wide.parquet"],
        "too many entities and relations": ["inspect", "--data=many.tsv"],
        "model.dim": train("complex", "past", **{"model.dim": 2**16 + 1}),
        "model.num_layers": train("nbfnet", "past", **{"model.num_layers": 65}),
        "negatives.count": train("complex", "past", **{"negatives.count": 2**20 + 1}),
        "text.max_tokens": train("akd_kgc", "past", **{"text.max_tokens": 513}),
        "a model larger than memory": train("complex", "past", "hub.tsv", **{"model.dim": 2**14}),
        "a model larger than the cap": train("complex", "past", "hub.tsv", **{"model.dim": 512}),
        "image.size": train("ermf", "past", "openmoji-emojione", **{"image.size": 225}),
        "a grid": ["sweep", "--data=world", "--workdir=past", "--sweep=grid.py"],
        "discover": ["discover", "--workdir=hub"],
    }
    found = {}
    for name, command in cases.items():
        shutil.rmtree("past", ignore_errors=True)
        outcome = Command(*command, memory_cap=MEMORY_CAP).end(120)
        found[name] = {"seconds": outcome.seconds, "message": outcome.message}
        print(name, found[name], flush=True)
    return found


CASES = {case.__name__: case for case in (kills, disk, truncation, rivals, hub, limits)}


def main(arguments: list[str]) -> None:
    for name in arguments[1:] or CASES:
        for methods in [[each] for each in _METHODS.value] if name in ("kills", "hub") else [[]]:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                found = CASES[name](*methods)
            print(name, *methods, found, flush=True)
            record("-".join([f"stress/{name}", *methods]), found)


if __name__ == "__main__":
    app.run(main)
