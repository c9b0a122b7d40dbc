"""kgjax completes knowledge graphs and aligns them."""

import importlib
from typing import TYPE_CHECKING, Any

from kgjax.errors import KgjaxError

if TYPE_CHECKING:
    from kgjax.aligning import align, fit_aligner
    from kgjax.api import load_model, train
    from kgjax.comparing import compare
    from kgjax.config import load_config
    from kgjax.data import load_data
    from kgjax.data.inspection import inspect
    from kgjax.evaluating import evaluate
    from kgjax.inference.export import export
    from kgjax.plugins import load_plugins, register
    from kgjax.reproducing import reproduce
    from kgjax.sweeping import sweep

__all__ = [
    "KgjaxError",
    "align",
    "compare",
    "evaluate",
    "export",
    "fit_aligner",
    "inspect",
    "load_config",
    "load_data",
    "load_model",
    "load_plugins",
    "register",
    "reproduce",
    "sweep",
    "train",
]

# Imported on first use, so that `kgjax --help` does not wait for JAX.
_HOMES = {
    "align": "aligning",
    "fit_aligner": "aligning",
    "compare": "comparing",
    "evaluate": "evaluating",
    "load_plugins": "plugins",
    "register": "plugins",
    "export": "inference.export",
    "inspect": "data.inspection",
    "reproduce": "reproducing",
    "sweep": "sweeping",
    "load_config": "config",
    "load_data": "data",
    "load_model": "api",
    "train": "api",
}
_PARTS = ("data", "evaluation", "models", "objectives", "ops")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"kgjax.{_HOMES[name]}"), name)
    if name in _PARTS:
        return importlib.import_module(f"kgjax.{name}")
    raise AttributeError(f"module 'kgjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PARTS]
