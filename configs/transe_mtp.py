from kgjax.configs._embedding import PAPER_PRESETS, TRANSLATION_DEFAULTS, embedding_config
from ml_collections import ConfigDict

DEFAULTS = TRANSLATION_DEFAULTS | {"loss.principle_weight": 1.0}
PRESETS = PAPER_PRESETS


def get_config(preset: str = "") -> ConfigDict:
    return embedding_config("transe_mtp", DEFAULTS, PRESETS, preset)
