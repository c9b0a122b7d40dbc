"""NBFNet: scores by paths, handles new entities, and explains its answers."""

from kgjax.configs._shared import Settings, build_config
from ml_collections import ConfigDict

DEFAULTS: Settings = {
    "model.dim": 32,
    "model.num_layers": 6,
    "model.message": "distmult",
    "model.aggregator": "pna",
    "model.dependent": False,
    "model.propagation": "auto",
    "model.fused": True,
    "model.memory_gb": 0.0,
    "negatives.count": 32,
    "loss.temperature": 1.0,
    "train.epochs": 20,
    "train.batch_size": 64,
    "train.learning_rate": 5e-3,
    "train.remove_one_hop": False,
    "train.patience": 3,
    "eval.every": 1,
    "eval.valid_queries": 2000,
    "eval.fit_triples": 1000,
}

_DENSE_GRAPH: Settings = {"model.dependent": True, "loss.temperature": 0.5}
_FREEBASE = _DENSE_GRAPH | {"train.remove_one_hop": True}

_SETTINGS: dict[str, Settings] = {
    # A large batch shares more background, and a decaying rate needs fewer epochs.
    "wn18rr": {"train.batch_size": 128, "train.epochs": 12, "train.decay": 0.8, "eval.every": 2},
    "fb15k237": _FREEBASE,
    "codex-m": _DENSE_GRAPH,
    "wn18rr-v1": {},
    "wn18rr-v2": {"train.epochs": 10},
    "wn18rr-v3": {"train.epochs": 10},
    "wn18rr-v4": {"train.epochs": 10},
    "fb15k237-v1": _FREEBASE,
    "fb15k237-v2": _FREEBASE | {"train.epochs": 6},
    "fb15k237-v3": _FREEBASE | {"train.epochs": 3},
    "fb15k237-v4": _FREEBASE | {"train.epochs": 2},
}
PRESETS = {name: {"data.name": name} | settings for name, settings in _SETTINGS.items()}


def get_config(preset: str = "") -> ConfigDict:
    return build_config("nbfnet", DEFAULTS, PRESETS, preset)
