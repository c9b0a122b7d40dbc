"""The work folder: who may write to it, and what a rerun must agree with."""

import contextlib
import copy
import dataclasses
import importlib.metadata
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from kgjax.configs import COMPLETION, Rerun, declaration
from kgjax.errors import KgjaxError
from kgjax.runtime import hosts
from kgjax.runtime.remote import Mirror, is_remote
from kgjax.storage.files import keep_whole_lines, local_path, read_versioned_json, write_json
from kgjax.storage.model_folder import MANIFEST
from kgjax.storage.run_record import RunRecord

# What stands in `checkpoints/` for a stage that is fitted in one pass.
FITTED = "fitted.safetensors"
# The filtered rank of each test query, which tells whether two runs differ.
RANKS = "ranks.npy"
# The folder of a sweep that holds its work folders.
TRIALS = "trials"
# How deep members of members may lie.
_MOST_NESTING = 4
_LIBRARIES = ("kgjax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "numba")


class Workdir:
    """The paths of one run; for a bucket, those of a local mirror. The first host writes."""

    def __init__(self, path: str | os.PathLike):
        self._mirror = Mirror(os.fspath(path)) if is_remote(path) else None
        self.is_mirrored = self._is_stale = self._mirror is not None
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

    def earlier_run(self) -> RunRecord | None:
        """The run that the folder holds, unless that has nothing to show yet."""
        if self._mirror and self._is_stale:
            self._mirror.pull()
            self._is_stale = False
        if (self.path / MANIFEST).exists():
            raise KgjaxError(f"{self} is a saved model. Training needs a work folder.")
        if not self.config.exists():
            return None
        record = read_versioned_json(self.config)
        has_work = self._is_resumable() or self.model.exists() or self.results.exists()
        if has_work and "mended" in record:
            raise KgjaxError(
                f"The run in {self} cannot go on: {record['mended']}. Its model still answers. "
                "Train anew in another work folder."
            )
        return RunRecord.from_json(record) if has_work else None

    @contextlib.contextmanager
    def claim(
        self, run: RunRecord, subfolders: Sequence[str] = (), *, may_refit: bool = False
    ) -> Iterator[None]:
        """Holds the folder for one run, once sure that the run would overwrite nobody's work.

        With `may_refit`, other data starts the run again. The model stays until its successor
        is whole.
        """
        versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
        record = run.to_json() | {"versions": versions}
        with self.locked():
            earlier = self.earlier_run()
            if earlier and may_refit and earlier.fingerprint != run.fingerprint:
                self._check_same_run(dataclasses.replace(earlier, fingerprint=run.fingerprint), run)
                earlier = None
                if hosts.is_lead() and self.checkpoints.exists():
                    shutil.rmtree(self.checkpoints)
            elif earlier:
                self._check_same_run(earlier, run)
            elif not self.config.exists():
                self._check_unused(subfolders)
            self.share()
            if not earlier and hosts.is_lead():
                write_json(self.config, record)
            yield
            if hosts.is_lead():
                write_json(self.config, record)
            self.share()

    def _is_resumable(self) -> bool:
        # A member's or an earlier stage's checkpoints may be all that has been trained so far.
        patterns = ("*/" * depth + "checkpoints/*" for depth in range(_MOST_NESTING + 1))
        saved = (path.name for pattern in patterns for path in self.path.glob(pattern))
        return any(name.isdigit() or name == FITTED for name in saved)

    def _check_same_run(self, earlier: RunRecord, run: RunRecord) -> None:
        # The fingerprint speaks for the data and the pretrained models, wherever they now lie.
        ignored = [Rerun.LOCATES] + [Rerun.MAY_CHANGE] * self._is_resumable()
        if differences := earlier.differences(run, ignored):
            advice = "Restore that to resume it, or choose another work folder."
            if declaration(earlier.settings["method"]).task is COMPLETION:
                advice += f" There, --start_from={self} builds on this run once it has finished."
            raise KgjaxError(f"{self} holds another run: {'; '.join(differences)}. {advice}")

    def _check_unused(self, subfolders: Sequence[str]) -> None:
        paths = [self.results, self.report, self.model, self.path / RANKS]
        for folder in (self, *map(self.subfolder, subfolders)):
            paths += [folder.metrics, folder.checkpoints]
        for path in filter(Path.exists, paths):
            raise KgjaxError(
                f"Training would overwrite {path}, which is not part of a kgjax run. "
                "Choose another work folder."
            )

    def log(self, line: dict[str, Any]) -> int:
        """Appends to metrics.jsonl, and returns the file's new size."""
        if not hosts.is_lead():
            return 0
        with self.metrics.open("ab") as file:
            file.write(json.dumps(line).encode() + b"\n")
            return file.tell()

    def logged_lines(self) -> list[dict[str, Any]]:
        has_lines = hosts.is_lead() and self.metrics.exists()
        return list(map(json.loads, self.metrics.read_text().splitlines())) if has_lines else []

    def rewind_log(self, size: int) -> None:
        """Drops the lines written since a checkpoint, which the run is about to write again."""
        if hosts.is_lead():
            keep_whole_lines(self.metrics, size)
