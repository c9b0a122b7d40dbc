"""The portable `model/` folder. It holds no pickle and no outside path."""

import dataclasses
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Float, PyTree

from kgjax.data.graph import PARTS, KnowledgeGraph
from kgjax.data.vocabulary import Vocabulary
from kgjax.errors import KgjaxError
from kgjax.storage.files import FORMAT_VERSION, local_path, read_versioned_json, write_json

_MANIFEST = "model.json"


@dataclasses.dataclass(frozen=True, eq=False)
class SavedModel:
    """All that answering queries takes. Without validation data, nothing was there to fit."""

    config: dict[str, Any]
    weights: PyTree
    graph: KnowledgeGraph
    thresholds: Float[np.ndarray, " relations"] | None
    calibration: Float[np.ndarray, "slots 2"] | None


def write_model(folder: Path, model: SavedModel) -> None:
    """Replaces the folder only once its successor is whole."""
    partial, previous = (folder.with_name(f".{folder.name}.{tag}") for tag in ("partial", "old"))
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    graph = model.graph
    fitted = {"thresholds": model.thresholds, "calibration": model.calibration}
    arrays = {
        "weights": flatten_dict(model.weights, sep="/"),
        "facts": {part: getattr(graph, part) for part in PARTS},
        "fitted": {name: array for name, array in fitted.items() if array is not None},
    }
    for name, named in arrays.items():
        contiguous = {key: np.ascontiguousarray(array) for key, array in named.items()}
        (partial / f"{name}.safetensors").write_bytes(safetensors.numpy.save(contiguous))
    _write_labels(partial / "entities.parquet", graph.entities, graph.entity_types)
    _write_labels(partial / "relations.parquet", graph.relations, None)
    write_json(partial / _MANIFEST, {"kgjax_format": FORMAT_VERSION, "config": model.config})

    if folder.exists():
        shutil.rmtree(previous, ignore_errors=True)
        folder.rename(previous)
    partial.rename(folder)
    shutil.rmtree(previous, ignore_errors=True)


def read_model(path: str | os.PathLike) -> SavedModel:
    """Reads a model folder, or the one in a work folder."""
    folder = local_path(path)
    if not (folder / _MANIFEST).exists():
        if (folder / "model" / _MANIFEST).exists():
            return read_model(folder / "model")
        unfinished = (folder / "checkpoints").exists()
        advice = "Run its train command again to finish it." if unfinished else "Train one first."
        raise KgjaxError(f"{path} holds no trained model. {advice}")
    manifest = read_versioned_json(folder / _MANIFEST)
    try:
        weights, facts, fitted = (
            safetensors.numpy.load_file(folder / f"{name}.safetensors")
            for name in ("weights", "facts", "fitted")
        )
        entities, types = _read_labels(folder / "entities.parquet", "entity")
        relations, _ = _read_labels(folder / "relations.parquet", "relation")
    except (OSError, safetensors.SafetensorError, pa.ArrowException) as error:
        raise KgjaxError(f"The model in {folder} is incomplete or damaged: {error}") from None
    config = manifest["config"]
    graph = KnowledgeGraph(
        entities, relations, entity_types=types, name=config["data"]["name"], **facts
    )
    weights = unflatten_dict(weights, sep="/")
    return SavedModel(config, weights, graph, fitted.get("thresholds"), fitted.get("calibration"))


def _write_labels(path: Path, vocabulary: Vocabulary, types: tuple | None) -> None:
    columns = {"label": vocabulary.labels, "name": vocabulary.names, "types": types}
    pq.write_table(
        pa.table({k: column for k, column in columns.items() if column is not None}), path
    )


def _read_labels(path: Path, kind: str) -> tuple[Vocabulary, tuple | None]:
    table = pq.ParquetFile(path).read()
    columns = {name: table[name].to_numpy() for name in table.column_names}
    types = tuple(map(tuple, columns["types"])) if "types" in columns else None
    return Vocabulary(columns["label"], columns.get("name"), kind), types
