"""TuckER: every relation's matrix comes from one dense core."""

from kgjax.configs._declaration import Key, Settings
from kgjax.configs._embedding import NEW_MODEL, WITH_INVERSES, embedding_method

KEYS = WITH_INVERSES | {
    "model.relation_dim": Key(0, "coordinates of a relation; 0 is `model.dim`", at_most=2**12),
    "model.input_dropout": Key(0.2, "the dropout of the head", at_most=0.99),
    "model.output_dropout": Key(0.3, "that of its product with the matrix", at_most=0.99),
}
DEFAULTS: Settings = NEW_MODEL | {"train.learning_rate": 0.05}

METHOD = embedding_method("tucker", KEYS, DEFAULTS)
get_config = METHOD.get_config
