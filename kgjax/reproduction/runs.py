"""The work folders of a paper's rows, and the work that they share."""

import dataclasses
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kgjax.config import read_settings, with_overrides
from kgjax.configs import Settings, akd_kgc
from kgjax.configs._declaration import is_among
from kgjax.reproduction.tables import Outcome
from kgjax.storage.files import read_versioned_json, write_json
from kgjax.storage.outputs import scratch_folder
from kgjax.storage.run_record import RunRecord
from kgjax.storage.workdir import RANKS

# For a method: a folder of its runs, and the keys that have no effect on what trains there.
_REUSABLE = {
    "akd_kgc": ("contrast", ("student", "loss", "teacher.path")),
    "ermf": (".", ("eval.csls",)),
}


class Job(NamedTuple):
    """A row's run with one seed, under a folder that holds other such runs."""

    run: str
    seed: int
    parent: Path

    @property
    def config(self) -> str:
        return self.run.partition(",")[0]

    @property
    def overrides(self) -> Settings:
        given: Settings = dict(text.split("=") for text in self.run.split(",")[1:])
        taught = {"teacher.path": str(self.teacher.folder)} if self.teacher else {}
        return given | {"seed": self.seed} | taught

    @property
    def settings(self) -> Settings:
        return with_overrides(read_settings(self.config), self.overrides)

    @property
    def folder(self) -> Path:
        name = self.run.replace(":", "-").replace("/", "-")
        return self.parent / (name + (f",seed={self.seed}" if self.seed else ""))

    @property
    def teacher(self) -> "Job | None":
        method, _, preset = self.config.partition(":")
        is_taught = method == "akd_kgc" and preset in akd_kgc.TEACHERS
        return self._replace(run=f"nbfnet:{akd_kgc.TEACHERS[preset]}") if is_taught else None

    @property
    def is_done(self) -> bool:
        return (self.folder / "results.json").exists()

    def outcome(self) -> Outcome:
        results, ranks = (self.folder / "results.json").read_bytes(), self.folder / RANKS
        return Outcome(json.loads(results), np.load(ranks) if ranks.exists() else None)

    def reuse_earlier_work(self) -> None:
        """Starts its folder with the checkpoints of a finished run that trained the very same."""
        settings = self.settings
        if self.folder.exists() or settings["method"] not in _REUSABLE:
            return
        part, unaffected = _REUSABLE[settings["method"]]
        settings = RunRecord(settings).without_paths(settings["data.name"]).settings
        for folder, record in _finished_runs(self.parent):
            changed = {key: x for key, x in settings.items() if record.settings.get(key) != x}
            if all(is_among(key, unaffected) for key in changed) and (folder / part).exists():
                record = dataclasses.replace(record, settings=settings, preset=None)
                with scratch_folder(self.parent) as scratch:
                    shutil.copytree(
                        folder / part / "checkpoints", scratch / "run" / part / "checkpoints"
                    )
                    shutil.copy(folder / part / "metrics.jsonl", scratch / "run" / part)
                    write_json(scratch / "run/config.json", record.to_json())
                    (scratch / "run").rename(self.folder)
                return


def _finished_runs(parent: Path) -> Iterator[tuple[Path, RunRecord]]:
    for results in sorted(parent.glob("*/results.json")):
        folder = results.parent
        yield folder, RunRecord.from_json(read_versioned_json(folder / "config.json"))
