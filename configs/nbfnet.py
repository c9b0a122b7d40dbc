"""NBFNet: scores by paths, handles new entities, and explains its answers."""

from kgjax.configs._declaration import Key, Keys, Method, Settings
from kgjax.configs._shared import COMPLETION, DESCENT, DIM, VALID_QUERIES

KEYS: Keys = DESCENT | {
    "model.dim": DIM,
    "model.num_layers": Key(
        6, "layers, and so the longest path that counts", positive=True, at_most=64
    ),
    "model.message": Key(
        "distmult", "what an edge does to a state", choices=("distmult", "transe"), pluggable=True
    ),
    "model.aggregator": Key(
        "pna", "how a node reduces its messages", choices=("pna", "sum", "max"), pluggable=True
    ),
    "model.dependent": Key(
        False,
        "makes each relation's vector a function of the query. Each query relation then needs a "
        "background of its own, which is slower.",
    ),
    "model.propagation": Key(
        "auto", "`auto` takes the cheaper form on this graph", choices=("auto", "cone", "dense")
    ),
    "model.fused": Key(True, "false takes the plain jraph form, which stores every message"),
    "model.memory_gb": Key(
        0.0,
        "the estimated memory for one part of a batch; 0 means 1 on a CPU and half of an "
        "accelerator's. Parts add up to the whole batch's gradient.",
    ),
    "negatives.count": Key(32, "negatives for each query", positive=True, at_most=2**20),
    "loss.temperature": Key(1.0, "the temperature of the negatives' weights", positive=True),
    "train.remove_one_hop": Key(
        False, "also removes every edge between a head and any of its candidates"
    ),
    "train.epoch_size": Key(0, "the facts sampled for an epoch; 0 takes all"),
    "eval.valid_queries": VALID_QUERIES,
}
DEFAULTS: Settings = {
    "model.dim": 32,
    "train.epochs": 20,
    "train.batch_size": 64,
    "train.learning_rate": 5e-3,
    "train.patience": 3,
    "eval.valid_queries": 2000,
    "eval.fit_triples": 1000,
    "eval.fit_queries": 1000,
}

_DENSE_GRAPH: Settings = {"model.dependent": True, "loss.temperature": 0.5}
_FREEBASE = _DENSE_GRAPH | {"train.remove_one_hop": True}

_SETTINGS: dict[str, Settings] = {
    # A large batch shares more background, and a decaying rate needs fewer epochs.
    "wn18rr": {"train.batch_size": 128, "train.epochs": 12, "train.decay": 0.8, "eval.every": 2},
    "fb15k237": _FREEBASE,
    "codex-m": _DENSE_GRAPH,
    "wn18rr-v1": {},
    "wn18rr-v2": {"train.epochs": 10},
    "wn18rr-v3": {"train.epochs": 10},
    "wn18rr-v4": {"train.epochs": 10},
    "fb15k237-v1": _FREEBASE,
    "fb15k237-v2": _FREEBASE | {"train.epochs": 6},
    "fb15k237-v3": _FREEBASE | {"train.epochs": 3},
    "fb15k237-v4": _FREEBASE | {"train.epochs": 2},
}
PRESETS = {name: {"data.name": name} | settings for name, settings in _SETTINGS.items()}

# On a dense graph an epoch takes a CPU hours, so these see part of one, through half the layers.
_SAMPLED: Settings = {
    "model.num_layers": 3,
    "negatives.count": 128,
    "train.batch_size": 32,
    "train.epochs": 8,
    "train.epoch_size": 8192,
    "train.decay": 0.7,
    "eval.every": 4,
}
SHORT = {name: PRESETS[name] | _SAMPLED for name in ("fb15k237", "codex-m")}
SHORT["wn18rr"] = PRESETS["wn18rr"] | {"train.epochs": 4}


METHOD = Method(
    "nbfnet",
    COMPLETION,
    KEYS,
    defaults=DEFAULTS,
    presets=PRESETS | {f"{name}-short": settings for name, settings in SHORT.items()},
    architecture=tuple(
        f"model.{name}" for name in ("dim", "num_layers", "message", "aggregator", "dependent")
    ),
)
get_config = METHOD.get_config
