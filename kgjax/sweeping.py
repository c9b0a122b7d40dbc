"""Many runs from one config, on Optuna: a grid, or a search under a budget."""

import dataclasses
import itertools
import json
import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import optuna
import pandas as pd
from optuna.trial import TrialState

from kgjax import api, plugins
from kgjax.config import ConfigSource, check_names, to_config, with_overrides, with_parts
from kgjax.configs import Settings, declaration, nest
from kgjax.data import Data, KnowledgeGraph
from kgjax.data.formats.tables import Source
from kgjax.errors import KgjaxError, is_full_disk
from kgjax.methods.user_parts import digests_of
from kgjax.runtime.caches import digest
from kgjax.runtime.remote import is_remote, local
from kgjax.storage.files import write_json
from kgjax.storage.run_record import RunRecord
from kgjax.storage.trials import open_study, read_base, trial_runs, write_base
from kgjax.storage.upgrade import FORMAT_VERSION
from kgjax.storage.workdir import TRIALS, Workdir
from kgjax.training.stage import forget_old_programs

logger = logging.getLogger(__name__)

Overrides = dict[str, Any]
Space: TypeAlias = (
    Mapping[str, Sequence] | Sequence[Overrides] | Callable[[optuna.Trial], Overrides]
)

_MOST_RUNS = 10_000
_SEEDS = ("seed", "data.split_seed")
# A search whose first trials all fail has a mistake that more trials will not mend.
_MOST_FIRST_FAILURES = 10


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A row for each trial, best first; and the settings with the best mean over seeds."""

    table: pd.DataFrame
    best: Overrides


def sweep(
    config: ConfigSource | None,
    data: Data | None = None,
    *,
    workdir: str | os.PathLike,
    space: Space | str | os.PathLike,
    overrides: Mapping[str, Any] | None = None,
    entities: Source | None = None,
    minutes: float = 0,
    trials: int = 0,
) -> Sweep:
    """Trains each trial in a folder of `workdir`, or resumes, and compares them on validation data.

    Args:
      config: as for `train`.
      data: as for `train`.
      workdir: holds a work folder for each trial.
      space: lists of values by key, a list of overrides, or a function of an Optuna trial that
        returns overrides; or a Python file that defines one of those as `SPACE`.
      overrides: settings for every trial.
      entities: as for `train`.
      minutes: no trial starts once the finished ones have taken this long.
      trials: no trial starts once this many have finished.

    Examples:
      >>> space = {"seed": [0]}
      >>> sweep("rules", "world", workdir=scratch / "sweep", space=space).table["seed"].tolist()
      [0]
    """
    if is_remote(workdir):
        raise KgjaxError("A sweep needs a local work folder.")
    data, folder = local(data), Path(workdir).expanduser()
    earlier = read_base(folder)
    # Its file may define the parts that the config names.
    space = _read_space(Path(space).expanduser()) if isinstance(space, str | os.PathLike) else space
    run = api.run_for(config, data, overrides, earlier, is_sweep=True)
    if earlier is None and (survivor := next(trial_runs(folder), None)):
        # New trials must be split and validated as those that are left were.
        unnamed = run.settings.keys() - (overrides or {})
        kept = {key: survivor.settings[key] for key in survivor.added_keys if key in unnamed}
        run = RunRecord(run.settings | kept, run.preset, tuple(kept), survivor.fingerprint)
    base, metric = run.settings, run.settings["eval.metric"]
    method = declaration(base["method"])
    grid = None if callable(space) else _grid(space, base)
    if grid is None and not (minutes or trials):
        raise KgjaxError("A search needs a budget of minutes or trials.")
    if base.get("train.final_fit"):
        raise KgjaxError("Sweep without train.final_fit, and then fit the best config.")
    loaded = api.load_for(run, data, entities)
    run = run.on(loaded)
    if isinstance(data, KnowledgeGraph):
        # It may have taken the sweep's split, which every trial must have too.
        data, entities = loaded, None

    def train(trial: optuna.Trial) -> float:
        changes = trial.user_attrs.get("overrides", {})
        if callable(space):
            trial.set_user_attr("overrides", changes := with_parts(method, space(trial)))
        check_names(method, changes)
        trial.set_user_attr("parts", digests_of(with_overrides(base, changes)))
        run_folder = folder / TRIALS / digest([json.dumps(changes, sort_keys=True)])[:10]
        trial.set_user_attr("folder", run_folder.name)
        logger.info("Trial %d: %s", trial.number, changes)
        results = api.train(
            to_config(base), data, overrides=changes, workdir=run_folder, entities=entities
        ).results
        if "valid" not in results:
            raise KgjaxError("A sweep needs validation data to compare its trials on.")
        trial.set_user_attr("test", results.get("test", {}).get(metric))
        return results["valid"][metric]

    with Workdir(folder).locked():
        _check_same_sweep(folder, earlier, run)
        write_base(folder, run)
        study = open_study(folder)
        _check_same_code(folder, study, base)
        _enqueue(study, grid or [])
        budget = minutes or math.inf, trials or _MOST_RUNS
        _run(study, train, base["seed"], *budget, is_search=grid is None)
    found = _summary(study, base, is_search=grid is None)
    check_names(method, found.best)
    best = nest(with_overrides(base, found.best))
    write_json(folder / "best_config.json", {"kgjax_format": FORMAT_VERSION} | best)
    return found


def _read_space(path: Path) -> Space:
    if not path.is_file():
        raise KgjaxError(f"There is no sweep file {path}.")
    if (space := plugins.run_file(path).get("SPACE")) is None:
        raise KgjaxError(f"{path} must define SPACE, such as SPACE = {{'seed': [0, 1, 2]}}.")
    return space


def _grid(space: Any, base: Settings) -> list[Overrides]:
    if isinstance(space, Mapping):
        if any(
            isinstance(values, str) or not hasattr(values, "__len__") for values in space.values()
        ):
            raise KgjaxError("Each key of a grid needs a list of values.")
        if math.prod(map(len, space.values())) > _MOST_RUNS:
            raise KgjaxError(f"A grid may have at most {_MOST_RUNS:,} runs.")
        space = [
            dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())
        ]
    if not isinstance(space, Sequence) or not all(isinstance(changes, dict) for changes in space):
        raise KgjaxError("SPACE must be a dict of lists, a list of dicts, or a function.")
    # Through JSON, NumPy's numbers become those that the journal will give back.
    grid = json.loads(json.dumps(_by_name(space, base), default=lambda number: number.item()))
    for changes in grid:
        with_overrides(base, changes)
    return grid


def _by_name(grid: Sequence[Overrides], base: Settings) -> list[Overrides]:
    """With bare names for a user's parts, which is all that a journal may hold."""
    named, meanings = [], dict[str, str]()
    for changes in grid:
        named.append(found := with_parts(declaration(base["method"]), changes))
        for name in (x for key, x in found.items() if x is not changes[key]):
            if meanings.setdefault(name, code := plugins.code_digest(plugins.find(name))) != code:
                raise KgjaxError(f"The sweep has two parts called {name}. Give each its own name.")
    return named


def _check_same_sweep(folder: Path, earlier: RunRecord | None, run: RunRecord) -> None:
    """Unlike a run's, a sweep's fingerprint has only the facts, so its paths must agree too."""
    if differences := earlier and earlier.differences(run):
        raise KgjaxError(
            f"{folder} holds a sweep of another config or other data: {'; '.join(differences)}. "
            "Restore that to resume it, or choose another work folder."
        )


def _check_same_code(folder: Path, study: optuna.Study, base: Settings) -> None:
    """The table must not put trials of a user's old code beside those of the new."""
    notes = (trial.user_attrs for trial in study.get_trials(states=[TrialState.COMPLETE]))
    # Users may delete either the journal or the trials' folders.
    made = [(base | note["overrides"], note.get("parts", {})) for note in notes]
    for settings, parts in made + [(run.settings, run.parts) for run in trial_runs(folder)]:
        now = digests_of(settings) if parts else {}
        if changed := [name for name, code in parts.items() if now.get(name) != code]:
            raise KgjaxError(
                f"{folder} holds trials of other code: {', '.join(changed)} has changed, or is not "
                "loaded. Restore it to resume the sweep, or choose another work folder."
            )


def _enqueue(study: optuna.Study, grid: list[Overrides]) -> None:
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        # Its process was killed. It gets one more try, in case it was not the cause.
        study.tell(
            trial.number,
            state=TrialState.FAIL if trial.user_attrs.get("was_killed") else TrialState.PRUNED,
        )
        if not trial.user_attrs.get("was_killed"):
            study.enqueue_trial(trial.params, trial.user_attrs | {"was_killed": True})
    tried = [trial.user_attrs.get("overrides") for trial in study.trials]
    for changes in grid:
        if changes not in tried:
            study.enqueue_trial({}, {"overrides": changes})
            tried.append(changes)


def _run(
    study: optuna.Study, train: Callable, seed: int, minutes: float, trials: int, *, is_search: bool
) -> None:
    while is_search or study.get_trials(states=[TrialState.WAITING]):
        done = _finished(study)
        seconds = sum(
            ended.duration.total_seconds()
            for ended in done
            if ended.duration and "folder" in ended.user_attrs
        )
        is_hopeless = (
            is_search
            and len(done) >= _MOST_FIRST_FAILURES
            and all(ended.value is None for ended in done)
        )
        if len(done) >= trials or seconds >= 60 * minutes or is_hopeless:
            return
        # A resumed sampler must not draw its first suggestions again.
        study.sampler = optuna.samplers.TPESampler(seed=(seed + len(done)) % 2**32)
        forget_old_programs()
        trial = study.ask()
        try:
            study.tell(trial, train(trial))
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            if is_full_disk(error) or isinstance(error, KeyboardInterrupt | SystemExit):
                # The trial is not to blame for a full disk or a signal, so it stays to be resumed.
                study.tell(trial, state=TrialState.PRUNED)
                study.enqueue_trial(trial.params, trial.user_attrs)
                raise
            logger.warning("Trial %d failed: %s", trial.number, error)
            trial.set_user_attr("error", " ".join(str(error).split()) or type(error).__name__)
            study.tell(trial, state=TrialState.FAIL)


def _finished(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    return study.get_trials(states=[TrialState.COMPLETE, TrialState.FAIL])


def _summary(study: optuna.Study, base: Settings, *, is_search: bool) -> Sweep:
    metric = base["eval.metric"]
    done = sorted(
        _finished(study), key=lambda trial: math.inf if trial.value is None else -trial.value
    )
    by_settings: dict[str, list[float | None]] = {}
    for trial in done:
        if "overrides" in trial.user_attrs:
            changes = {
                key: value
                for key, value in trial.user_attrs["overrides"].items()
                if key not in _SEEDS
            }
            by_settings.setdefault(json.dumps(changes, sort_keys=True), []).append(trial.value)
    if all(trial.value is None for trial in done):
        reason = done[0].user_attrs.get("error", "It was killed.") if done else ""
        raise KgjaxError(f"No trial succeeded. {reason}")
    short_names = declaration(base["method"]).short_names
    varied = {
        key: base.get(short_names.get(key, key), "")
        for trial in done
        for key in trial.user_attrs.get("overrides", ())
    }
    rows = [
        {
            "trial": trial.number,
            **varied | trial.user_attrs.get("overrides", {}),
            f"valid_{metric}": trial.value,
        }
        # A search's other test figures would only tempt a choice among them.
        | {
            f"test_{metric}": trial.user_attrs.get("test")
            if trial is done[0] or not is_search
            else None
        }
        | {"folder": trial.user_attrs.get("folder", "")}
        | {"error": trial.user_attrs.get("error", "killed twice" * (trial.value is None))}
        for trial in done
    ]
    best = max(by_settings, key=lambda changes: _merit(by_settings[changes]))
    return Sweep(pd.DataFrame(rows), json.loads(best))


def _merit(by_seed: list[float | None]) -> tuple[float, float]:
    """A setting that fails on some seeds must not win by its survivors."""
    values = [value for value in by_seed if value is not None]
    return len(values) / len(by_seed), sum(values) / max(len(values), 1)
