"""Training a model, and opening one."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from kgjax.config import DEFAULT_PAIR_CONFIG, is_for_pairs, load_config, split_options
from kgjax.data import Data, GraphPair, KnowledgeGraph, load_data
from kgjax.data.loading import names_a_pair
from kgjax.errors import KgjaxError
from kgjax.inference import Aligner, Model, open_model
from kgjax.runtime.caches import enable_compile_cache
from kgjax.runtime.remote import local
from kgjax.storage.model_folder import read_model

if TYPE_CHECKING:
    from kgjax.experiment import Run

__all__ = ["load_data", "load_model", "train"]


def train(
    config: str | os.PathLike | ConfigDict | None = None,
    data: Data | None = None,
    *,
    workdir: str | os.PathLike,
    overrides: Mapping[str, Any] | None = None,
) -> "Run":
    """Trains a model, or resumes the one in `workdir`, and measures it.

    Args:
      config: `NAME[:PRESET]`, a Python file with `get_config`, or a ConfigDict.
      data: anything that `load_data` takes. A preset names its own.
      workdir: the folder for checkpoints, results and the model.
      overrides: values for config keys, such as `{"train.epochs": 20}`.
    """
    # Only training needs Orbax, which is slow to import.
    from kgjax.experiment import train_and_evaluate
    from kgjax.storage.workdir import Workdir

    data = local(data)
    settings, folder = config_for(config, data, overrides), Workdir(workdir)
    return train_and_evaluate(settings, load_for(settings, data), folder)


def config_for(
    config: str | os.PathLike | ConfigDict | None,
    data: Data | None,
    overrides: Mapping[str, Any] | None,
) -> ConfigDict:
    """The config that `train` would use."""
    if config is None and data is not None and names_a_pair(data):
        config = DEFAULT_PAIR_CONFIG
    settings = load_config(config, overrides)
    if data is None and not settings.data.name:
        raise KgjaxError("Name the data to train on, or a config with a preset.")
    is_loaded = isinstance(data, KnowledgeGraph | GraphPair)
    if is_loaded and any(key.startswith("data.") for key in overrides or ()):
        raise KgjaxError("This data is already split. Give the data.* settings to load_data.")
    return settings


def load_for(settings: ConfigDict, data: Data | None) -> KnowledgeGraph | GraphPair:
    """The data that `train` would use."""
    loaded = load_data(settings.data.name if data is None else data, **split_options(settings))
    if isinstance(loaded, GraphPair) and not is_for_pairs(settings):
        raise KgjaxError(f"{settings.method} completes one graph. A pair needs matcher or ermf.")
    if isinstance(loaded, KnowledgeGraph) and is_for_pairs(settings):
        raise KgjaxError(f"{settings.method} aligns a pair: a folder of left/, right/ and links.")
    return loaded


def load_model(path: str | os.PathLike, data: Data | None = None) -> Any:
    """Opens the model of a work folder, or a `model/` folder on its own.

    That is a `Model` for one graph and an `Aligner` for a pair. `data` applies a `Model` to another
    graph, as its `with_data` does.
    """
    if data is not None:
        return load_predictor(path, data)
    enable_compile_cache()
    return open_model(read_model(path))


def load_predictor(path: str | os.PathLike, data: Data | None = None) -> Model:
    if not isinstance(model := load_model(path), Model):
        raise KgjaxError(f"{path} aligns two graphs. Use align, or explain with left and right.")
    return model if data is None else model.with_data(data)


def load_aligner(path: str | os.PathLike) -> Aligner:
    if not isinstance(model := load_model(path), Aligner):
        raise KgjaxError(f"{path} completes one graph. Aligning needs a model of a pair.")
    return model
