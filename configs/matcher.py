"""The matcher: text, values, matched neighbours and pictures. The default for a pair."""

import dataclasses

from kgjax.configs._declaration import Key, Keys, Method, Rerun, Settings
from kgjax.configs._pairs import BENCHMARKS
from kgjax.configs._shared import ALIGNMENT, SCHEDULE, TEXT_ENCODER

KEYS: Keys = SCHEDULE | {
    "channels.neighbours": Key(True, "compares matched neighbours"),
    "channels.values": Key(True, "compares attribute values"),
    "channels.profiles": Key(True, "asks whether two entities are of one kind"),
    "channels.names": Key(True, "compares names and descriptions"),
    "channels.meaning": Key(
        "auto",
        "compares what names mean, through `text.encoder`; `auto` does if the two sides write in "
        "different scripts",
        choices=("auto", "true", "false"),
    ),
    "text.encoder": dataclasses.replace(
        TEXT_ENCODER, default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    ),
    "channels.images": Key(True, "compares pictures"),
    "channels.ermf": Key(
        "", "an ERMF run on the same pair and split, whose embeddings join in", rerun=Rerun.LOCATES
    ),
    "model.candidates": Key(20, "candidates for each entity", positive=True, at_most=1000),
    "model.accept": Key(0.2, "the least probability with which a round accepts a pair", at_most=1),
    "model.self_taught": Key(
        True,
        "finds seeds, reads text and learns from every candidate; false learns from the "
        "validation links alone, and so needs them",
    ),
    "eval.folds": Key(
        3, "the folds that cross-validate a pair with no test links; 0 holds `valid` out instead"
    ),
}
DEFAULTS: Settings = {"train.epochs": 6, "train.patience": 0, "eval.every": 0}

# The benchmarks' names give their answers away.
PRESETS = {name: settings | {"channels.names": False} for name, settings in BENCHMARKS.items()}


METHOD = Method("matcher", ALIGNMENT, KEYS, defaults=DEFAULTS, presets=PRESETS)
get_config = METHOD.get_config
