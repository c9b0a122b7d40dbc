"""Which part each name stands for in this process."""

import dataclasses
import functools
import importlib
import inspect
import os
import re
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from kgjax.errors import KgjaxError

T = TypeVar("T")

HOW_TO_LOAD = (
    "If it is your own, give its file or module with --plugins, or in Python kgjax.load_plugins."
)

_ENTRY_POINTS = "kgjax.plugins"
_REFERENCE = re.compile(r"(.+\.py|[\w.]+):(\w+)")
# What kgjax itself passes to a part, and so is no setting.
_PASSED = ("where",)

_parts: dict[str, Any] = {}


class Declared:
    """A part that is a value with a `name`, and not a function or a class."""

    name: str


def register(part: T) -> T:
    """Lets a config name a function, a model's class or a `Method`. It also serves as a decorator.

    A later part replaces an earlier one of its name, as when a notebook's cell is run again.

    Args:
      part: it is known by its own name.

    Examples:
      >>> @register
      ... def tripled(states, relations):
      ...     return 3 * states * relations
      >>> find("tripled") is tripled
      True
    """
    name = _own_name(part)
    if not name.isidentifier():
        raise KgjaxError(f"{part!r:.60} has no name for a config. Write it with def or class.")
    _parts[name] = part
    return part


def load_plugins(source: str | os.PathLike) -> dict[str, Any]:
    """Runs a Python file or imports a module, and registers and returns the parts that it defines.

    Args:
      source: `FILE.py`, or a module's name such as `my_lab.losses`.
    """
    return {name: register(part) for name, part in parts_in(_defined_by(os.fspath(source))).items()}


def _defined_by(source: str) -> dict[str, Any]:
    if not source.endswith(".py") and not Path(source).is_file():
        try:
            return vars(importlib.import_module(source))
        except ModuleNotFoundError as error:
            raise KgjaxError(
                f"Cannot import {source}: {error}. A file's name ends in .py."
            ) from None
    if not (file := Path(source).expanduser()).is_file():
        raise KgjaxError(f"There is no file {file}.")
    return runpy.run_path(str(file), run_name=f"<{file.stem.replace('.', '_')}>")


def run_file(path: str | os.PathLike) -> dict[str, Any]:
    """What a user's file defines. Its parts are registered."""
    defined = _defined_by(os.fspath(path))
    for part in parts_in(defined).values():
        register(part)
    return defined


def find(name: str) -> Any:
    """The part of that name, registered or else installed; None if there is none."""
    if name not in _parts:
        _load_installed()
    return _parts.get(name)


def is_reference(value: Any) -> bool:
    """Whether it is a part itself, or `FILE.py:NAME` or `MODULE:NAME`."""
    if isinstance(value, str):
        return bool(_REFERENCE.fullmatch(value))
    return callable(value) or isinstance(value, Declared)


def name_of(reference: Any) -> str:
    """Registers the part that a user refers to, and returns its name."""
    if not isinstance(reference, str):
        return _own_name(register(reference))
    source, _, name = reference.rpartition(":")
    if name not in (parts := parts_in(_defined_by(source))):
        raise KgjaxError(f"{source} defines no {name}, only {', '.join(parts) or 'imports'}.")
    # Only this one, since the file may have namesakes of parts that were taken from another.
    register(parts[name])
    return name


def options_of(part: Any) -> dict[str, Any]:
    """A function's keyword-only arguments, or a Linen module's fields, with their defaults."""
    if dataclasses.is_dataclass(part):
        found = {field.name: field.default for field in dataclasses.fields(part)}
        found = {name: x for name, x in found.items() if name not in ("parent", "name")}
    else:
        found = getattr(inspect.unwrap(part), "__kwdefaults__", None) or {}
    return {
        name: value
        for name, value in found.items()
        if isinstance(value, bool | int | float | str | tuple | None) and name not in _PASSED
    }


@dataclasses.dataclass(frozen=True)
class Function:
    """A part with its options. Unlike a `partial`, it compares by value, as `jit` needs."""

    part: Callable
    options: tuple[tuple[str, Any], ...] = ()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.part(*arguments, **dict(self.options), **keywords)


def function(key: str, config: Any) -> Function:
    """The part that a key such as `loss.kind` names, with its options from that key's group."""
    if (part := find(config[key])) is None:
        raise KgjaxError(f"{key} is {config[key]!r}, which kgjax does not know. {HOW_TO_LOAD}")
    if isinstance(part, type | Declared):
        raise KgjaxError(f"{key} must name a function, and {config[key]} is none.")
    group, arguments = config[key.rpartition(".")[0]], inspect.signature(part).parameters
    named = (name for name, x in arguments.items() if x.kind is x.KEYWORD_ONLY)
    return Function(part, tuple((name, group[name]) for name in named if name in group))


def _own_name(part: Any) -> str:
    return part.name if isinstance(part, Declared) else getattr(part, "__name__", "")


def parts_in(names: Mapping[str, Any]) -> dict[str, Any]:
    """What a module's own package defines, and not what it has imported from others."""
    package = names["__name__"].partition(".")[0]

    def is_own(part: Any) -> bool:
        return callable(part) and str(getattr(part, "__module__", "")).partition(".")[0] == package

    parts = (part for part in names.values() if isinstance(part, Declared) or is_own(part))
    return {name: part for part in parts if (name := _own_name(part)).isidentifier()}


@functools.cache
def _load_installed() -> None:
    import importlib.metadata

    named = dict(_parts)
    for entry in importlib.metadata.entry_points(group=_ENTRY_POINTS):
        load_plugins(entry.module)
    _parts.update(named)
