"""The two tasks, and the keys that mean the same in every method that has them."""

from typing import Any

from kgjax.configs._declaration import Key, Keys, Method, Rerun, Settings, Task
from ml_collections import ConfigDict

_RANK_METRICS = ("mrr", "hits@1", "hits@3", "hits@10")
_METRIC = "the validation metric that picks the best model"

_EVERY_RUN: Keys = {
    "seed": Key(
        0, "sets the first weights, the examples' order and the negatives", at_most=2**32 - 1
    ),
    "data.name": Key("", "the data to train on, unless `--data` gives it", rerun=Rerun.LOCATES),
    "data.columns": Key("", "the head, relation and tail columns, by name or number"),
    "data.relation": Key("", "the relation of a table that has no column for one"),
    "data.where": Key("", "keeps the rows that meet conditions such as `rating>=4`"),
    "data.ids": Key(
        "",
        "`shared` if an id in both the head and tail columns is one entity, `separate` if it is "
        "two; unset, kgjax asks where there is doubt",
    ),
    "data.split_seed": Key(0, "chooses the split of data that brings none"),
    "data.valid_fraction": Key(0.1, "the share that validates, of the facts or of a pair's seeds"),
    "train.max_steps": Key(0, "a cap on each stage's steps; 0 is none", rerun=Rerun.MAY_CHANGE),
    "train.checkpoint_every": Key(
        0, "steps between checkpoints; 0 saves every two minutes", rerun=Rerun.MAY_CHANGE
    ),
    "eval.max_queries": Key(
        0, "caps every ranking and classification of the run, the final test too; 0 takes all"
    ),
}

COMPLETION = Task(
    "completion",
    _EVERY_RUN
    | {
        "data.test_fraction": Key(0.1, "the share of the facts that is kept for the test"),
        "data.split_by": Key("random", "`random`, `pair`, or `date` to hold out the latest facts"),
        "data.split_relations": Key("", "holds out facts of these relations only"),
        "data.exact_split": Key(
            False, "holds out exact fractions, though twins part and added data moves every fact"
        ),
        "data.date_column": Key("", "the column with each fact's date"),
        "train.focus": Key(
            0.2,
            "the share of an epoch that repeating the facts of `data.split_relations` gives them",
            at_most=0.9,
        ),
        "train.final_fit": Key(False, "ends with a second run on every fact"),
        "eval.metric": Key("mrr", _METRIC, choices=(*_RANK_METRICS, "accuracy")),
        "eval.filter": Key(
            "train,valid,test", "the splits whose facts are no rivals of an answer, or `none`"
        ),
        "eval.ties": Key(
            "mean", "an answer's rank among equal scores", choices=("mean", "best", "worst")
        ),
        "eval.unseen": Key(
            "rank",
            "whether entities that are in no training fact count, as answers and as candidates",
            choices=("rank", "skip"),
        ),
        "eval.filter_valid_by_test": Key(
            False, "filters validation ranks by test facts too, which lets those choose the model"
        ),
        "eval.fit_triples": Key(
            0, "caps the validation facts that set thresholds and `--base_rate`; 0 takes all"
        ),
        "eval.max_scores": Key(
            0, "lowers `eval.max_queries` to this many scores over the entities' number; 0 does not"
        ),
        "eval.fit_queries": Key(
            8000, "the most queries that the probabilities are fitted on", positive=True
        ),
    },
)

ALIGNMENT = Task(
    "alignment",
    _EVERY_RUN
    | {
        "data.seed_fraction": Key(
            -1.0,
            "the share of the links that is learned from; -1 is all of your own, and a fifth of "
            "a benchmark's",
        ),
        "image.encoder": Key(
            "timm/vgg16.tv_in1k",
            "VGG-16's name on Hugging Face, or a folder with its weights",
            rerun=Rerun.LOCATES,
        ),
        "image.size": Key(224, "the pixels along a picture's side, as the encoder sees it"),
        "eval.metric": Key("mrr", _METRIC, choices=(*_RANK_METRICS, "hits@5")),
    },
)

SCHEDULE: Keys = {
    "train.epochs": Key(100, "passes over the data", positive=True, rerun=Rerun.MAY_CHANGE),
    "train.patience": Key(
        5, "validations without a new best before stopping; 0 never stops", rerun=Rerun.MAY_CHANGE
    ),
    "eval.every": Key(1, "epochs between validations; 0 validates only at the end"),
}
DESCENT: Keys = SCHEDULE | {
    "train.batch_size": Key(512, "examples a step", positive=True),
    "train.learning_rate": Key(0.1, "the size of a step", positive=True),
    "train.decay": Key(1.0, "multiplies the rate after each epoch", positive=True, at_most=1),
}
DIM = Key(128, "coordinates of a vector; a complex one counts once", positive=True, at_most=2**16)
VALID_QUERIES = Key(4000, "the size of the fixed sample ranked during training; 0 ranks all")
TEXT_ENCODER = Key(
    "sentence-transformers/all-MiniLM-L6-v2",
    "a BERT's name on Hugging Face, or a folder with `config.json`, `model.safetensors` and a "
    "tokenizer",
    rerun=Rerun.LOCATES,
)


def build_config(
    method: str, keys: dict[str, Key | Any], presets: dict[str, Settings], preset: str
) -> ConfigDict:
    """The config of a model that needs no declaration. A key may be given as just its value."""
    declared = {
        name: key if isinstance(key, Key) else Key(key, free=True) for name, key in keys.items()
    }
    return Method(method, COMPLETION, declared, presets=presets).get_config(preset)
