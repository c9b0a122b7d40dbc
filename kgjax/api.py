"""Training a model, and opening one."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from kgjax.config import DEFAULT_CONFIG, DEFAULT_PAIR_CONFIG, ConfigSource, split_options, to_config
from kgjax.configs import ALIGNMENT, declaration, flatten
from kgjax.data import Data, GraphPair, KnowledgeGraph, load_data
from kgjax.data.formats.tables import Source
from kgjax.data.loading import names_a_pair
from kgjax.data.splits.redraw import with_split_of_run
from kgjax.errors import KgjaxError
from kgjax.inference import Aligner, Model, open_model
from kgjax.reruns import requested_run, started_run
from kgjax.runtime import hosts
from kgjax.runtime.caches import enable_compile_cache, ensure_scratch
from kgjax.runtime.hardware import Hardware
from kgjax.runtime.remote import local
from kgjax.storage.model_folder import read_model
from kgjax.storage.protection import record_sources
from kgjax.storage.run_record import RunRecord

__all__ = ["load_data", "load_model", "train"]


def train(
    config: ConfigSource | None = None,
    data: Data | None = None,
    *,
    workdir: str | os.PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    entities: Source | None = None,
    start_from: str | os.PathLike | None = None,
    dry_run: str | None = None,
) -> Any:
    """Trains a model, or resumes the one in `workdir`, and measures it. It returns a `Run`.

    A rerun takes from `workdir` every setting that it does not name, except paths and how far
    to go.

    Args:
      config: `NAME[:PRESET]`, a Python file with `get_config`, or a ConfigDict.
      data: anything that `load_data` takes. A preset names its own.
      workdir: the folder for checkpoints, results and the model.
      overrides: values for config keys, such as `{"train.epochs": 20}`.
      entities: a file or DataFrame of the entities' names, types and descriptions.
      start_from: an earlier run's work folder or model. This run takes its weights, its split
        and every setting that is not named, and trains briefly on data that has changed.
      dry_run: `t4`, `l4`, `a100` or `h100`. It then trains and writes nothing, and returns a
        DataFrame of what each program would need on that card.

    Examples:
      >>> run = train("rules", "world", workdir=scratch / "rules")
      >>> run.results["test"]["mrr"] > run.results["baseline_test"]["mrr"]
      True
    """
    from kgjax.storage.earlier_model import read_earlier
    from kgjax.storage.workdir import Workdir

    if dry_run:
        from kgjax import dry_running
        from kgjax.runtime.cards import absent_card

        card, data = absent_card(dry_run), local(data)
        origin = RunRecord(flatten(read_model(start_from).config)) if start_from else None
        held = Workdir(workdir).earlier_run() if workdir else None
        run = run_for(config, data, overrides, held, origin=origin)
        return dry_running.dry_run(run.settings, load_for(run, data, entities), card)
    if workdir is None:
        raise KgjaxError("Training needs a --workdir, for its checkpoints and its model.")
    data, folder = local(data), Workdir(workdir)
    earlier = read_earlier(start_from, folder) if start_from else None
    # matplotlib cannot be imported without a folder to write in.
    ensure_scratch(folder.path)
    # Only training needs Orbax, which is slow to import.
    from kgjax.experiment import train_and_evaluate
    from kgjax.methods.starting import Start

    origin = earlier.record if earlier else None
    run = run_for(config, data, overrides, folder.earlier_run(), origin=origin)
    run = dataclasses.replace(run, started_from=earlier.fingerprint() if earlier else "")
    named = declaration(run.settings["method"]).in_full(overrides or {})
    start = Start(earlier, named) if earlier else None
    loaded = load_for(run, data, entities)
    finished = train_and_evaluate(run, loaded, folder, Hardware.detect(), start)
    if hosts.is_lead() and not folder.is_mirrored:
        record_sources(folder.path, [run.settings["data.name"] if data is None else data, entities])
    return finished


def run_for(
    config: ConfigSource | None,
    data: Data | None,
    overrides: Mapping[str, Any] | None,
    earlier: RunRecord | None,
    *,
    is_sweep: bool = False,
    origin: RunRecord | None = None,
) -> RunRecord:
    """The settings that `train` would use, in a work folder that holds `earlier`.

    `origin` is the run of the model that `start_from` names.
    """
    config = None if config == "" else config
    is_pair = config is None and data is not None and names_a_pair(data)
    default = DEFAULT_PAIR_CONFIG if is_pair else DEFAULT_CONFIG
    if origin and not earlier:
        run = started_run(config, overrides or {}, origin)
    else:
        run = requested_run(config, overrides or {}, earlier, default, is_sweep=is_sweep)
    if data is None and not run.settings["data.name"]:
        raise KgjaxError("Name the data to train on, or a config with a preset.")
    is_loaded = isinstance(data, KnowledgeGraph | GraphPair)
    if is_loaded and any(key.startswith("data.") for key in overrides or ()):
        raise KgjaxError("This data is already split. Give the data.* settings to load_data.")
    return run


def load_for(
    run: RunRecord, data: Data | None, entities: Source | None = None
) -> KnowledgeGraph | GraphPair:
    """The data that `train` would use."""
    config = to_config(run.settings)
    source = config.data.name if data is None else data
    loaded = load_data(source, entities=entities, **split_options(config))
    aligns = declaration(config.method).task is ALIGNMENT
    if isinstance(loaded, GraphPair) and not aligns:
        raise KgjaxError(f"{config.method} completes one graph. A pair needs matcher or ermf.")
    if isinstance(loaded, KnowledgeGraph) and aligns:
        raise KgjaxError(f"{config.method} aligns a pair: a folder of left/, right/ and links.")
    is_rerun_in_memory = run.fingerprint and isinstance(source, KnowledgeGraph)
    if is_rerun_in_memory and isinstance(loaded, KnowledgeGraph):
        return with_split_of_run(loaded, split_options(config), run.fingerprint)
    return loaded


def load_model(path: str | os.PathLike, data: Data | None = None) -> Any:
    """Opens the model of a work folder, or a `model/` folder on its own.

    That is a `Model` for one graph and an `Aligner` for a pair. `data` applies a `Model` to another
    graph, as its `with_data` does.

    Args:
      path: a folder, which may be a `gs://` address.
      data: anything that `load_data` takes.

    Examples:
      >>> load_model(trained_folder).config.method
      'blend'
    """
    if data is not None:
        return load_predictor(path, data)
    enable_compile_cache()
    return open_model(read_model(path), Hardware.detect())


def load_predictor(path: str | os.PathLike, data: Data | None = None) -> Model:
    if not isinstance(model := load_model(path), Model):
        raise KgjaxError(f"{path} aligns two graphs. Use align, or explain with left and right.")
    return model if data is None else model.with_data(data)


def load_aligner(path: str | os.PathLike) -> Aligner:
    if not isinstance(model := load_model(path), Aligner):
        raise KgjaxError(f"{path} completes one graph. Aligning needs a model of a pair.")
    return model
