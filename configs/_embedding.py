"""The keys that the embedding methods share."""

from typing import Any

from ml_collections import ConfigDict

from kgjax.errors import KgjaxError

Settings = dict[str, Any]


def embedding_config(
    method: str, defaults: Settings, presets: dict[str, Settings], preset: str
) -> ConfigDict:
    """The shared keys, then a method's own defaults, then one of its presets."""
    if preset and preset not in presets:
        raise KgjaxError(f"{method} has no preset {preset!r}. Choose from {', '.join(presets)}.")
    config = ConfigDict(
        {
            "method": method,
            "seed": 0,
            "data": {"name": "", "split_seed": 0, "valid_fraction": 0.1, "test_fraction": 0.1},
            "model": {"dim": 128, "init_scale": 0.03},
            "negatives": {"kind": "shared", "count": 128},
            "loss": {
                "kind": "softmax",
                "margin": 1.0,
                "temperature": 1.0,
                "penalty": 0.0,
                "relation_weight": 0.0,
            },
            "train": {
                "epochs": 100,
                "max_steps": 0,
                "batch_size": 512,
                "optimizer": "adagrad",
                "learning_rate": 0.1,
                "decay": 1.0,
                "relation_cap": 0.0,
                "patience": 5,
                "checkpoint_every": 0,
            },
            "eval": {"every": 2, "metric": "mrr", "valid_queries": 4000, "max_queries": 0},
        }
    )
    config.update_from_flattened_dict(defaults)
    config.lock()
    config.update_from_flattened_dict(presets.get(preset, {}))
    return config
