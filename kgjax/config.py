"""Finds a config by name or file, applies overrides, and checks the values."""

import copy
import difflib
import importlib
import inspect
import json
import math
import numbers
import os
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from kgjax.configs import config_names
from kgjax.errors import KgjaxError
from kgjax.storage.files import PATH_KEYS
from kgjax.training.stage import Schedule

T = TypeVar("T")

DEFAULT_CONFIG, DEFAULT_PAIR_CONFIG = "complex", "matcher"

# Every other number may also be zero. None may be negative.
_POSITIVE = (
    "model.dim",
    "model.init_scale",
    "model.num_layers",
    "loss.temperature",
    "negatives.count",
    "train.epochs",
    "train.batch_size",
    "train.learning_rate",
    "train.decay",
    "teacher.epochs",
    "teacher.batch_size",
    "teacher.learning_rate",
    "teacher.decay",
    "teacher.negatives",
    "teacher.temperature",
    "contrast.batch_size",
    "contrast.learning_rate",
    "contrast.decay",
    "student.hidden",
    "text.adapter",
    "loss.tau",
    "negatives.pool",
    "negatives.refresh",
    "train.seed_batch",
    "train.graph_steps",
    "model.candidates",
    "loss.distill_temperature",
)
_AT_MOST = {
    "seed": 2**32 - 1,
    "train.decay": 1,
    "model.dim": 2**16,
    "model.num_layers": 64,
    "negatives.count": 2**20,
    "negatives.uniform": 2**16,
    "negatives.nearby": 2**10,
    "student.hidden": 2**16,
    "text.adapter": 2**16,
    "text.dropout": 0.99,
    "model.accept": 1,
    "model.candidates": 1000,
    "negatives.pool": 1000,
    "negatives.threshold": 0.999,
}
_CHOICES: dict[str, tuple] = {
    "model.norm": (1, 2),
    "text.pooling": ("mean", "cls"),
    "eval.metric": ("mrr", "hits@1", "hits@3", "hits@10", "accuracy"),
}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def load_config(
    source: str | os.PathLike | ConfigDict | None = None, overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """A checked copy of a config: `NAME[:PRESET]`, `FILE.py[:PRESET]`, JSON or a ConfigDict.

    >>> load_config("transe_mtp:wn18", {"train.epochs": 5}).train.epochs
    5
    """
    if isinstance(source, ConfigDict):
        config = copy.deepcopy(source)
    else:
        config = _read(os.fspath(source or DEFAULT_CONFIG))
    if not isinstance(config, ConfigDict) or "method" not in config:
        raise KgjaxError(
            "A config must be a ConfigDict with every key. Start from kgjax.load_config."
        )
    current = flatten_dict(config.to_dict(), sep=".")
    for key, value in (overrides or {}).items():
        if key == "method":
            raise KgjaxError(
                f"Each method has keys of its own, so choose it with --config={value}."
            )
        if key not in current:
            closest = ", ".join(difflib.get_close_matches(key, current) or current)
            raise KgjaxError(f"The config has no key {key!r}. Did you mean one of: {closest}?")
        config.update_from_flattened_dict({key: _convert(key, value, type(current[key]))})
    for key, value in flatten_dict(config.to_dict(), sep=".").items():
        _check(key, value)
    return config.lock()


def choose(key: str, value: Any, options: Mapping[Any, T]) -> T:
    """The option that a setting names."""
    if value not in options:
        raise KgjaxError(f"{key} is {value!r}. Choose from {', '.join(map(str, options))}.")
    return options[value]


def schedule_of(config: ConfigDict) -> Schedule:
    return Schedule(
        epochs=config.train.epochs,
        max_steps=config.train.max_steps,
        validate_every=config.eval.every,
        metric=config.eval.metric,
        patience=config.train.patience,
        checkpoint_every=config.train.checkpoint_every,
    )


def split_options(config: ConfigDict) -> dict[str, Any]:
    """The keywords of `load_data`."""
    return {key: value for key, value in config.data.items() if key != "name"}


def is_for_pairs(config: ConfigDict) -> bool:
    return "seed_fraction" in config.data


def without_paths(config: ConfigDict, data_name: str) -> dict[str, Any]:
    """The settings to save. Where files lay is nobody's business once a model is shared."""
    settings = flatten_dict(config.to_dict(), sep=".") | {"data.name": data_name}
    for key in PATH_KEYS:
        if settings.get(key) and (folder := Path(settings[key]).expanduser()).is_dir():
            settings[key] = folder.resolve().name
    return unflatten_dict(settings, sep=".")


def _read(source: str) -> ConfigDict:
    if source.endswith(".json"):
        return _read_json(Path(source).expanduser())
    stem, is_file, rest = source.rpartition(".py")
    if not is_file:
        name, _, preset = source.partition(":")
        choose("The config", name, dict.fromkeys(config_names()))
        return importlib.import_module(f"kgjax.configs.{name}").get_config(preset)
    path, preset = Path(stem + is_file).expanduser(), rest.removeprefix(":")
    if not path.is_file():
        raise KgjaxError(f"There is no config file {path}.")
    get_config = runpy.run_path(str(path)).get("get_config")
    if get_config is None:
        raise KgjaxError(f"{path} defines no get_config().")
    if preset and not inspect.signature(get_config).parameters:
        raise KgjaxError(f"The get_config() in {path} takes no preset.")
    return get_config(preset) if preset else get_config()


def _read_json(path: Path) -> ConfigDict:
    """A sweep's best_config.json, or a run's config.json."""
    try:
        record = json.loads(path.read_bytes())
        values = flatten_dict(record.get("config", record), sep=".")
        method = values.pop("method")
    except (OSError, ValueError, KeyError, AttributeError):
        raise KgjaxError(f"{path} is missing, or is not a config that kgjax wrote.") from None
    return load_config(method, values)


def _convert(key: str, value: Any, kind: type) -> Any:
    """A value, or its spelling on a command line, as the type that the key has."""
    try:
        if kind is bool:
            return _TRUTHS[str(value).lower()]
        if kind is int:
            return int(str(value))
        return kind(value)
    except (KeyError, TypeError, ValueError):
        wanted = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        raise KgjaxError(f"{key} must be {wanted}, not {value!r}.") from None


def _check(key: str, value: Any) -> None:
    if key in _CHOICES:
        choose(key, value, dict.fromkeys(_CHOICES[key]))
    if not isinstance(value, numbers.Real):
        return
    number = float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and key in _POSITIVE):
        raise KgjaxError(f"{key} must be {'above' if key in _POSITIVE else 'at least'} 0: {value}.")
    if number > _AT_MOST.get(key, math.inf):
        raise KgjaxError(f"{key} must be at most {_AT_MOST[key]:,}: {value}.")
