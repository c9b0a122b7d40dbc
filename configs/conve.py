"""ConvE: a small convolutional network over the head and the relation."""

from kgjax.configs._declaration import Key, Settings
from kgjax.configs._embedding import NEW_MODEL, WITH_INVERSES, embedding_method

KEYS = WITH_INVERSES | {
    "model.channels": Key(8, "the convolution's filters", positive=True, at_most=2**12),
    "model.input_dropout": Key(0.0, "the dropout of the head and the relation", at_most=0.99),
    "model.feature_dropout": Key(0.1, "that of whole filters' outputs", at_most=0.99),
    "model.output_dropout": Key(0.2, "that of the projection", at_most=0.99),
}
DEFAULTS: Settings = NEW_MODEL | {"train.learning_rate": 0.07}
PRESETS: dict[str, Settings] = {
    "codex-s": {
        "data.name": "codex-s",
        "model.dim": 400,
        "model.channels": 6,
        "model.output_dropout": 0.25,
        "loss.penalty": 0.03,
        "train.batch_size": 1024,
        "train.epochs": 80,
        "train.learning_rate": 0.1,
        "train.decay": 0.98,
        "eval.every": 10,
    }
}

METHOD = embedding_method("conve", KEYS, DEFAULTS, PRESETS)
get_config = METHOD.get_config
