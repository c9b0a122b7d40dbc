"""Which paths an output may take: none that holds data, a model or a run."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kgjax.data.datasets import is_dataset_name
from kgjax.data.formats.files import user_path
from kgjax.data.formats.folder_roles import has_train_file, holds_its_own_run, reads_entry
from kgjax.data.formats.pair_folders import is_pair_folder
from kgjax.errors import KgjaxError
from kgjax.storage.files import write_json
from kgjax.storage.outputs import is_stream

# In a work folder, since a model holds no paths.
SOURCES = ".sources.json"

_RUN_ENTRIES = {
    *("config.json", SOURCES, "metrics.jsonl", "results.json", "report.html", ".lock"),
    *("model", "checkpoints", "tensorboard", "ranks.npy"),
}
_SWEEP_ENTRIES = {"sweep.json", "trials.journal", "best_config.json", "trials"}
# What a user may keep beside a model's files.
_NOTES = (".tsv", ".csv", ".txt", ".nt", ".gz", ".bz2", ".xz")


def check_output(output: str | os.PathLike, sources: Iterable[str | os.PathLike] = ()) -> None:
    """Refuses a path that cannot be written, or that belongs to a model, a run or the `sources`.

    A source is a path. Where nothing lies there, it is taken for the name of data.
    """
    if is_stream(given := user_path(output)):
        return
    path = given.resolve()
    if not path.parent.is_dir():
        raise KgjaxError(f"There is no folder for the output {output}.")
    for source in sources:
        if _belongs_to(given, user_path(source)):
            raise KgjaxError(
                f"The output {output} would change {source}, which is an input. Choose another."
            )
    if owner := _owner(path):
        raise KgjaxError(f"The output {output} would change {owner}. Choose another.")
    places = [path] if path.is_dir() else [path.parent, path]
    if any(place.exists() and not os.access(place, os.W_OK) for place in places):
        raise KgjaxError(f"There is no permission to write {output}.")


def record_sources(workdir: Path, sources: Iterable[object]) -> None:
    """Notes which files and folders a run has read, for `run_sources`."""
    given = [user_path(path) for path in sources if isinstance(path, str | os.PathLike) and path]
    paths = {os.fspath(path.resolve()) for path in given if path.exists()}
    if paths - (earlier := set(_recorded(workdir))):
        write_json(workdir / SOURCES, sorted(paths | earlier))


def run_sources(folder: str | os.PathLike) -> list[str]:
    """Where the data of a work folder or model folder lies, or else what it is called."""
    path = user_path(folder).resolve()
    recorded = [source for place in (path, *path.parents[:2]) for source in _recorded(place)]
    found = [source for source in recorded if Path(source).exists()]
    records = (_record(path / name) for name in ("model.json", "config.json"))
    names = [record["config"]["data"]["name"] for record in records if "config" in record]
    # The data may have moved, or have been passed in memory.
    return found + [name for name in names if name and name not in (Path(x).name for x in found)]


def _recorded(workdir: Path) -> list[str]:
    paths = _json(workdir / SOURCES) if _record(workdir / "config.json") else None
    return [path for path in paths if isinstance(path, str)] if isinstance(paths, list) else []


def _belongs_to(output: Path, source: Path) -> bool:
    path = output.resolve()
    # A work folder may be called after its data set.
    is_data = _has_layout(source) or (source.is_dir() and not _record(source / "config.json"))
    is_data |= holds_its_own_run(source) and not is_dataset_name(source.resolve().name)
    if is_data and _is_in_data_folder(output, source):
        return True
    # A sheet or an archive's member is named below its file.
    source = next((file for file in source.parents if file.is_file()), source)
    if source.is_file():
        return path.exists() and (path.samefile(source) or source.resolve().parent == path)
    if len(source.parts) != 1:
        return False
    return (path.is_file() and path.name == source.name) or any(
        _is_in_data_folder(output, folder)
        for folder in path.parents
        if folder.name == source.name and _has_layout(folder)
    )


def _has_layout(folder: Path) -> bool:
    return has_train_file(folder) or is_pair_folder(folder)


def _is_in_data_folder(output: Path, folder: Path) -> bool:
    path, folder = output.resolve(), folder.resolve()
    inner = path.relative_to(folder).parts if path.is_relative_to(folder) else ()
    if path == folder or (inner and reads_entry(folder, inner[0])):
        return True
    # The folder may hold links to files that lie elsewhere.
    entries = [entry for entry in folder.glob("*") if reads_entry(folder, entry.name)]
    entries += [file for entry in entries for file in entry.glob("*")]
    return path.is_file() and any(entry.is_file() and entry.samefile(path) for entry in entries)


def _owner(path: Path) -> str | None:
    """The model, run or sweep that has a file there, or would read one."""
    for entry in (path, *path.parents):
        folder, is_note = entry.parent, entry == path and path.suffix.lower() in _NOTES
        if _record(folder / "model.json"):
            return None if is_note else f"the model in {folder}"
        if entry.name in _RUN_ENTRIES and _record(folder / "config.json"):
            return f"the run in {folder}"
        if entry == path and entry.name in _SWEEP_ENTRIES and (folder / "trials.journal").exists():
            return f"the sweep in {folder}"
    return None


def _record(path: Path) -> dict[str, Any]:
    """What kgjax wrote there, or nothing if it did not."""
    record = _json(path)
    return record if isinstance(record, dict) and "kgjax_format" in record else {}


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
