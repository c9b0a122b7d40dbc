"""Which run a command asks for. A rerun takes from its work folder whatever it does not name.

That is how defaults can improve while an old command still continues its own run.
"""

import dataclasses
import logging
import re
from collections.abc import Mapping
from typing import Any

from kgjax.config import ConfigSource, method_and_preset, read_settings, with_overrides
from kgjax.configs import Method, Rerun, Settings, counterparts, declaration, has_config, parts_of
from kgjax.data.datasets import is_dataset_name
from kgjax.errors import KgjaxError
from kgjax.storage.run_record import RunRecord

logger = logging.getLogger(__name__)

# A folder is stored as its bare name, so this form can only be a model on Hugging Face.
_HUB_NAME = re.compile(r"[\w.-]+/[\w.-]+")


def requested_run(
    source: ConfigSource | None,
    overrides: Mapping[str, Any],
    earlier: RunRecord | None,
    default_method: str,
    *,
    is_sweep: bool = False,
) -> RunRecord:
    """The settings of a command, given the run that its work folder already holds, if any.

    A sweep's trials must stay comparable, so a sweep also inherits how far they go.
    """
    if earlier and source is None:
        unnamed = _defaults_of(earlier, overrides)
        return _continued(earlier, _inherited(earlier, unnamed, overrides, is_sweep), overrides)
    source = default_method if source is None else source
    settings, name_and_preset = read_settings(source), method_and_preset(source)
    preset_name = name_and_preset[1] if name_and_preset else None
    # FILE.py:NAME stands for a model's name, and not for a file that spells out every key.
    preset_name = "" if str(source).endswith(f".py:{settings['method']}") else preset_name
    if earlier is None or earlier.settings["method"] != settings["method"]:
        return RunRecord(with_overrides(settings, overrides), preset_name)
    method = declaration(settings["method"])
    if preset_name is None:
        return _continued(earlier, _with_added_keys(earlier, settings, method), overrides)
    if preset_name and preset_name not in _presets_of(earlier, overrides):
        # All its values count as named, so the work folder refuses those that differ.
        return _continued(earlier, _with_added_keys(earlier, settings, method), overrides)
    return _continued(earlier, _inherited(earlier, settings, overrides, is_sweep), overrides)


def started_run(
    source: ConfigSource | None, overrides: Mapping[str, Any], origin: RunRecord
) -> RunRecord:
    """The settings of a new run that starts from another's model, and inherits as a rerun does."""
    # A member that was taken from elsewhere now has its weights in that model.
    method = declaration(origin.settings["method"])
    paths = {
        part.key(member.path_key): "" for part in parts_of(method) for member in part.method.members
    }
    origin = dataclasses.replace(origin, settings=origin.settings | paths)
    run = requested_run(source, overrides, origin, method.name)
    if run.settings["method"] != method.name and source and method_and_preset(source):
        # Another method reads and splits the data alike, and makes room for the weights it takes.
        shared = {
            key: value
            for key, value in origin.settings.items()
            if key.startswith("data.") and key != "data.name" and key in run.settings
        }
        for part, old in counterparts(declaration(run.settings["method"]), method):
            before = old.settings_in(origin.settings)
            shared |= {part.key(key): before[key] for key in part.method.architecture_keys}
        run = _continued(run, run.settings | shared, overrides)
    return run


def _continued(earlier: RunRecord, settings: Settings, overrides: Mapping[str, Any]) -> RunRecord:
    return dataclasses.replace(earlier, settings=with_overrides(settings, overrides))


def _inherited(
    earlier: RunRecord, unnamed: Settings, overrides: Mapping[str, Any], is_sweep: bool
) -> Settings:
    """The run's settings, but with `unnamed`'s paths and its values for how far to go."""
    method, settings = declaration(earlier.settings["method"]), dict(earlier.settings)
    named = method.in_full(overrides)
    for name, value in earlier.settings.items():
        rerun = method.key(name, value).rerun
        if name == "data.name":
            settings[name] = unnamed[name] or (value if is_dataset_name(value) else "")
        elif rerun is Rerun.MAY_CHANGE and not is_sweep:
            settings[name] = unnamed[name]
        elif rerun is Rerun.LOCATES and value and name not in named:
            if not _HUB_NAME.fullmatch(value):
                raise KgjaxError(
                    f"This run's {name} was {value!r}. A rerun inherits no path, so give "
                    f"--config.{name} again."
                )
        elif name not in named and value != unnamed.get(name, value):
            logger.info("Taking %s=%s from the work folder.", name, value)
    return settings


def _with_added_keys(earlier: RunRecord, named: Settings, method: Method) -> Settings:
    """A file cannot have meant to name a key that is newer than its run."""
    defaults = method.preset()
    return named | {
        name: earlier.settings[name]
        for name in earlier.added_keys
        if named.get(name, defaults[name]) == defaults[name]
    }


def _defaults_of(earlier: RunRecord, overrides: Mapping[str, Any]) -> Settings:
    """What the config and the preset that the run began with say today."""
    name = earlier.settings["method"]
    if not has_config(name):
        return declaration(name).preset()
    return read_settings(f"{name}:{_presets_of(earlier, overrides)[0]}")


def _presets_of(earlier: RunRecord, overrides: Mapping[str, Any]) -> list[str]:
    """The run's preset. Where that is not recorded, those that are most like the run."""
    if earlier.preset is not None:
        return [earlier.preset]
    method = declaration(earlier.settings["method"])

    def distance(preset: str) -> int:
        settings = method.preset(preset) | method.in_full(overrides)
        # `--data` sets the name too, so it says nothing of the preset.
        return sum(
            method.key(name, value).parse(name, settings.get(name, value)) != value
            for name, value in earlier.settings.items()
            if name != "data.name"
        )

    distances = {preset: distance(preset) for preset in ["", *method.presets]}
    return [preset for preset, far in distances.items() if far == min(distances.values())]
