"""A sweep's folder: which sweep it holds, and the journal of its trials."""

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from kgjax.storage.files import keep_whole_lines, read_versioned_json, upgraded, write_json
from kgjax.storage.run_record import RunRecord
from kgjax.storage.workdir import TRIALS, Workdir

BASE, JOURNAL = "sweep.json", "trials.journal"
# The folder's lock excludes other writers. Optuna's outlasts a kill, and is a symbolic link, which
# Google Drive cannot hold.
_NO_LOCK: Any = SimpleNamespace(acquire=lambda: True, release=lambda: None)


def open_study(folder: Path) -> optuna.Study:
    """Call it while holding the folder's lock."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    keep_whole_lines(folder / JOURNAL)
    storage = JournalStorage(JournalFileBackend(str(folder / JOURNAL), _NO_LOCK))
    return optuna.create_study(
        storage=storage, study_name="sweep", direction="maximize", load_if_exists=True
    )


def read_base(folder: Path) -> RunRecord | None:
    """The run that each trial varies. It is not kept in the journal, which users may delete."""
    if (folder / BASE).exists():
        return RunRecord.from_json(read_versioned_json(folder / BASE))
    if not (folder / JOURNAL).exists():
        return None
    with Workdir(folder).locked():
        stored = open_study(folder).user_attrs
    return RunRecord.from_json(upgraded(stored, JOURNAL)) if stored else None


def write_base(folder: Path, base: RunRecord) -> None:
    write_json(folder / BASE, base.to_json())


def trial_runs(folder: Path) -> Iterator[RunRecord]:
    """Those that have something to show."""
    runs = (Workdir(path).earlier_run() for path in sorted(folder.glob(f"{TRIALS}/*/")))
    return filter(None, runs)
