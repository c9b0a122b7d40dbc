"""The matcher: matched neighbours, shared values, names and pictures. The default for a pair."""

from kgjax.configs._pairs import BENCHMARKS, PAIR
from kgjax.configs._shared import Settings, build_config
from ml_collections import ConfigDict

DEFAULTS: Settings = PAIR | {
    "channels.neighbours": True,
    "channels.values": True,
    "channels.profiles": True,
    "channels.names": True,
    "channels.images": True,
    "channels.ermf": "",
    "model.candidates": 20,
    "model.accept": 0.3,
    "train.epochs": 6,
    "train.patience": 0,
    "eval.every": 0,
}

# The benchmarks' names give their answers away.
PRESETS = {name: settings | {"channels.names": False} for name, settings in BENCHMARKS.items()}


def get_config(preset: str = "") -> ConfigDict:
    return build_config("matcher", DEFAULTS, PRESETS, preset)
