"""A digest of what a part's code does, which comments, layout and local names leave unchanged.

It reads the compiled instructions, since those are what runs: a notebook has no file, and a file
may have changed since it was imported.
"""

import dis
import functools
import hashlib
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

_WRITTEN_BY_HAND = ("__call__", "__init__", "__post_init__")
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
        self._root = root
        self._package = _module_of(root).partition(".")[0]
        # Keeping the objects keeps their ids from being used again.
        self._seen: dict[int, Any] = {}

    def of(self, value: Any, attributes: tuple[str, ...] = ()) -> Iterator[Any]:
        """`attributes` are the names that may be read from it, if it is a module."""
        if isinstance(value, bool | int | float | complex | str | bytes | None):
            yield value
        elif isinstance(value, set | frozenset):
            yield sorted(ascii(list(self.of(item))) for item in value)
        elif isinstance(value, np.ndarray | np.generic) or hasattr(type(value), "__dlpack__"):
            yield hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
        elif isinstance(value, tuple):
            yield [list(self.of(item)) for item in value]
        elif isinstance(value, types.ModuleType):
            yield value.__name__ * (not self._is_users(value))
            if self._is_users(value):
                used = (vars(value)[name] for name in attributes if name in vars(value))
                yield from self.of(tuple(x for x in used if not inspect.ismodule(x)))
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            yield from self._of_object(value)

    def _of_object(self, value: Any) -> Iterator[Any]:
        # Linen wraps methods and properties, and `jit` wraps functions.
        value = inspect.unwrap(getattr(value, "wrapped", value))
        if isinstance(value, list | Mapping):
            yield from self.of(tuple(value.items() if isinstance(value, Mapping) else value))
        elif isinstance(value, functools.partial):
            yield from self.of((value.func, value.args, value.keywords))
        elif isinstance(value, property | functools.cached_property):
            yield from self.of(value.fget if isinstance(value, property) else value.func)
        elif isinstance(value, types.MethodType):
            yield from self.of((value.__func__, value.__self__))
        elif not self._is_users(value):
            yield getattr(value, "__name__", type(value).__name__)
        elif isinstance(value, types.FunctionType):
            yield from self._of_code(value.__code__, value.__globals__)
            cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
            yield from self.of((cells, value.__defaults__, value.__kwdefaults__))
        elif isinstance(value, type):
            yield from self.of((value.__bases__, _members(value)))
        else:
            yield from self.of((type(value), getattr(value, "__dict__", None)))

    def _of_code(self, code: types.CodeType, names: Mapping[str, Any]) -> Iterator[Any]:
        for step in dis.get_instructions(code):
            if isinstance(step.argval, types.CodeType):
                yield from self._of_code(step.argval, names)
            elif step.opname == "LOAD_GLOBAL" and step.argval in names:
                yield from self.of(names[step.argval], code.co_names)
            elif step.opname != "NOP":
                is_local = step.opcode in (*dis.haslocal, *dis.hasfree)
                yield step.opname, *self.of(step.arg if is_local else step.argval)

    def _is_users(self, value: Any) -> bool:
        """Whether it is of the part's own package, or of any that lies outside Python's folders."""
        module = _module_of(value)
        if (package := module.partition(".")[0]) == "kgjax":
            return module == _module_of(self._root)
        if package in (self._package, "__main__") and package != "builtins":
            return True
        if module not in sys.modules:
            return True
        file = getattr(sys.modules[module], "__file__", None)
        return file is not None and not (
            _OTHERS_FOLDERS.intersection(Path(file).parts)
            or file.startswith(sysconfig.get_path("stdlib"))
        )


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
        return name not in ("_state", "_parent_ref", "_abc_impl", "_compact_name_scope_methods")

    return {name: member for name, member in sorted(vars(kind).items()) if is_written(name, member)}
