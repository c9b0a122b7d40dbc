"""Brings what an earlier release stored up to today's format. No other code knows of old ones."""

import json
from collections.abc import Sequence
from typing import Any

import jax

from kgjax.configs import Settings, declaration, nest, settings_of

# The version of every JSON record that kgjax stores, and of the arrays that go with it.
FORMAT_VERSION = 2

# For each key that format 1 lacks, the value under which its runs behave as they did, by task.
_FORMAT_1_BEHAVIOUR: dict[str, Settings] = {
    "completion": {
        "data.exact_split": True,
        "eval.filter_valid_by_test": True,
        "eval.filter": "train,valid,test",
        "eval.ties": "mean",
        "eval.unseen": "rank",
        "eval.fit_queries": 1000,
        "eval.max_scores": 0,
        "train.focus": 0.0,
    },
    "alignment": {},
}
_FORMAT_1_READING: Settings = {"data.relation": "", "data.where": "", "data.ids": "shared"}
_FORMAT_1_EMBEDDING: Settings = {"train.answers_together": 1}
_DENSE_PRESETS = ("fb15k237", "codex-m")
_FORMAT_1_METHODS: dict[str, Settings] = {
    "ermf": {
        "fusion.kind": "three_levels",
        "fusion.weighed_on": "seeds",
        "eval.csls": 0,
        "loss.negative_weight": 30.0,
    },
    "matcher": {
        "channels.meaning": "false",
        "text.encoder": "",
        "model.self_taught": False,
        "eval.folds": 0,
    },
    "nbfnet": {"train.epoch_size": 0},
    "akd_kgc": {
        "teacher.train.epoch_size": 0,
        "loss.weighting": "adaptive",
        "text.top_layers": 1,
        "text.pools": 0,
        "text.held_out": 0.0,
        "student.width": 0,
        "student.states": True,
        "student.trust": False,
        "cache.examples": 200_000,
    },
}


def upgrade(record: dict[str, Any], earlier_stages: Sequence[str] = ()) -> dict[str, Any]:
    """A stored record as this release would have written it.

    Args:
      record: a run's, a sweep's or a model's JSON; a config that stands alone; or a checkpoint's
        progress, with or without its `arrays`.
      earlier_stages: for a checkpoint, the names of the stages before its own.
    """
    if record.get("kgjax_format", 1) == 1:
        record = _from_format_1(record, earlier_stages)
    return record


def _from_format_1(record: dict[str, Any], earlier_stages: Sequence[str]) -> dict[str, Any]:
    if "method" in record:
        # A sweep's best_config.json had no version. A file that a person wrote has fewer keys.
        is_whole = {"seed", "data", "train", "eval"} <= set(record) and "max_steps" in record[
            "train"
        ]
        config = _from_format_1({"config": record}, ())["config"] if is_whole else record
        return config | {"kgjax_format": 2}
    if "identity" in record:
        config, fingerprint = json.loads(record["identity"])
        record = {"config": config, "data_fingerprint": fingerprint}
    record = record | {"kgjax_format": 2}
    if "config" in record:
        settings = settings_of(record["config"])
        task = declaration(settings["method"]).task.name
        added = _FORMAT_1_READING | _FORMAT_1_BEHAVIOUR[task]
        if "train.relation_cap" in settings:
            added |= _FORMAT_1_EMBEDDING
        if "model.inverse_relations" in settings:
            added["model.penalty_power"] = 3 if settings["method"] == "complex" else 2
        added |= _FORMAT_1_METHODS.get(settings["method"], {})
        if "text.fine_tune" in settings:
            added["text.tune"] = "full" if settings["text.fine_tune"] else "adapters"
        if settings["method"] == "ermf" and settings["loss.kind"] == "contrastive":
            record["mended"] = "loss.kind=contrastive took one negative, and now takes all pairs"
        record |= {"config": nest(added | settings), "added_keys": list(added)}
        record |= {"task": task, "preset": None, "names_entities": False}
        # These two presets have since changed too much for a rerun to know their runs by likeness.
        if settings.get("contrast.batch_size") == 1024 and settings["data.name"] in _DENSE_PRESETS:
            record["preset"] = settings["data.name"]
    if "earlier_steps" in record:
        record["earlier_steps"] = dict(zip(earlier_stages, record["earlier_steps"], strict=False))
    if "arrays" in record:
        # Optimisers' states were in tuples, and a sharded table's folder was its leaf's number.
        leaves = jax.tree.leaves_with_path(record["arrays"])
        paths = [jax.tree_util.keystr(path, simple=True, separator="/") for path, _ in leaves]
        names = ["/".join(part for part in path.split("/") if not part.isdigit()) for path in paths]
        record["arrays"] = {name: leaf for name, (_, leaf) in zip(names, leaves, strict=True)}
        record["table_folders"] = {name: str(index) for index, name in enumerate(names)}
    return record
