"""The keys that the embedding methods share, and the settings of the TransE-MTP paper."""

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
            "model": {"dim": 128, "init_scale": 0.1},
            "negatives": {"kind": "shared", "count": 256},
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


TRANSLATION_DEFAULTS: Settings = {"model.norm": 1, "model.unit_ball": True}


def _paper(data: str, rate: float, margin: float, dim: int, batch: int, negatives: str) -> Settings:
    return {
        "data.name": data,
        "model.dim": dim,
        "model.unit_ball": True,
        "negatives.kind": negatives,
        "negatives.count": 1,
        "loss.kind": "margin",
        "loss.margin": margin,
        "train.epochs": 1000,
        "train.batch_size": batch,
        "train.optimizer": "sgd",
        "train.learning_rate": rate,
        "train.relation_cap": 1.0,
        "train.patience": 0,
        "eval.every": 50,
        "eval.valid_queries": 10_000,
    }


# Tables 3 and 5, each with the negatives that gave the paper's best figure.
PAPER_PRESETS: dict[str, Settings] = {
    "wn18": _paper("wn18", 0.01, 3.5, 50, 1440, "bern"),
    "fb15k": _paper("fb15k", 0.001, 1.0, 200, 4800, "unif"),
    "wn11": _paper("wn11", 0.01, 4.0, 20, 120, "unif") | {"eval.metric": "accuracy"},
    "fb13": _paper("fb13", 0.01, 2.0, 100, 480, "bern") | {"eval.metric": "accuracy"},
}
