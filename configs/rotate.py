from kgjax.configs._embedding import Settings, embedding_config
from ml_collections import ConfigDict

DEFAULTS: Settings = {}
PRESETS: dict[str, Settings] = {}


def get_config(preset: str = "") -> ConfigDict:
    return embedding_config("rotate", DEFAULTS, PRESETS, preset)
