"""From a benchmark's name or a folder to a graph."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from kgjax.data.graph import PARTS, KnowledgeGraph
from kgjax.data.vocabulary import Vocabulary


def load_data(
    source: str | os.PathLike | pd.DataFrame | KnowledgeGraph,
    *,
    split_seed: int = 0,
    valid_fraction: float = 0.1,
    test_fraction: float = 0.1,
) -> KnowledgeGraph:
    """Loads a folder of splits, given by its path or by its name in $KGJAX_DATA."""
    if isinstance(source, KnowledgeGraph):
        return source
    folder = Path(os.environ.get("KGJAX_DATA", "")) / source
    tables = {
        part: pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False, quoting=3)
        for part in PARTS
        if (path := folder / f"{part}.tsv.gz").exists()
    }
    tables["train"] = tables["train"].drop_duplicates()
    for split in ("valid", "test"):
        if 3 in (table := tables[split]):
            tables[split] = table[table[3] == "1"]
            tables[f"{split}_negatives"] = table[table[3] == "-1"]
    rows = pd.concat(tables.values())
    entities = Vocabulary(sorted({*rows[0].unique(), *rows[2].unique()}))
    relations = Vocabulary(sorted(rows[1].unique()), kind="relation")
    parts = {
        part: np.stack([entities.ids(t[0]), relations.ids(t[1]), entities.ids(t[2])], axis=1)
        for part, t in tables.items()
    }
    return KnowledgeGraph(entities, relations, **parts, entity_types=None, name=folder.name)
