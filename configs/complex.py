from kgjax.configs._embedding import Settings, embedding_config
from ml_collections import ConfigDict

DEFAULTS: Settings = {
    "model.inverse_relations": True,
    "model.init_scale": 1e-3,
    "loss.penalty": 0.01,
}
PRESETS: dict[str, Settings] = {}


def get_config(preset: str = "") -> ConfigDict:
    return embedding_config("complex", DEFAULTS, PRESETS, preset)
