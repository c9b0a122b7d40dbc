"""Puts finished runs side by side: means over seeds, and differences with their intervals."""

import dataclasses
import json
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kgjax import api
from kgjax.config import query_cap
from kgjax.configs import Settings, settings_of
from kgjax.errors import KgjaxError
from kgjax.evaluation.comparing import by_side, paired_difference
from kgjax.inference import Model
from kgjax.reports.markup import as_latex, as_markdown
from kgjax.reproduction.tables import Outcome, Row, Table, filled, values_of
from kgjax.storage.files import local_path, read_versioned_json
from kgjax.storage.run_record import RunRecord
from kgjax.storage.workdir import RANKS, TRIALS

logger = logging.getLogger(__name__)

_MEASURES = {"MRR": "test.mrr", "Hits@1": "test.hits@1", "Hits@10": "test.hits@10"}
_WITHOUT_EFFECT = ("seed", "data.name", "train.checkpoint_every")


class _Run(NamedTuple):
    folder: Path
    record: RunRecord
    outcome: Outcome


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A row for each setting, in the order in which the runs were given. A notebook shows it.

    Attributes:
      table: numbers: `setting`, `seeds`, each metric with its `_sd`, and the `difference` in MRR
        from the first row, with its 95% interval from `low` to `high`.
      cells: the same as papers write it.
      protocol: what all the runs were measured by.
    """

    table: pd.DataFrame
    cells: pd.DataFrame
    protocol: dict[str, Any]

    def markdown(self) -> str:
        return as_markdown(self.cells)

    def latex(self) -> str:
        return as_latex(self.cells)

    def __str__(self) -> str:
        return self.cells.to_string(index=False)

    def _repr_markdown_(self) -> str:
        return self.markdown()


def compare(workdirs: Iterable[Any]) -> Comparison:
    """Compares runs on their test data. Those that differ only in `seed` are pooled.

    Args:
      workdirs: work folders, or what `train` returned. A sweep's folder stands for its trials.

    Examples:
      >>> compare([trained_folder]).table["setting"].tolist()
      ['blend']
    """
    given = [workdirs] if isinstance(workdirs, str | os.PathLike) else workdirs
    folders = dict.fromkeys(path for each in given for path in _folders(each))
    if not (runs := list(map(_read, folders))):
        raise KgjaxError("Give at least one work folder to compare.")
    protocol = _shared_protocol(runs)
    groups = _by_setting(runs)
    first, *others = groups
    rows = [Row(first, first, 0), *(Row(label, label, 0, against=first) for label in others)]
    cells = filled(Table("", _MEASURES, rows), groups.__getitem__)
    cells = cells.drop(columns="against", errors="ignore").rename(columns={"row": "setting"})
    numbers = [_numbers(label, outcomes, groups[first]) for label, outcomes in groups.items()]
    return Comparison(pd.DataFrame(numbers), cells, protocol)


def _folders(run: Any) -> Iterator[Path]:
    folder = local_path(getattr(run, "workdir", run)).resolve()
    trials = sorted(folder.glob(f"{TRIALS}/*/results.json"), key=lambda x: x.stat().st_mtime_ns)
    yield from [path.parent for path in trials] or [folder]


def _read(folder: Path) -> _Run:
    notes = folder / "config.json"
    record = RunRecord.from_json(read_versioned_json(notes)) if notes.exists() else None
    if record and (folder / RANKS).exists() and (stored := folder / "results.json").exists():
        results = json.loads(stored.read_bytes())
        if "data" in _protocol(results):
            return _Run(folder, record, Outcome(results, np.load(folder / RANKS)))
    model = api.load_model(folder / "held_out" if (folder / "held_out").exists() else folder)
    if "test" not in model.splits:
        raise KgjaxError(f"The run in {folder} has no test data to be compared on.")
    logger.info("%s holds no ranks, so its test is ranked again.", folder)
    cap = model.config.eval.max_queries
    cap = query_cap(model.config, model.graph.num_entities) if isinstance(model, Model) else cap
    results = model.evaluate("test", max_queries=cap, with_ranks=True)
    record = record or RunRecord(settings_of(model.config))
    return _Run(folder, record, Outcome(results, by_side(results["ranks"]["test"])))


def _protocol(results: dict[str, Any]) -> dict[str, Any]:
    stored = results["protocol"] | results["protocol"].get("test", {})
    found = {name: stored[name] for name in ("data", "filter", "ties", "unseen") if name in stored}
    return found | {"queries": results["test"]["queries"]}


def _shared_protocol(runs: list[_Run]) -> dict[str, Any]:
    first, *others = (_protocol(run.outcome.results) for run in runs)
    for run, other in zip(runs[1:], others, strict=True):
        for name in (name for name in first if first[name] != other.get(name)):
            cause = f"{name} is {first[name]} in one and {other.get(name)} in the other"
            cause = "their data or its split is different" if name == "data" else cause
            raise KgjaxError(f"{runs[0].folder} and {run.folder} cannot be compared: {cause}.")
    return first


def _by_setting(runs: list[_Run]) -> dict[str, list[Outcome]]:
    """A label is the method, and the keys in which its runs here differ."""
    settings, groups = [_setting(run.record) for run in runs], dict[str, dict[int, _Run]]()
    for run, own in zip(runs, settings, strict=True):
        alike = [other for other in settings if other["method"] == own["method"]]
        varied = [
            key for key in own if any(other.get(key, own[key]) != own[key] for other in alike)
        ]
        label = " ".join([own["method"], *(f"{key}={own[key]}" for key in varied)])
        seeds = groups.setdefault(label, {})
        if (twin := seeds.setdefault(run.record.settings["seed"], run)) is not run:
            raise KgjaxError(
                f"{twin.folder} and {run.folder} have the same settings and seed, so they would "
                "count as more evidence than they are. Leave one out."
            )
    return {label: [run.outcome for run in seeds.values()] for label, seeds in groups.items()}


def _setting(record: RunRecord) -> Settings:
    """All that tells two runs on the same data apart, but the seed."""
    found = {key: x for key, x in record.settings.items() if key not in _WITHOUT_EFFECT}
    parts = {found["method"]: "kgjax"} | dict(record.parts)
    found |= {f"code of {name}": digest[:6] for name, digest in parts.items()}
    return found | {"start_from": record.started_from[:6] or "none"}


def _numbers(label: str, outcomes: list[Outcome], first: list[Outcome]) -> dict[str, Any]:
    row: dict[str, Any] = {"setting": label, "seeds": len(outcomes)}
    for key in _MEASURES.values():
        values, name = pd.Series(values_of([x.results for x in outcomes], key)), key.split(".")[1]
        row |= {name: values.mean(), f"{name}_sd": values.std()}
    ours, theirs = (np.array([run.ranks for run in each]) for each in (outcomes, first))
    gap = [np.nan] * 3 if outcomes is first else paired_difference(ours, theirs, "mrr")
    return row | dict(zip(("difference", "low", "high"), gap, strict=True))
