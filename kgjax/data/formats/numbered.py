"""Triples that are already ids: arrays, and the folders that PyKEEN saves. The ids stay."""

import dataclasses
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kgjax.data.formats.columns import COLUMNS
from kgjax.data.formats.files import read_utf8
from kgjax.data.graph import KnowledgeGraph, Slot, check_ids
from kgjax.data.keys import without_repeats
from kgjax.data.vocabulary import Vocabulary
from kgjax.errors import KgjaxError

_TRIPLES = "numeric_triples.tsv.gz"
_PYKEEN_SPLITS = {"training": "train", "validation": "valid", "testing": "test"}
# Every id below the largest gets a row, so ids may be only this much more than those in use.
_MOST_SPARE_IDS, _SPARSEST = 10_000, 10


def from_ids(
    parts: Mapping[str, Any], name: str = "", labels: Mapping[str, list[str]] | None = None
) -> KnowledgeGraph:
    """Without `labels` for `entity` and `relation`, each id is its own label."""
    most, arrays = np.iinfo(np.int32).max, {}
    for part, triples in parts.items():
        try:
            arrays[part] = check_ids(triples, most, most)
        except (KgjaxError, ValueError) as error:
            raise KgjaxError(f"{part}: {error} For labels, use a DataFrame.") from None
    every, vocabularies = np.concatenate(list(arrays.values())), []
    for kind, ids in (("entity", every[:, ::2]), ("relation", every[:, Slot.RELATION])):
        texts = (labels or {}).get(kind) or _counted(kind, ids)
        vocabularies.append(Vocabulary(texts, kind=kind))
    graph = KnowledgeGraph(*vocabularies, **arrays, name=name)  # type: ignore[arg-type, misc]
    train = without_repeats(graph.train, graph.num_entities, graph.num_relations)
    return dataclasses.replace(graph, train=train, dropped_repeats=len(graph.train) - len(train))


def _counted(kind: str, ids: np.ndarray) -> list[str]:
    size = int(ids.max(initial=-1)) + 1
    if size > _MOST_SPARE_IDS and size > _SPARSEST * (used := len(np.unique(ids))):
        raise KgjaxError(
            f"The {kind} ids go up to {size - 1:,}, and only {used:,} are used. Number them from "
            "0, or pass a DataFrame, whose cells are taken as labels."
        )
    return list(map(str, range(size)))


def pykeen_folders(folder: Path) -> dict[str, Path]:
    """By split, what PyKEEN saved of a data set, a triples factory or a pipeline's result."""
    for train in (folder, folder / "training_triples"):
        if (train / _TRIPLES).is_file():
            return {"train": train}
    found = {split: folder / name for name, split in _PYKEEN_SPLITS.items()}
    found = {split: path for split, path in found.items() if (path / _TRIPLES).is_file()}
    return found if "train" in found else {}


def read_pykeen(folders: Mapping[str, Path], name: str) -> KnowledgeGraph:
    """The pickled `.pth` files beside the tables are never opened."""
    labels = {split: _labels(folder) for split, folder in folders.items()}
    for split in (split for split in labels if labels[split] != labels["train"]):
        raise KgjaxError(f"{folders[split]} numbers its labels otherwise than {folders['train']}.")
    parts = {x: _read(path / _TRIPLES, COLUMNS, int).to_numpy() for x, path in folders.items()}
    return from_ids(parts, name, labels["train"])


def _labels(folder: Path) -> dict[str, list[str]]:
    found = {}
    for kind in ("entity", "relation"):
        if (path := folder / f"{kind}_to_id.tsv.gz").is_file():
            rows = _read(path, ("id", "label"), {"id": int, "label": str}).sort_values("id")
            if not np.array_equal(rows["id"], np.arange(len(rows))):
                raise KgjaxError(f"{path}: the ids do not run from 0 to {len(rows) - 1}.")
            found[kind] = rows["label"].tolist()
    return found


def _read(path: Path, columns: Sequence[str], kinds: Any) -> pd.DataFrame:
    try:
        text = io.BytesIO(read_utf8(path))
        return pd.read_csv(text, sep="\t", dtype=kinds, na_filter=False)[list(columns)]
    except (ValueError, KeyError, OverflowError) as error:
        raise KgjaxError(f"{path} is not as PyKEEN writes it: {error}") from None
