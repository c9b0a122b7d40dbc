"""ComplEx-N3 with inverse relations and relation prediction."""

from kgjax.configs._declaration import Settings
from kgjax.configs._embedding import WITH_INVERSES, embedding_method

DEFAULTS: Settings = {
    "model.init_scale": 1e-3,
    "negatives.kind": "auto",
    "negatives.count": 1024,
    "loss.penalty": 0.03,
    "loss.relation_weight": 0.125,
}


def _preset(data: str, dim: int, penalty: float, relation_weight: float, epochs: int) -> Settings:
    return {
        "data.name": data,
        "model.dim": dim,
        "negatives.kind": "all",
        "loss.penalty": penalty,
        "loss.relation_weight": relation_weight,
        "train.epochs": epochs,
        "train.batch_size": 1024,
        "train.patience": 10,
    }


# On a large graph, sampled candidates learn more in a CPU minute than 1-vs-all does.
_SAMPLED: Settings = {
    "negatives.kind": "sampled",
    "negatives.count": 512,
    "train.batch_size": 512,
    "train.patience": 3,
}

PRESETS = {
    "umls": _preset("umls", 128, 0.01, 0.25, 200) | {"train.batch_size": 512, "eval.every": 10},
    "codex-s": _preset("codex-s", 256, 0.025, 0.125, 80),
    "codex-m": _preset("codex-m", 256, 0.03, 0.125, 24) | _SAMPLED,
    "wn18rr": _preset("wn18rr", 256, 0.1, 0.05, 40)
    | {"negatives.kind": "shared", "train.patience": 3},
    "fb15k237": _preset("fb15k237", 256, 0.05, 4.0, 24) | _SAMPLED,
}


METHOD = embedding_method("complex", WITH_INVERSES, DEFAULTS, PRESETS)
get_config = METHOD.get_config
