"""The portable `model/` folder. It holds no pickle and no outside path."""

import dataclasses
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from etils import epy
from jaxtyping import Float, PyTree
from safetensors import SafetensorError
from safetensors.numpy import load_file

from kgjax.configs import ALIGNMENT, COMPLETION
from kgjax.data.attributes import Attributes
from kgjax.data.graph import PARTS, SPLITS, KnowledgeGraph
from kgjax.data.images import Images
from kgjax.data.pairs import SIDES, GraphPair, Side
from kgjax.data.vocabulary import Vocabulary
from kgjax.errors import KgjaxError
from kgjax.runtime.remote import Mirror, is_remote
from kgjax.storage.files import (
    local_path,
    read_arrays,
    read_versioned_json,
    write_arrays,
    write_json,
)
from kgjax.storage.sharded_tables import StoredRows, is_sharded, write_rows
from kgjax.storage.upgrade import FORMAT_VERSION

# Flax is slow to import, and aligning two files with no work folder does not need it.
with epy.lazy_imports():
    from flax import traverse_util

MANIFEST = "model.json"
_ROWS = "rows"
_PREFIXES = b"prefixes"


@dataclasses.dataclass(frozen=True, eq=False)
class SavedModel:
    """All that answering queries takes. Without validation data, nothing was there to fit."""

    config: dict[str, Any]
    weights: PyTree
    graph: KnowledgeGraph | GraphPair
    thresholds: Float[np.ndarray, " relations"] | None = None
    calibration: Float[np.ndarray, "slots 2"] | None = None
    # What the default probability is computed from. A model of format 1 has none.
    chances: Mapping[str, Any] | None = None
    # Some of its scores, if a user's code made them.
    witness: Float[np.ndarray, "ways scores"] | None = None


def write_model(folder: Path, model: SavedModel) -> None:
    """Replaces the folder only once its successor is whole. `write_tables` must follow."""
    partial, previous = (folder.with_name(f".{folder.name}.{tag}") for tag in ("partial", "old"))
    if previous.exists() and not folder.exists():
        # A run was killed between the two renames below.
        previous.rename(folder)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    fitted = {
        "thresholds": model.thresholds,
        "calibration": model.calibration,
        "witness": model.witness,
    }
    fitted |= traverse_util.flatten_dict({"chances": dict(model.chances or {})}, sep="/")
    weights, tables = traverse_util.flatten_dict(model.weights, sep="/"), _sharded_tables(model)
    if tables:
        (partial / _ROWS).mkdir()
    write_arrays(
        partial / "weights.safetensors", {k: v for k, v in weights.items() if k not in tables}
    )
    write_arrays(partial / "fitted.safetensors", fitted)
    if isinstance(model.graph, GraphPair):
        _write_pair(partial, model.graph)
    else:
        _write_graph(partial, model.graph)
    task = ALIGNMENT if isinstance(model.graph, GraphPair) else COMPLETION
    manifest = {"task": task.name, "config": model.config, "sharded": list(tables)}
    write_json(partial / MANIFEST, {"kgjax_format": FORMAT_VERSION} | manifest)

    if folder.exists():
        # Whatever else a user keeps there, such as a model card, stays.
        ours = {path.name for path in partial.iterdir()}
        shutil.copytree(
            folder,
            partial,
            symlinks=True,
            dirs_exist_ok=True,
            ignore=lambda parent, _: ours if Path(parent) == folder else (),
        )
        shutil.rmtree(previous, ignore_errors=True)
        folder.rename(previous)
    partial.rename(folder)
    shutil.rmtree(previous, ignore_errors=True)


def write_tables(folder: Path, model: SavedModel) -> None:
    """Each host adds its own rows of the weights that are sharded over the devices."""
    for name, table in _sharded_tables(model).items():
        assert isinstance(model.graph, KnowledgeGraph)
        write_rows(folder / _ROWS / name, table, model.graph.num_entities)


def _sharded_tables(model: SavedModel) -> dict[str, jax.Array]:
    weights = traverse_util.flatten_dict(model.weights, sep="/")
    return {name: table for name, table in weights.items() if is_sharded(table)}


def read_model(path: str | os.PathLike) -> SavedModel:
    """Reads a model folder, or the one in a work folder."""
    if is_remote(path):
        # A work folder's checkpoints need not come along.
        inner = Mirror(f"{os.fspath(path).rstrip('/')}/model").pull()
        path = inner if inner.exists() else path
    folder = local_path(path)
    if not (folder / MANIFEST).exists():
        if (folder / "model" / MANIFEST).exists():
            return read_model(folder / "model")
        unfinished = (folder / "checkpoints").exists()
        advice = "Run its train command again to finish it." if unfinished else "Train one first."
        raise KgjaxError(f"{path} holds no trained model. {advice}")
    try:
        manifest = read_versioned_json(folder / MANIFEST)
        config = manifest["config"]
        weights, fitted = (
            read_arrays(folder / f"{name}.safetensors") for name in ("weights", "fitted")
        )
        read = _read_pair if manifest["task"] == ALIGNMENT.name else _read_graph
        graph = read(folder, config["data"]["name"])
    except (KeyError, OSError, SafetensorError, pa.ArrowException) as error:
        raise KgjaxError(f"The model in {folder} is incomplete or damaged: {error}") from None
    for name in manifest["sharded"]:
        weights[name] = StoredRows(folder / _ROWS / name, graph.num_entities)  # type: ignore[union-attr]
    weights, fitted = (
        traverse_util.unflatten_dict(arrays, sep="/") for arrays in (weights, fitted)
    )
    return SavedModel(config, weights, graph, **fitted)


def _write_pair(folder: Path, pair: GraphPair) -> None:
    """Of the pictures, it keeps only which entities had one."""
    arrays = {split: pair.split(split) for split in SPLITS}
    arrays |= {"rejected": pair.rejected} if len(pair.rejected) else {}
    for name, side in zip(SIDES, pair.sides, strict=True):
        _write_graph(folder / name, side.graph)
        values = side.attributes.table(side.graph.entities)
        values.to_parquet(folder / name / "attributes.parquet", index=False)
        arrays[f"{name}_pictured"] = side.images.entities if side.images else np.empty(0, np.int32)
    write_arrays(folder / "links.safetensors", arrays)


def _read_pair(folder: Path, name: str) -> GraphPair:
    arrays, sides = load_file(folder / "links.safetensors"), []
    for side in SIDES:
        graph, pictured = _read_graph(folder / side, side), arrays[f"{side}_pictured"]
        values = pq.ParquetFile(folder / side / "attributes.parquet").read().to_pandas()
        images = Images(pictured, np.empty((len(pictured), 0), np.float32)) or None
        sides.append(Side(graph, Attributes.of(values, graph.entities), images))
    links = {part: arrays[part] for part in (*SPLITS, "rejected") if part in arrays}
    return GraphPair(sides[0], sides[1], name=name, **links)


def _write_graph(folder: Path, graph: KnowledgeGraph) -> None:
    folder.mkdir(exist_ok=True)
    write_arrays(folder / "facts.safetensors", {part: getattr(graph, part) for part in PARTS})
    _write_labels(folder / "entities.parquet", graph.entities, graph.entity_types)
    _write_labels(folder / "relations.parquet", graph.relations, None)
    if graph.inductive:
        _write_graph(folder / "inductive", graph.inductive)


def _read_graph(folder: Path, name: str) -> KnowledgeGraph:
    entities, types = _read_labels(folder / "entities.parquet", "entity")
    relations, _ = _read_labels(folder / "relations.parquet", "relation")
    second = folder / "inductive"
    inductive = _read_graph(second, second.name) if second.exists() else None
    facts = load_file(folder / "facts.safetensors")
    return KnowledgeGraph(
        entities,
        relations,
        entity_types=types,
        name=name,
        inductive=inductive,
        dropped_repeats=0,
        draw=None,
        **facts,
    )


def _write_labels(path: Path, vocabulary: Vocabulary, types: tuple | None) -> None:
    columns = {
        "label": vocabulary.labels,
        "name": vocabulary.names,
        "types": types,
        "description": vocabulary.descriptions,
    }
    table = pa.table({key: column for key, column in columns.items() if column is not None})
    if vocabulary.prefixes:
        table = table.replace_schema_metadata({_PREFIXES: json.dumps(vocabulary.prefixes)})
    pq.write_table(table, path)


def _read_labels(path: Path, kind: str) -> tuple[Vocabulary, tuple | None]:
    table = pq.ParquetFile(path).read()
    columns = {name: table[name].to_numpy() for name in table.column_names}
    types = tuple(map(tuple, columns["types"])) if "types" in columns else None
    prefixes = json.loads((table.schema.metadata or {}).get(_PREFIXES, "{}"))
    return Vocabulary(
        columns["label"], columns.get("name"), kind, columns.get("description"), prefixes
    ), types
