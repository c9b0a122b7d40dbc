"""Paths of ids as a table that people can read."""

import itertools
from collections.abc import Sequence

import pandas as pd

from kgjax.data import KnowledgeGraph
from kgjax.ops.paths import Path


def path_table(paths: Sequence[Path], graph: KnowledgeGraph) -> pd.DataFrame:
    """A row for each path. An arrow points the way its fact does, so no inverse is shown."""
    labels, names = graph.entities.labels, graph.entities.names

    def shown(node: int) -> str:
        has_name = names is not None and names[node] not in ("", labels[node])
        return f"{labels[node]} ({names[node]})" if names is not None and has_name else labels[node]

    rows = []
    for weight, nodes, types in paths:
        text, facts = shown(nodes[0]), []
        for (start, end), kind in zip(itertools.pairwise(nodes), types, strict=True):
            is_inverse, relation = divmod(kind, graph.num_relations)
            label = graph.relations.labels[relation]
            text += (f" <-[{label}]- " if is_inverse else f" -[{label}]-> ") + shown(end)
            head, tail = (end, start) if is_inverse else (start, end)
            facts.append((labels[head], label, labels[tail]))
        rows.append((weight, text, facts))
    return pd.DataFrame(rows, columns=["weight", "path", "facts"])
