"""What the embedding methods share."""

import itertools
from collections.abc import Mapping
from typing import Any

from kgjax.configs._declaration import Key, Keys, Method, Settings
from kgjax.configs._shared import COMPLETION, DESCENT, DIM, VALID_QUERIES

from kgjax import plugins
from kgjax.errors import KgjaxError

EMBEDDING: Keys = DESCENT | {
    "model.dim": DIM,
    "model.init_scale": Key(0.03, "the deviation of the first weights", positive=True),
    "negatives.kind": Key(
        "shared",
        "what each example is set against",
        choices=("unif", "bern", "principle", "shared", "sampled", "all", "auto"),
        pluggable=True,
    ),
    "negatives.count": Key(128, "negatives for each example", positive=True, at_most=2**20),
    "loss.kind": Key(
        "softmax", "the loss", choices=("margin", "self_adversarial", "softmax"), pluggable=True
    ),
    "loss.margin": Key(1.0, "the margin of `margin` and `self_adversarial`"),
    "loss.temperature": Key(1.0, "that of `self_adversarial` and `softmax`", positive=True),
    "loss.penalty": Key(0.0, "the weight of the penalty on a triple's rows"),
    "loss.relation_weight": Key(
        0.0, "the weight of predicting the relation; needs `shared`, `sampled` or `all`"
    ),
    "train.answers_together": Key(
        0,
        "with 1-vs-all, how many of a query's answers share a step and one scoring of it; 0 takes "
        "32, or 1 on a graph too small to gain",
    ),
    "train.shard_tables": Key(False, "has the devices share the entities' rows"),
    "train.optimizer": Key(
        "adagrad", "descends the sum of the batch's losses", choices=("sgd", "adagrad", "adam")
    ),
    "train.relation_cap": Key(
        0.0, "scales a relation's gradient down to this many examples' worth; 0 does not"
    ),
    "eval.every": Key(2, DESCENT["eval.every"].meaning),
    "eval.valid_queries": VALID_QUERIES,
}
WITH_INVERSES: Keys = EMBEDDING | {
    "model.inverse_relations": Key(
        True, "learns an inverse of each relation, and trains on both directions"
    ),
    "model.penalty_power": Key(
        3, "the penalty sums this power of each coordinate; 3 is N3", positive=True, at_most=8
    ),
}
# Under these, products, distances and small networks all learn.
NEW_MODEL: Settings = {
    "model.init_scale": 0.1,
    "negatives.kind": "auto",
    "negatives.count": 1024,
    "loss.penalty": 0.01,
}


def embedding_method(
    name: str,
    keys: Keys = EMBEDDING,
    defaults: Settings | None = None,
    presets: Mapping[str, Settings] | None = None,
) -> Method:
    """Declares a model of `EMBEDDING_MODELS`. Its `model.*` keys are its class's fields."""
    return Method(
        name,
        COMPLETION,
        keys,
        defaults=defaults or {},
        presets=presets or {},
        package="embedding",
        architecture=("model", "train.shard_tables"),
    )


def declare_model(model: Any) -> Method:
    """Declares a user's `EmbeddingModel`. Its fields are keys, and `defaults` may set others."""
    subclasses = itertools.takewhile(lambda kind: kind.__name__ != "EmbeddingModel", model.__mro__)
    written = {name for kind in subclasses for name in vars(kind)}
    fields = {f"model.{x}": value for x, value in plugins.options_of(model).items() if x in written}
    own = {name: Key(value, free=True) for name, value in fields.items()}
    keys, defaults = own | WITH_INVERSES, NEW_MODEL | fields | dict(model.defaults)
    if unknown := defaults.keys() - keys.keys() - COMPLETION.keys.keys():
        raise KgjaxError(f"The defaults of {model.__name__} have no such key as {min(unknown)}.")
    return embedding_method(model.__name__, keys, defaults)
