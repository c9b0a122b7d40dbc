"""TransE."""

from kgjax.configs._shared import build_config
from kgjax.configs._translation import DEFAULTS, PRESETS
from ml_collections import ConfigDict


def get_config(preset: str = "") -> ConfigDict:
    return build_config("transe", DEFAULTS, PRESETS, preset)
