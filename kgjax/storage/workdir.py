"""The work folder: who may write to it, and what a rerun must agree with."""

import contextlib
import importlib.metadata
import json
import os
from collections.abc import Iterator
from typing import Any

import filelock
from flax.traverse_util import flatten_dict

from kgjax.errors import KgjaxError
from kgjax.storage.files import (
    FORMAT_VERSION,
    PATH_KEYS,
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
    """The paths of one run."""

    def __init__(self, path: str | os.PathLike):
        self.path = local_path(path)
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.results = self.path / "results.json"
        self.checkpoints = self.path / "checkpoints"
        self.model = self.path / "model"

    @contextlib.contextmanager
    def claim(self, config: dict[str, Any], fingerprint: str) -> Iterator[None]:
        """Holds the folder for one run, once sure that the run would overwrite nobody's work."""
        record = {
            "kgjax_format": FORMAT_VERSION,
            "config": config,
            "data_fingerprint": fingerprint,
            "versions": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        }
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise KgjaxError(f"Another run is training in {self.path}.") from None
        try:
            if not self._holds_same_run(record):
                write_json(self.config, record)
            yield
            write_json(self.config, record)
        finally:
            lock.release()

    def _holds_same_run(self, record: dict[str, Any]) -> bool:
        if (self.path / MANIFEST).exists():
            raise KgjaxError(f"{self.path} is a saved model. Training needs a work folder.")
        if not self.config.exists():
            for path in (self.metrics, self.results, self.checkpoints, self.model):
                if path.exists():
                    raise KgjaxError(
                        f"Training would overwrite {path}, which is not part of a kgjax run. "
                        "Choose another work folder."
                    )
            return False
        earlier = read_versioned_json(self.config)
        resumable = any(path.name.isdigit() for path in self.checkpoints.glob("*"))
        if not resumable and not self.model.exists() and not self.results.exists():
            return False
        # The fingerprint speaks for the data and the pretrained models, wherever they now lie.
        ignored = ("data.name", *PATH_KEYS, *(_ADJUSTABLE if resumable else ()))
        old, new = (flatten_dict(run["config"], sep=".") for run in (earlier, record))
        differences = [
            f"{key} was {old.get(key)!r} and is now {new.get(key)!r}"
            for key in sorted(old | new)
            if json.dumps(old.get(key)) != json.dumps(new.get(key)) and key not in ignored
        ]
        if earlier["data_fingerprint"] != record["data_fingerprint"]:
            differences.append("the data, its split or a pretrained model is different")
        if differences:
            raise KgjaxError(
                f"{self.path} holds another run: {'; '.join(differences)}. "
                "Restore that to resume it, or choose another work folder."
            )
        return True

    def log(self, line: dict[str, Any]) -> int:
        """Appends to metrics.jsonl, and returns the file's new size."""
        with self.metrics.open("ab") as file:
            file.write(json.dumps(line).encode() + b"\n")
            return file.tell()

    def rewind_log(self, size: int) -> None:
        """Drops the lines written since a checkpoint, which the run is about to write again."""
        with self.metrics.open("ab") as file:
            file.truncate(min(size, file.tell()))
