"""AKD-KGC: NBFNet's paths and the entities' descriptions, joined by adaptive distillation."""

from kgjax.configs import nbfnet
from kgjax.configs._shared import Settings, build_config
from ml_collections import ConfigDict

# The teacher's name for each of NBFNet's keys.
TEACHER_KEYS = {
    f"train.{name}": f"teacher.{name}"
    for name in ("epochs", "batch_size", "learning_rate", "decay", "patience", "remove_one_hop")
} | {
    "negatives.count": "teacher.negatives",
    "loss.temperature": "teacher.temperature",
    "eval.every": "teacher.eval_every",
}


def _teacher(settings: Settings) -> Settings:
    return {TEACHER_KEYS.get(key, key): value for key, value in settings.items()}


DEFAULTS: Settings = _teacher(nbfnet.DEFAULTS | {"train.decay": 1.0}) | {
    "teacher.path": "",
    "text.encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "text.fine_tune": False,
    "text.tokens": False,
    "text.pooling": "mean",
    "text.max_tokens": 64,
    "text.adapter": 512,
    "text.dropout": 0.1,
    "text.learning_rate": 0.0,
    "contrast.epochs": 10,
    "contrast.epoch_size": 0,
    "contrast.batch_size": 512,
    "contrast.learning_rate": 2e-3,
    "contrast.decay": 0.85,
    "contrast.patience": 2,
    "student.hidden": 64,
    "student.shortcuts": True,
    "student.cosine_weight": 8.0,
    "student.description": True,
    "student.path": True,
    "negatives.nearby": 1,
    "negatives.uniform": 32,
    "loss.distill": True,
    "loss.tau": 0.1,
    "loss.distill_temperature": 1.0,
    "train.epochs": 3,
    "train.epoch_size": 4096,
    "train.batch_size": 64,
    "train.learning_rate": 3e-4,
    "train.warmup_steps": 0,
    "train.weight_decay": 0.01,
    "train.patience": 2,
    "eval.every": 1,
    "eval.valid_queries": 1000,
}

_PAPER: Settings = {
    "text.encoder": "google-bert/bert-base-uncased",
    "text.fine_tune": True,
    "text.pooling": "cls",
    "text.max_tokens": 128,
    "text.learning_rate": 4e-5,
    "contrast.epochs": 0,
    "student.hidden": 768,
    "student.shortcuts": False,
    "negatives.nearby": 0,
    "negatives.uniform": 0,
    "train.epochs": 12,
    "train.epoch_size": 0,
    "train.learning_rate": 2e-3,
    "train.warmup_steps": 1800,
    "train.patience": 0,
}

_DATA = {name: _teacher(settings) for name, settings in nbfnet.PRESETS.items()}
_LARGE: Settings = {"contrast.epochs": 5, "contrast.batch_size": 1024, "contrast.decay": 0.6}
# On new entities the text side is less sure than on those it was trained on.
_INDUCTIVE: Settings = {"contrast.epochs": 4, "train.epochs": 2, "train.epoch_size": 2048}


def _for_a_cpu(name: str) -> Settings:
    if "-v" not in name:
        return _LARGE
    return _INDUCTIVE | {"student.cosine_weight": 6.0 if "wn18rr" in name else 2.5}


PRESETS = {name: settings | _for_a_cpu(name) for name, settings in _DATA.items()} | {
    f"{name}-paper": settings
    | _PAPER
    | {"train.batch_size": 24 if "wn18rr" in name else 48, "text.tokens": "-v" not in name}
    for name, settings in _DATA.items()
}


def get_config(preset: str = "") -> ConfigDict:
    return build_config("akd_kgc", DEFAULTS, PRESETS, preset)
