"""Finds a config by name or file, applies overrides, and checks the values."""

import difflib
import importlib
import inspect
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from kgjax import plugins
from kgjax.configs import Method, Settings, config_names, declaration, has_config, settings_of
from kgjax.errors import KgjaxError
from kgjax.storage.files import upgraded
from kgjax.training.stage import Schedule

ConfigSource: TypeAlias = str | os.PathLike | ConfigDict | Method | type

DEFAULT_CONFIG, DEFAULT_PAIR_CONFIG = "blend", "matcher"


def load_config(
    source: ConfigSource | None = None, overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """A checked copy of a config: `NAME[:PRESET]`, `FILE.py[:PRESET]`, JSON or a ConfigDict.

    A user's model or `Method` is a config too, as is `FILE.py:NAME` for one that a file defines.

    Args:
      source: by default `blend`.
      overrides: values by their dotted keys.

    Examples:
      >>> load_config("transe_mtp:wn18", {"train.epochs": 5}).train.epochs
      5
    """
    settings = read_settings(DEFAULT_CONFIG if source in (None, "") else source)
    return to_config(with_overrides(settings, overrides or {}))


def to_config(settings: Settings) -> ConfigDict:
    return declaration(settings["method"]).to_config(settings)


def read_settings(source: ConfigSource) -> Settings:
    config = source if isinstance(source, ConfigDict) else _read(source)
    if not isinstance(config, ConfigDict) or "method" not in config:
        raise KgjaxError(
            "A config must be a ConfigDict with every key. Start from kgjax.load_config."
        )
    # A config that spells out its keys may be older than some of those that every run has.
    task_keys = declaration(config.method).task.keys
    settings = {name: key.default for name, key in task_keys.items()} | settings_of(config)
    return with_parts(declaration(config.method), settings)


def with_overrides(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """The settings with some replaced, and all checked."""
    method = declaration(settings["method"])
    overrides = with_parts(method, method.in_full(overrides))
    # The options of a part go with it.
    before, after = (method.options(each) for each in (settings, settings | overrides))
    settings = after | {
        name: x for name, x in settings.items() if name in after or name not in before
    }
    for name, value in overrides.items():
        if name == "method":
            raise KgjaxError(
                f"Each method has keys of its own, so choose it with --config={value}."
            )
        if name not in settings:
            names = [*settings, *method.short_names]
            closest = ", ".join(difflib.get_close_matches(name, names) or settings)
            raise KgjaxError(f"The config has no key {name!r}. Did you mean one of: {closest}?")
        settings[name] = method.key(name, after.get(name, settings[name])).parse(name, value)
    for name, value in settings.items():
        key = method.key(name, value)
        settings[name] = key.parse(name, value) if isinstance(value, str) else value
        key.check(name, settings[name])
    return settings


def with_parts(method: Method, named: Settings) -> Settings:
    """Loads the parts that a user's own settings refer to, and leaves their names."""
    named = dict(named)
    for name, value in named.items():
        if (key := method.key(name, None)).pluggable and plugins.is_reference(value):
            named[name] = _unless_taken(plugins.name_of(value), key.choices)
    return named


def check_names(method: Method, stored: Settings) -> None:
    """Settings that a folder holds may be someone else's, so they must not bring code to run."""
    for name, value in method.in_full(stored).items():
        if (key := method.key(name, value)).pluggable:
            key.check(name, value)


def _unless_taken(name: str, taken: Collection[str]) -> str:
    if name in taken:
        raise KgjaxError(f"kgjax has a {name} of its own. Give yours another name.")
    return name


def method_and_preset(source: ConfigSource) -> tuple[str, str] | None:
    """What `NAME[:PRESET]` names. A file or a ConfigDict gives None."""
    if isinstance(source, ConfigDict):
        return None
    if not isinstance(source, str | os.PathLike):
        return _unless_taken(plugins.name_of(source), config_names()), ""
    text = os.fspath(source)
    name, _, preset = text.partition(":")
    return None if text.endswith(".json") or ".py" in text else (name, preset)


def schedule_of(config: ConfigDict) -> Schedule:
    return Schedule(
        epochs=config.train.epochs,
        max_steps=config.train.max_steps,
        validate_every=config.eval.every,
        metric=config.eval.metric,
        patience=config.train.patience,
        checkpoint_every=config.train.checkpoint_every,
    )


def query_cap(config: ConfigDict, num_entities: int) -> int:
    """The most queries that a run ranks of one split; 0 is all."""
    by_scores = config.eval.max_scores and max(2, config.eval.max_scores // num_entities)
    return min(filter(None, (config.eval.max_queries, by_scores)), default=0)


def split_options(config: ConfigDict) -> dict[str, Any]:
    """The keywords of `load_data`."""
    return {key: value for key, value in config.data.items() if key != "name"}


def _read(source: Any) -> ConfigDict:
    if named := method_and_preset(source):
        return _by_name(*named)
    if (source := os.fspath(source)).endswith(".json"):
        return _read_json(Path(source).expanduser())
    stem, ending, rest = source.rpartition(".py")
    path, preset = Path(stem + ending).expanduser(), rest.removeprefix(":")
    if not path.is_file():
        raise KgjaxError(f"There is no config file {path}.")
    get_config = (defined := plugins.run_file(path)).get("get_config")
    if preset in plugins.parts_in(defined) and preset != "get_config":
        return _by_name(_unless_taken(preset, config_names()), "")
    if get_config is None:
        raise KgjaxError(f"{path} defines no get_config(){f' and no {preset}' * bool(preset)}.")
    if preset and not inspect.signature(get_config).parameters:
        raise KgjaxError(f"The get_config() in {path} takes no preset.")
    return get_config(preset) if preset else get_config()


def _by_name(name: str, preset: str) -> ConfigDict:
    if not has_config(name):
        names = ", ".join(config_names())
        raise KgjaxError(f"The config is {name!r}. Choose from {names}. {plugins.HOW_TO_LOAD}")
    if name in config_names():
        return importlib.import_module(f"kgjax.configs.{name}").get_config(preset)
    return declaration(name).get_config(preset)


def _read_json(path: Path) -> ConfigDict:
    """A sweep's best_config.json, or a run's config.json."""
    try:
        stored = json.loads(path.read_bytes())
        record = upgraded(stored, path)
        values = settings_of(record.get("config", record))
    except (OSError, ValueError, KeyError, AttributeError, TypeError):
        raise KgjaxError(f"{path} is missing, or is not a config that kgjax wrote.") from None
    values.pop("kgjax_format", None)
    method = declaration(values["method"])
    check_names(method, values)
    if "kgjax_format" in stored:
        # Keys that nothing declares are then a user's own, and no slips.
        return to_config(with_overrides(method.preset() | values, {}))
    return load_config(_by_name(values.pop("method"), ""), values)
