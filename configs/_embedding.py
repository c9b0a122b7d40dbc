"""The keys that the embedding methods share."""

from kgjax.configs._shared import Settings

EMBEDDING: Settings = {
    "model.dim": 128,
    "model.init_scale": 0.03,
    "negatives.kind": "shared",
    "negatives.count": 128,
    "loss.kind": "softmax",
    "loss.margin": 1.0,
    "loss.temperature": 1.0,
    "loss.penalty": 0.0,
    "loss.relation_weight": 0.0,
    "train.shard_tables": False,
    "train.epochs": 100,
    "train.batch_size": 512,
    "train.optimizer": "adagrad",
    "train.learning_rate": 0.1,
    "train.relation_cap": 0.0,
    "train.patience": 5,
    "eval.every": 2,
    "eval.valid_queries": 4000,
}
