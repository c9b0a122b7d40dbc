"""TransE-MTP: TransE plus a ranking term for the slot that each relation's principle predicts."""

from kgjax.configs import _translation
from kgjax.configs._shared import Settings, build_config
from ml_collections import ConfigDict

DEFAULTS = _translation.DEFAULTS | {"loss.principle_weight": 1.0}

_TUNED: Settings = {"model.init_scale": 0.01, "loss.kind": "self_adversarial", "eval.every": 5}

PRESETS = _translation.PRESETS | {
    "wn18-tuned": _TUNED
    | {"data.name": "wn18", "model.dim": 192, "loss.margin": 6.0, "train.epochs": 50},
    "fb15k-tuned": _TUNED
    | {
        "data.name": "fb15k",
        "model.dim": 512,
        "model.unit_ball": False,
        "loss.margin": 24.0,
        "loss.temperature": 2.0,
        "train.epochs": 45,
        "train.decay": 0.96,
        "train.batch_size": 1024,
        "train.learning_rate": 0.05,
    },
    # The principle's term alone, and a rate that decays.
    "fb13-tuned": _translation.PRESETS["fb13"]
    | {
        "negatives.kind": "principle",
        "loss.principle_weight": 0.0,
        "train.epochs": 500,
        "train.decay": 0.99,
    },
}


def get_config(preset: str = "") -> ConfigDict:
    return build_config("transe_mtp", DEFAULTS, PRESETS, preset)
