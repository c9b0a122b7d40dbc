"""The keys that every method has, and how a config is put together."""

from typing import Any

from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from kgjax.errors import KgjaxError

Settings = dict[str, Any]

_EVERY_METHOD: Settings = {
    "seed": 0,
    "data.name": "",
    "data.columns": "",
    "data.split_seed": 0,
    "data.valid_fraction": 0.1,
    "train.max_steps": 0,
    "train.checkpoint_every": 0,
    "eval.metric": "mrr",
    "eval.max_queries": 0,
}
_ONE_GRAPH: Settings = {
    "data.test_fraction": 0.1,
    "data.split_by": "random",
    "data.split_relations": "",
    "data.date_column": "",
    "train.final_fit": False,
    "train.decay": 1.0,
    "eval.fit_triples": 0,
}


def build_config(
    method: str, defaults: Settings, presets: dict[str, Settings], preset: str
) -> ConfigDict:
    """The shared keys, then a method's own, then the values of one of its presets."""
    if preset and preset not in presets:
        raise KgjaxError(f"{method} has no preset {preset!r}. Choose from {', '.join(presets)}.")
    shared = _EVERY_METHOD | ({} if "data.seed_fraction" in defaults else _ONE_GRAPH)
    config = ConfigDict(unflatten_dict({"method": method} | shared | defaults, sep=".")).lock()
    config.update_from_flattened_dict(presets.get(preset, {}))
    return config
