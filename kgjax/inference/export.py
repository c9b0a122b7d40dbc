"""A model's vectors and splits as files for other programs."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from flax import traverse_util
from jaxtyping import Float, PyTree
from ml_collections import ConfigDict

from kgjax.configs import declaration
from kgjax.data import SPLITS, KnowledgeGraph, Slot, Vocabulary
from kgjax.data.formats.columns import COLUMNS
from kgjax.data.graph import PARTS
from kgjax.data.vocabulary import Texts
from kgjax.errors import KgjaxError
from kgjax.inference.aligner import Aligner
from kgjax.inference.export_folder import check_folder, replacing_export
from kgjax.inference.model import Model
from kgjax.methods import nesting
from kgjax.methods.embedding.scorer import build_model
from kgjax.models.embedding import TABLES
from kgjax.storage.files import write_json

logger = logging.getLogger(__name__)

Vectors = Float[np.ndarray, "rows width"]
Tables = dict[str, tuple[Vocabulary, Vectors]]

_ROWS_PER_BLOCK = 4096
# The labels of an .npz file may take this many bytes, or this many for each of their characters.
_FREE_PADDING_BYTES, _MOST_PADDING = 2**27, 100
_ON_ONE_LINE = str.maketrans("\t\r\n", "   ")
_PROJECTOR = """embeddings {{
  tensor_name: "{0}"
  tensor_path: "{0}.tsv"
  metadata_path: "{0}_labels.tsv"
}}
"""


def export(model: Model | Aligner, folder: str | os.PathLike) -> list[Path]:
    """Writes each table of vectors as Parquet, `.npz` and projector files, and the splits.

    An embedding model adds what its scores need: the formula, and any inverse relations.

    Args:
      model: what `load_model` returns.
      folder: a new folder, or that of an earlier export.

    Examples:
      >>> export(model, scratch / "vectors")[0].name
      'entities.npz'
    """
    if not isinstance(model, Model | Aligner):
        raise KgjaxError(f"Export takes what kgjax.load_model returns, not {model!r:.60}.")
    path = check_folder(folder)
    with replacing_export(path, model.config.data.name) as scratch:
        tables = model.embeddings()
        _write_projector(scratch / "projector", tables)
        method = declaration(model.config.method)
        config, weights = nesting.leader_of(method, model.config, model.weights)
        if isinstance(model, Model) and declaration(config.method).package == "embedding":
            tables |= _inverse_relations(weights, model.graph.relations)
            _write_dense(scratch / "dense.npz", weights)
            _write_scoring(scratch / "scoring.json", config, model.graph)
        for name, (vocabulary, vectors) in tables.items():
            _write_table(scratch / name, vocabulary, vectors)
        for part, rows in _splits(model):
            rows.to_parquet(scratch / f"{part}.parquet", index=False)
        return [path / entry.name for entry in sorted(scratch.iterdir())]


def _inverse_relations(weights: PyTree, relations: Vocabulary) -> Tables:
    rows = np.asarray(weights["relations"])[len(relations) :]
    return {"inverse_relations": (relations, rows)} if len(rows) else {}


def _write_dense(path: Path, weights: PyTree) -> None:
    if dense := {name: x for name, x in weights.items() if name not in TABLES}:
        np.savez(path, **traverse_util.flatten_dict(dense, sep="/"))


def _write_scoring(path: Path, config: ConfigDict, graph: KnowledgeGraph) -> None:
    embedding = build_model(config, graph)
    direct = "h = entities[head], r = relations[relation], t = entities[tail]"
    inverse = "h = entities[tail], r = inverse_relations[relation], t = entities[head]"
    scoring = {
        "method": config.method,
        "settings": config.model.to_dict(),
        "score": embedding.formula,
        "tail_queries": direct,
        "head_queries": inverse if embedding.inverse_relations else direct,
    }
    write_json(path, scoring)


def _texts(vocabulary: Vocabulary) -> dict[str, Texts]:
    names = {} if vocabulary.names is None else {"name": vocabulary.names}
    return {"label": vocabulary.labels} | names


def _write_table(stem: Path, vocabulary: Vocabulary, vectors: Vectors) -> None:
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    table = pa.table(_texts(vocabulary) | {"vector": lists})
    pq.write_table(table, stem.with_suffix(".parquet"), use_dictionary=False)
    # Without pickle, NumPy gives every label four bytes for each character of the longest.
    lengths = np.fromiter(map(len, vocabulary.labels), int)
    if 4 * lengths.max() * len(lengths) <= max(_FREE_PADDING_BYTES, _MOST_PADDING * lengths.sum()):
        np.savez(stem.with_suffix(".npz"), labels=vocabulary.labels.astype(str), vectors=vectors)
    else:
        logger.warning(
            "One label has %d characters, and NumPy would pad all to that length. So %s.npz has "
            "only the vectors; the labels are in %s.parquet, in the same order.",
            *(lengths.max(), stem.name, stem.name),
        )
        np.savez(stem.with_suffix(".npz"), vectors=vectors)


def _write_projector(folder: Path, tables: Tables) -> None:
    folder.mkdir()
    for name, (vocabulary, vectors) in tables.items():
        _write_vectors(folder / f"{name}.tsv", vectors)
        texts = _texts(vocabulary)
        # The projector expects a header only if there are several columns.
        rows = [list(texts)] * (len(texts) > 1) + list(zip(*texts.values(), strict=True))
        lines = ("\t".join(text.translate(_ON_ONE_LINE) for text in row) + "\n" for row in rows)
        (folder / f"{name}_labels.tsv").write_text("".join(lines), "utf-8")
    (folder / "projector_config.pbtxt").write_text("".join(map(_PROJECTOR.format, tables)))


def _write_vectors(path: Path, vectors: Vectors) -> None:
    """Spelling the numbers is most of an export's time, so threads share the rows."""
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")

    def spelled(start: int) -> pa.Buffer:
        columns, text = vectors[start : start + _ROWS_PER_BLOCK].T.copy(), pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(dict(zip(names, columns, strict=True))), text, options)
        return text.getvalue()

    names = list(map(str, range(vectors.shape[1])))
    with ThreadPoolExecutor(pa.cpu_count()) as threads, path.open("wb") as file:
        file.writelines(threads.map(spelled, range(0, len(vectors), _ROWS_PER_BLOCK)))


def _splits(model: Model | Aligner) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each split by label, and the false triples that came with the data."""
    if isinstance(model, Aligner):
        left, right = (side.graph.entities.labels for side in model.pair.sides)
        for split in SPLITS:
            links = model.pair.split(split)
            yield split, pd.DataFrame({"left": left[links[:, 0]], "right": right[links[:, 1]]})
        return
    for part in PARTS:
        if len(triples := getattr(model.graph, part)) or part in SPLITS:
            columns = (model.graph.vocabulary(slot).labels[triples[:, slot]] for slot in Slot)
            yield part, pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
