"""ERMF: embeddings of structure, relations, attributes and pictures, fused to align two graphs."""

from kgjax.configs._pairs import BENCHMARKS, PAIR
from kgjax.configs._shared import Settings, build_config
from ml_collections import ConfigDict

DEFAULTS: Settings = PAIR | {
    "model.dim": 200,
    "model.structure": True,
    "model.relations": True,
    "model.attributes": True,
    "model.images": True,
    "model.waves": True,
    "fusion.soft_attention": True,
    "fusion.cross_attention": True,
    "fusion.multi_layer": True,
    "text.encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "negatives.guided": True,
    "negatives.threshold": 0.4,
    "negatives.pool": 5,
    "negatives.refresh": 10,
    "negatives.uniform": 1,
    "loss.kind": "infonce",
    "loss.temperature": 0.1,
    "loss.margin": 2.0,
    "loss.structure_margin": 0.5,
    "loss.relation_margin": 1.0,
    "loss.nearest_margin": 0.1,
    "loss.penalty": 1e-4,
    "train.epochs": 18,
    "train.batch_size": 10_000,
    "train.seed_batch": 2048,
    "train.graph_steps": 4,
    "train.copy_attributes": False,
    "train.learning_rate": 5e-3,
    "train.fusion_rate": 0.003,
    "train.decay": 1.0,
    "train.patience": 2,
    "eval.every": 3,
}

_PAPER: Settings = {
    "model.waves": False,
    "text.encoder": "google-bert/bert-base-uncased",
    "negatives.uniform": 0,
    "loss.kind": "contrastive",
    "train.epochs": 1000,
    "train.graph_steps": 1,
    "train.seed_batch": 10_000,
    "train.copy_attributes": True,
    "train.learning_rate": 1e-3,
    "train.fusion_rate": 1.0,
    "train.patience": 0,
    "eval.every": 10,
}

PRESETS = BENCHMARKS | {
    "fb15k-db15k-paper": BENCHMARKS["fb15k-db15k"] | _PAPER,
    "fb15k-yago15k-paper": BENCHMARKS["fb15k-yago15k"] | _PAPER | {"loss.margin": 1.5},
}


def get_config(preset: str = "") -> ConfigDict:
    return build_config("ermf", DEFAULTS, PRESETS, preset)
