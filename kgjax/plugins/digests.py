"""A digest of what a part's code does, which comments, layout and local names leave unchanged.

It reads the compiled instructions, since those are what runs: a notebook has no file, and a file
may have changed since it was imported.
"""

import dis
import functools
import hashlib
import importlib
import inspect
import sys
import sysconfig
import types
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

_WRITTEN_BY_HAND = ("__call__", "__init__", "__post_init__")
# The last two come in the alphabetical order of the local names.
_WITHOUT_EFFECT = ("NOP", "MAKE_CELL", "LOAD_CLOSURE")
# The config records `defaults`.
_NOT_CODE = ("defaults", "_state", "_parent_ref", "_abc_impl", "_compact_name_scope_methods")
_OTHERS_FOLDERS = {"site-packages", "dist-packages"}


def code_digest(part: Any) -> str:
    """Covers the part, and the user's own functions, classes and constants that it refers to.

    >>> def double(x): return 2 * x
    >>> def twice(value):
    ...     "A docstring."
    ...     return 2 * value
    >>> def triple(x): return 3 * x
    >>> code_digest(double) == code_digest(twice) != code_digest(triple)
    True
    """
    return hashlib.sha256(ascii(list(_Walk(part).of(part))).encode()).hexdigest()[:16]


class _Walk:
    def __init__(self, root: Any):
        self._own_module = _module_of(root)
        # Each object's number. Keeping the objects keeps their ids from being used again.
        self._seen: dict[tuple, tuple[int, Any]] = {}

    def of(self, value: Any, attributes: tuple[str, ...] = ()) -> Iterator[Any]:
        """`attributes` are the names that may be read from it, if it is a module."""
        key = id(value), attributes if inspect.ismodule(value) else ()
        if isinstance(value, bool | int | float | complex | str | bytes | None):
            yield value
        elif isinstance(value, set | frozenset):
            yield sorted(ascii(list(self.of(item))) for item in value)
        elif isinstance(value, np.ndarray | np.generic) or hasattr(type(value), "__dlpack__"):
            yield hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
        elif isinstance(value, tuple):
            yield [list(self.of(item, attributes)) for item in value]
        elif key in self._seen:
            yield "again", self._seen[key][0]
        else:
            self._seen[key] = len(self._seen), value
            yield from self.of(self._insides(value, attributes), attributes)

    def _insides(self, value: Any, attributes: tuple[str, ...]) -> Any:
        """What an object stands for. Of a library's, that is its name and what it was given."""
        is_users = self._is_users(_module_of(value))
        match value:
            case types.ModuleType() if is_users:
                return tuple(vars(value)[name] for name in attributes if name in vars(value))
            case types.FunctionType():
                return self._of_function(value)
            case list():
                return tuple(value)
            case Mapping() | ConfigDict():
                return tuple(value.items())
            case functools.partial():
                return value.func, value.args, value.keywords
            case property():
                return value.fget
            case functools.cached_property():
                return value.func
            case types.MethodType():
                return value.__func__, value.__self__
            case type() if is_users:
                return value.__bases__, _members(value)
        # Linen wraps properties so, and `jit`, `custom_jvp` and `staticmethod` wrap functions.
        if inner := getattr(value, "wrapped", None) or getattr(value, "__wrapped__", None):
            return inner, *filter(inspect.isfunction, getattr(value, "__dict__", {}).values())
        if is_users or isinstance(value, types.SimpleNamespace | Namespace):
            return type(value), getattr(value, "__dict__", None)
        return getattr(value, "__name__", type(value).__name__)

    def _of_function(self, function: types.FunctionType) -> tuple:
        code, home = function.__code__, function.__globals__.get("__name__", "")
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        captured = {name: cell.cell_contents for name, cell in cells}
        if self._is_users(home):
            steps = tuple(self._steps(code, function.__globals__, captured, {}))
            return steps, function.__defaults__, function.__kwdefaults__
        if home.startswith("flax.") and hasattr(function, "__wrapped__"):
            return (function.__wrapped__,)
        return code.co_name, *captured.values()

    def _steps(
        self,
        code: types.CodeType,
        names: Mapping[str, Any],
        captured: dict,
        numbers: dict[str, int],
    ) -> Iterator[str]:
        """Local names are numbered as they appear, with the arguments first."""

        def numbered(*local_names: str) -> list[int]:
            return [numbers.setdefault(name, len(numbers)) for name in local_names]

        numbered(*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        constants: list[Any] = []
        for step in dis.get_instructions(code):
            operand = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
            if step.opname in _WITHOUT_EFFECT:
                continue
            if isinstance(operand, types.CodeType):
                yield from self._steps(operand, names, captured, numbers)
                continue
            if step.opname == "LOAD_GLOBAL":
                operand = names.get(operand, operand)
            elif step.opname == "LOAD_DEREF" and operand in captured:
                operand = captured[operand]
            elif step.opname == "IMPORT_NAME":
                operand = _imported("." * constants[-2] + operand, names.get("__package__"))
            elif step.opcode in (*dis.haslocal, *dis.hasfree):
                operand = tuple(numbered(*np.atleast_1d(operand)))
            constants.append(operand)
            yield ascii([step.opname, *self.of(operand, code.co_names)])

    def _is_users(self, module: str) -> bool:
        """Whether it is of the part's own package, or of any that lies outside Python's folders."""
        if (package := module.partition(".")[0]) in ("kgjax", "builtins"):
            return package == "kgjax" and module == self._own_module
        if package in (self._own_module.partition(".")[0], "__main__") or module not in sys.modules:
            return True
        spec = sys.modules[module].__spec__
        places: Any = spec and [
            *(spec.submodule_search_locations or ()),
            *[spec.origin] * spec.has_location,
        ]
        return bool(places) and not (
            _OTHERS_FOLDERS.intersection(Path(places[0]).parts)
            or places[0].startswith(sysconfig.get_path("stdlib"))
        )


def _imported(name: str, package: str | None) -> Any:
    """What an import inside a function will bring. It may be one that is allowed to fail."""
    try:
        return importlib.import_module(name, package)
    except ImportError:
        return name


def _module_of(value: Any) -> str:
    if isinstance(value, types.ModuleType):
        return value.__name__
    return getattr(value, "__module__", None) or type(value).__module__


def _members(kind: type) -> dict[str, Any]:
    """A class's attributes, without those that Python, dataclasses and Linen add."""

    def is_written(name: str, member: Any) -> bool:
        if name.startswith("__"):
            code = getattr(inspect.unwrap(member), "__code__", None)
            return name in _WRITTEN_BY_HAND and code is not None and code.co_filename != "<string>"
        return name not in _NOT_CODE

    return {name: member for name, member in sorted(vars(kind).items()) if is_written(name, member)}
