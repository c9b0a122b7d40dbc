"""What to measure when a model is evaluated on other data than its run's."""

import dataclasses
import logging
from typing import Any

import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict

from kgjax.data import SPLITS, Data, KnowledgeGraph, Slot, Triples, load_graph
from kgjax.data.formats.reading import Reading
from kgjax.data.graph import PARTS
from kgjax.inference import labels
from kgjax.ops.answers import AnswerIndex

logger = logging.getLogger(__name__)


def reading_of(config: ConfigDict, trained: KnowledgeGraph) -> Reading:
    """How a run reads later files. If it has one relation, they need no column for it."""
    data = config.data
    relation = trained.relations.labels[0] if trained.num_relations == 1 else data.relation
    return Reading(data.columns, False, relation, data.where, data.ids)


def load_like(data: Data, reading: Reading, **options: Any) -> KnowledgeGraph:
    """Unsplit, and by the run's columns if the data has those names."""
    options = {"valid_fraction": 0, "test_fraction": 0} | options
    return load_graph(data, columns=reading, **options)


def on_known_entities(
    data: Data, split: str, trained: KnowledgeGraph, reading: Reading
) -> tuple[KnowledgeGraph, dict[str, Triples]]:
    """The run's graph with the data's split in place of its own, and the facts to filter.

    Data without such a split is measured whole, less the facts of the run's other splits.
    """
    other = load_like(data, reading)
    parts = {part: labels.translate(other, part, trained) for part in PARTS}
    triples = parts[split]
    if _is_unsplit(other):
        triples = parts["train"][~_was_used(other.train, other, split, trained)]
        logger.info("Measuring the %d facts that the run did not use.", len(triples))
    replaced: dict[str, Any] = {split: triples, f"{split}_negatives": parts[f"{split}_negatives"]}
    known = {name: np.concatenate([trained.split(name), parts[name]]) for name in SPLITS}
    return dataclasses.replace(trained, **replaced), known


def on_new_entities(
    data: Data, split: str, trained: KnowledgeGraph, split_options: dict[str, Any]
) -> KnowledgeGraph:
    """The data as a graph of its own, with the split that it brings or else one like the run's."""
    reading = split_options.get("columns") or Reading(required=False)
    other = load_like(data, reading)
    if _is_unsplit(other):
        # A run that held nothing out has no fraction to go by, so the default serves.
        fractions = {
            key: split_options.get(key) or 0.1 for key in ("valid_fraction", "test_fraction")
        }
        rule = {key: value for key, value in split_options.items() if key != "columns"}
        other = load_like(data, reading, **rule | fractions)
        triples = other.split(split)
        used = _was_used(triples, other, split, trained)
        parts: dict[str, Any] = {"train": np.concatenate([other.train, triples[used]])}
        return dataclasses.replace(other, **parts | {split: triples[~used]})
    measured = other.inductive if split == "test" and other.inductive else other
    if copies := _was_used(measured.split(split), measured, split, trained).sum():
        logger.warning("The run has already used %d of these %s triples.", copies, split)
    return other


def _is_unsplit(graph: KnowledgeGraph) -> bool:
    return not (len(graph.valid) or len(graph.test) or graph.inductive)


def _was_used(
    triples: Triples, graph: KnowledgeGraph, split: str, trained: KnowledgeGraph
) -> Bool[np.ndarray, " triples"]:
    """Which of a graph's triples are, by their labels, in another split of the run's graph."""
    ids = graph.renumber(triples, trained)
    used = np.concatenate([trained.split(name) for name in SPLITS if name != split])
    return (ids >= 0).all(axis=1) & AnswerIndex(used, Slot.TAIL).contains(np.maximum(ids, 0))
