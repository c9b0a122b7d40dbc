"""What a user should know of their data before training on it."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kgjax.data.formats import ledger
from kgjax.data.formats.archives import without_scratch
from kgjax.data.graph import SPLITS, KnowledgeGraph, Triples
from kgjax.data.keys import without_repeats
from kgjax.data.loading import Data, load_data
from kgjax.data.pairs import SIDES, GraphPair
from kgjax.data.splits.audit import audit_split
from kgjax.data.splits.flags import split_flags
from kgjax.data.splits.twins import FactsByPair
from kgjax.data.statistics import RelationType, relation_types
from kgjax.data.training_time import in_words, training_seconds
from kgjax.data.vocabulary import Vocabulary

_MOST_LISTED = 20
_LEAST_SHARE = 0.8
# Facts for each entity, below which paths beat embeddings and are cheap to follow.
_SPARSE = 5
_MOST_FACTS_FOR_PATHS = 200_000


def inspect(source: Data, **reading: Any) -> dict[str, Any]:
    """Counts, oddities and advice, as plain values that JSON can hold. Nothing is held out.

    Args:
      source: anything that `load_data` takes.
      **reading: `columns`, `relation`, `where`, `ids` and `entities`, as `load_data` takes them.

    Examples:
      >>> inspect("world")["relations"]
      7
    """
    with ledger.recording() as files:
        data = load_data(source, valid_fraction=0, test_fraction=0, seed_fraction=1, **reading)
    found = _graph(data) | _advice(data) if isinstance(data, KnowledgeGraph) else _pair(data)
    seconds = training_seconds(data)
    return found | {
        "default_training_seconds": seconds,
        "default_training_time": f"up to about {in_words(seconds)} on two CPU cores",
        "files": _by_short_name(files),
    }


def _by_short_name(files: ledger.Ledger) -> ledger.Ledger:
    """Without the folders that all the paths share, which may be a cache's."""
    paths = {name: Path(without_scratch(name)) for name in files}
    levels = zip(*(path.parent.parts for path in paths.values()), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    return {"/".join(path.parts[shared:]): files[name] for name, path in paths.items()}


def _pair(data: GraphPair) -> dict[str, Any]:
    sides: dict[str, Any] = {
        name: _graph(side.graph)
        | {"attributes": len(side.attributes.vocabulary), "coverage": side.coverage()}
        for name, side in zip(SIDES, data.sides, strict=True)
    }
    links = np.concatenate([data.split(split) for split in SPLITS])
    totals = {
        key: sum(side[key] for side in sides.values())
        for key in ("entities", "relations", "triples")
    }
    shared = np.any([pd.Series(ids).duplicated(keep=False) for ids in links.T], axis=0)
    advice = {"method": "matcher", "why": "This is a pair of graphs."}
    return (
        totals | {"links": len(links), "links_not_one_to_one": int(shared.sum())} | sides | advice
    )


def _graph(graph: KnowledgeGraph) -> dict[str, Any]:
    known, entities = graph.known, graph.entities
    facts = without_repeats(known, graph.num_entities, graph.num_relations)
    degrees = np.bincount(facts[:, ::2].ravel(), minlength=graph.num_entities)
    kinds = np.bincount(relation_types(facts, graph.num_relations), minlength=len(RelationType))
    described = {
        "with_name": entities.names,
        "with_description": entities.descriptions,
        "with_type": graph.entity_types,
    }
    held_out = [split for split in SPLITS[1:] if len(graph.split(split))]
    return {
        "entities": graph.num_entities,
        "relations": graph.num_relations,
        "triples": len(facts),
        "splits": {split: len(graph.split(split)) for split in ("train", *held_out)},
        "duplicates": graph.dropped_repeats + len(known) - len(facts),
        "self_loops": int((facts[:, 0] == facts[:, 2]).sum()),
        "degrees": {
            "mean": round(float(degrees.mean()), 2),
            "median": float(np.median(degrees)),
            "max": int(degrees.max()),
            "hub": entities.labels[degrees.argmax()],
            "entities_with_one_fact": int((degrees == 1).sum()),
        },
        "relation_types": {str(kind): int(kinds[kind]) for kind in RelationType},
        "coverage": {name: 0 if x is None else sum(map(bool, x)) for name, x in described.items()},
        "similar_entity_labels": _look_alikes(entities),
        "similar_relation_labels": _look_alikes(graph.relations),
        **_twin_relations(facts, graph),
        "leaks": {split: audit_split(graph, split) for split in held_out},
        "flags": [flag for split in held_out for flag in split_flags(graph, split)],
    } | ({"inductive": _graph(graph.inductive)} if graph.inductive else {})


def _look_alikes(vocabulary: Vocabulary) -> dict[str, Any]:
    """Labels that differ only in letter case, spaces or underscores."""
    labels = pd.Series(vocabulary.labels, dtype="string[pyarrow]")
    keys = labels.str.lower().str.replace("[\\s\u00a0_]+", "", regex=True)
    twins = keys[keys.duplicated(keep=False)]
    examples = [labels[twins.index[twins == key]].tolist() for key in twins.unique()[:_MOST_LISTED]]
    return {"count": twins.nunique(), "examples": examples}


def _twin_relations(facts: Triples, graph: KnowledgeGraph) -> dict[str, Any]:
    """Relations most of whose pairs of entities are also another's, or their own reversed."""
    overlaps = FactsByPair.of(facts, graph.num_entities, graph.num_relations).overlaps
    with_itself, found = overlaps.relation == overlaps.other, {}
    for name, is_of_kind, named in (
        ("mirrored", with_itself, 1),
        ("inverse", overlaps.is_reversed & ~with_itself, 2),
        ("overlapping", ~overlaps.is_reversed, 2),
    ):
        kept = np.flatnonzero(is_of_kind & (overlaps.share >= _LEAST_SHARE))
        largest = kept[np.argsort(-overlaps.facts[kept], kind="stable")][:_MOST_LISTED]
        ids = np.column_stack([overlaps.relation, overlaps.other])[largest, :named]
        examples = [
            [*graph.relations.labels[relations], round(float(share), 2)]
            for relations, share in zip(ids, overlaps.share[largest], strict=True)
        ]
        found[f"{name}_relations"] = {"count": len(kept), "examples": examples}
    return found


def _advice(graph: KnowledgeGraph) -> dict[str, str]:
    density = len(graph.known) / graph.num_entities
    descriptions = graph.entities.descriptions
    is_described = descriptions is not None and np.mean(descriptions != "") >= 0.5
    if graph.inductive:
        why = "The test is on new entities, which only paths can rank."
    elif is_described and density < _SPARSE and len(graph.known) <= _MOST_FACTS_FOR_PATHS:
        why = f"With {density:.1f} facts an entity, the facts alone say little."
    else:
        return {"method": "blend", "why": "An embedding and rules together suit most graphs."}
    if is_described:
        return {"method": "akd_kgc", "why": f"{why} Most entities also have descriptions."}
    return {"method": "nbfnet", "why": why}
