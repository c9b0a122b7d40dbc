"""The work folder: who may write to it, and what a rerun must agree with."""

import contextlib
import copy
import importlib.metadata
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from flax.traverse_util import flatten_dict

from kgjax.errors import KgjaxError
from kgjax.runtime import hosts
from kgjax.runtime.remote import Mirror, is_remote
from kgjax.storage.files import (
    FORMAT_VERSION,
    PATH_KEYS,
    keep_whole_lines,
    local_path,
    read_versioned_json,
    write_json,
)
from kgjax.storage.model_folder import MANIFEST

# These say how far to go or how much to report. They do not change what a step does.
_ADJUSTABLE = (
    "train.epochs",
    "train.max_steps",
    "train.patience",
    "train.checkpoint_every",
)
_LIBRARIES = ("kgjax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "numba")


class Workdir:
    """The paths of one run; for a bucket, those of a local mirror. The first host writes."""

    def __init__(self, path: str | os.PathLike):
        self._mirror = Mirror(os.fspath(path)) if is_remote(path) else None
        self.is_mirrored = self._mirror is not None
        self._move_to(self._mirror.local if self._mirror else local_path(path))
        self._name = self._mirror.address if self._mirror else str(self.path)

    def __str__(self) -> str:
        return self._name

    def subfolder(self, name: str) -> "Workdir":
        folder = copy.copy(self)
        folder._move_to(self.path / name)
        folder._name = f"{self}/{name}"
        return folder

    def share(self) -> None:
        """Uploads what has been written, and waits until every host has."""
        if self._mirror:
            self._mirror.push(is_owner=hosts.is_lead())
        hosts.from_every_host(0)

    def _move_to(self, path: Path) -> None:
        self.path = path
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.results = self.path / "results.json"
        self.report = self.path / "report.html"
        self.checkpoints = self.path / "checkpoints"
        self.model = self.path / "model"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs out. The lock ends with its process, however that ends."""
        with contextlib.ExitStack() as held:
            is_taken = False
            if hosts.is_lead():
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    held.enter_context(filelock.FileLock(self.path / ".lock", blocking=False))
                except filelock.Timeout:
                    is_taken = True
            if hosts.from_every_host(is_taken).any():
                raise KgjaxError(f"Another run is training in {self}.")
            yield

    @contextlib.contextmanager
    def claim(self, config: dict[str, Any], fingerprint: str) -> Iterator[None]:
        """Holds the folder for one run, once sure that the run would overwrite nobody's work."""
        record = {
            "kgjax_format": FORMAT_VERSION,
            "config": config,
            "data_fingerprint": fingerprint,
            "versions": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        }
        if self._mirror:
            self._mirror.pull()
        with self.locked():
            is_new = not self._holds_same_run(record)
            self.share()
            if is_new and hosts.is_lead():
                write_json(self.config, record)
            yield
            if hosts.is_lead():
                write_json(self.config, record)
            self.share()

    def _holds_same_run(self, record: dict[str, Any]) -> bool:
        if (self.path / MANIFEST).exists():
            raise KgjaxError(f"{self} is a saved model. Training needs a work folder.")
        if not self.config.exists():
            for path in (self.metrics, self.results, self.report, self.checkpoints, self.model):
                if path.exists():
                    raise KgjaxError(
                        f"Training would overwrite {path}, which is not part of a kgjax run. "
                        "Choose another work folder."
                    )
            return False
        earlier = read_versioned_json(self.config)
        # An earlier stage's checkpoints count too: it may be all that has been trained so far.
        saved = [*self.checkpoints.glob("*"), *self.path.glob("*/checkpoints/*")]
        resumable = any(path.name.isdigit() for path in saved)
        if not resumable and not self.model.exists() and not self.results.exists():
            return False
        # The fingerprint speaks for the data and the pretrained models, wherever they now lie.
        ignored = ("data.name", *PATH_KEYS, *(_ADJUSTABLE if resumable else ()))
        old, new = (flatten_dict(run["config"], sep=".") for run in (earlier, record))
        differences = [
            f"{key} was {old.get(key)!r} and is now {new.get(key)!r}"
            for key in (sorted(old | new) if old["method"] == new["method"] else ["method"])
            if json.dumps(old.get(key)) != json.dumps(new.get(key)) and key not in ignored
        ]
        if earlier["data_fingerprint"] != record["data_fingerprint"]:
            differences.append("the data, its split or a pretrained model is different")
        if differences:
            raise KgjaxError(
                f"{self} holds another run: {'; '.join(differences)}. "
                "Restore that to resume it, or choose another work folder."
            )
        return True

    def log(self, line: dict[str, Any]) -> int:
        """Appends to metrics.jsonl, and returns the file's new size."""
        if not hosts.is_lead():
            return 0
        with self.metrics.open("ab") as file:
            file.write(json.dumps(line).encode() + b"\n")
            return file.tell()

    def logged_lines(self) -> list[dict[str, Any]]:
        return (
            list(map(json.loads, self.metrics.read_text().splitlines())) if hosts.is_lead() else []
        )

    def rewind_log(self, size: int) -> None:
        """Drops the lines written since a checkpoint, which the run is about to write again."""
        if hosts.is_lead():
            keep_whole_lines(self.metrics, size)
