"""One file for each method, with its declaration as `METHOD`, and `get_config(preset="")`."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from kgjax.configs._declaration import Key, Member, Method, Rerun, Settings, flatten, nest
from kgjax.configs._embedding import declare_model, embedding_method
from kgjax.configs._parts import Part, counterparts, parts_of
from kgjax.configs._shared import ALIGNMENT, COMPLETION
from ml_collections import ConfigDict

from kgjax import plugins

__all__ = [
    "ALIGNMENT",
    "COMPLETION",
    "Key",
    "Member",
    "Method",
    "Part",
    "Rerun",
    "Settings",
    "chosen",
    "config_names",
    "counterparts",
    "declaration",
    "flatten",
    "has_config",
    "nest",
    "parts_of",
    "settings_of",
]


def config_names() -> list[str]:
    return sorted(found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_")


def has_config(name: str) -> bool:
    """Whether a name, such as `rules` or `blend+nbfnet`, is made of configs' names."""
    return all(each in config_names() or _of_plugin(each) for each in name.split("+"))


def declaration(name: str) -> Method:
    """What a method declares. One that declares nothing is an embedding model."""
    if "+" in name:
        parent, _, member = name.rpartition("+")
        return declaration(parent).with_member(declaration(member))
    if name not in config_names():
        return _of_plugin(name) or embedding_method(name)
    module = importlib.import_module(f"{__name__}.{name}")
    return getattr(module, "METHOD", None) or embedding_method(name)


def _of_plugin(name: str) -> Method | None:
    """A user's declaration, or the one that a model's class implies."""
    part = plugins.find(name)
    if isinstance(part, type) and hasattr(part, "score_tails"):
        return declare_model(part)
    return part if isinstance(part, Method) else None


def settings_of(config: ConfigDict | Mapping[str, Any]) -> Settings:
    return declaration(config["method"]).settings_of(config)


def chosen(config: ConfigDict, key: str) -> Any:
    """A pluggable key's value: one of kgjax's own choices, or a user's part with its options."""
    is_own = config[key] in declaration(config.method).all_keys[key].choices
    return config[key] if is_own else plugins.function(key, config)
