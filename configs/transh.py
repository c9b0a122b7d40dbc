"""TransH."""

from ml_collections import ConfigDict

from kgjax.configs._embedding import embedding_config
from kgjax.configs._translation import DEFAULTS, PRESETS


def get_config(preset: str = "") -> ConfigDict:
    return embedding_config("transh", DEFAULTS, PRESETS, preset)
