"""The three functions that most programs need."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
from ml_collections import ConfigDict

from kgjax.compile_cache import enable_compile_cache
from kgjax.config import load_config, split_options
from kgjax.data import KnowledgeGraph, load_data
from kgjax.errors import KgjaxError
from kgjax.inference import Model
from kgjax.storage.model_folder import read_model

if TYPE_CHECKING:
    from kgjax.experiment import Run

__all__ = ["load_data", "load_model", "train"]

Data: TypeAlias = str | os.PathLike | pd.DataFrame | KnowledgeGraph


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

    settings = load_config(config, overrides)
    if data is None and not settings.data.name:
        raise KgjaxError("Name the data to train on, or a config with a preset.")
    if isinstance(data, KnowledgeGraph) and any(key.startswith("data.") for key in overrides or ()):
        raise KgjaxError("This graph is already split. Give the data.* settings to load_data.")
    folder = Workdir(workdir)
    graph = load_data(settings.data.name if data is None else data, **split_options(settings))
    return train_and_evaluate(settings, graph, folder)


def load_model(path: str | os.PathLike, data: Data | None = None) -> Model:
    """Opens the model of a work folder, or a `model/` folder on its own.

    `data` applies the model to another graph, as `Model.with_data` does.
    """
    enable_compile_cache()
    model = Model(read_model(path))
    return model if data is None else model.with_data(data)
