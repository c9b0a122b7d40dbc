"""Rank metrics for groups of queries."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kgjax.data import KnowledgeGraph, RelationType, Slot, Triples, relation_types
from kgjax.data.keys import Ids
from kgjax.evaluation.ranking import Ranks, rank_metrics

_DEGREES = (0, 1, 2, 5, 10, 30, 100, 1000)


def breakdown(
    graph: KnowledgeGraph, triples: Triples, ranks: Ranks, baselines: Mapping[str, Ranks]
) -> dict[str, dict[str, Any]]:
    """`ranks` has those of all the triples' heads, and then those of their tails.

    Each group also gets the MRR of each of the `baselines`, as `NAME_mrr`.
    """
    others = {f"{name}_mrr": 1 / found.filtered for name, found in baselines.items()}
    relations, answers = np.tile(triples[:, Slot.RELATION], 2), triples[:, ::2].T.ravel()
    degrees = np.bincount(graph.train[:, ::2].ravel(), minlength=graph.num_entities)[answers]
    spans = [
        f"{low}-{high - 1}" if high > low + 1 else str(low)
        for low, high in itertools.pairwise(_DEGREES)
    ]
    sides, side_names = np.repeat([0, 1], len(triples)), ["head", "tail"]
    kinds = relation_types(graph.train, graph.num_relations)[relations]
    # Each query's group, and the groups' names.
    groups: dict[str, tuple[Ids, Sequence | np.ndarray]] = {
        "side": (sides, side_names),
        "relation_type": (kinds, list(RelationType)),
        "side_and_relation_type": (
            sides * len(RelationType) + kinds,
            [f"{side} {kind}" for side in side_names for kind in RelationType],
        ),
        "relation": (relations, graph.relations.labels),
        "answer_degree": (
            np.searchsorted(_DEGREES, degrees, "right") - 1,
            [*spans, f"{_DEGREES[-1]}+"],
        ),
    }
    if graph.entity_types:
        firsts = [next(iter(graph.entity_types[answer]), "no type") for answer in answers]
        groups["answer_type"] = pd.factorize(np.array(firsts, object), sort=True)
    return {
        by: {
            str(names[group]): rank_metrics(ranks.filtered[rows])
            | {name: float(values[rows].mean()) for name, values in others.items()}
            | {"raw": rank_metrics(ranks.raw[rows])}
            for group, rows in sorted(pd.Series(ids).groupby(ids).indices.items())
        }
        for by, (ids, names) in groups.items()
    }
