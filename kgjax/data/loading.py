"""From whatever a user calls their data to a graph."""

import dataclasses
import difflib
import functools
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from kgjax.data.datasets.benchmarks import BENCHMARKS, NOTATIONS, find_benchmark, text_folder
from kgjax.data.datasets.world import load_world
from kgjax.data.datasets.world_pair import load_world_pair
from kgjax.data.formats.archives import unpacked
from kgjax.data.formats.edge_files import joined_statements, read_edge_files
from kgjax.data.formats.encoding import encode
from kgjax.data.formats.entity_table import with_entity_table, with_own_nodes
from kgjax.data.formats.files import split_part, user_path
from kgjax.data.formats.folder_roles import has_train_file, loose_files
from kgjax.data.formats.folders import (
    load_folder,
    read_facts,
    read_graph,
    with_entity_files,
    with_missing_splits,
    with_rdf_texts,
)
from kgjax.data.formats.ledger import note_left_out
from kgjax.data.formats.numbered import from_ids, pykeen_folders, read_pykeen
from kgjax.data.formats.pair_folders import is_pair_folder, load_pair
from kgjax.data.formats.reading import Reading
from kgjax.data.formats.tables import Source, Table
from kgjax.data.graph import PARTS, KnowledgeGraph
from kgjax.data.pairs import GraphPair
from kgjax.data.splits.dated import facts_to_split, first_dates
from kgjax.data.splits.holdout import hold_out
from kgjax.data.splits.plan import USUAL_SEEDS, SplitPlan
from kgjax.errors import KgjaxError
from kgjax.runtime.remote import local

logger = logging.getLogger(__name__)

Data: TypeAlias = (
    str | os.PathLike | pd.DataFrame | np.ndarray | Mapping[str, Any] | KnowledgeGraph | GraphPair
)

_SPLIT_NAMES = {
    "training": "train",
    "validation": "valid",
    "val": "valid",
    "dev": "valid",
    "testing": "test",
}


def load_data(
    source: Data,
    *,
    split_seed: int = 0,
    valid_fraction: float = 0.1,
    test_fraction: float = 0.1,
    seed_fraction: float = USUAL_SEEDS,
    split_by: str = "random",
    split_relations: str = "",
    date_column: str = "",
    exact_split: bool = False,
    columns: str | Reading = "",
    relation: str = "",
    where: str = "",
    ids: str = "",
    entities: Source | None = None,
    described: bool = False,
) -> KnowledgeGraph | GraphPair:
    """Loads a benchmark by name, `world`, a folder, or triples from a file or from memory.

    Args:
      source: a name, a path, a DataFrame, an array of ids of shape (facts, 3), or a dict of
        DataFrames or arrays by split.
      split_seed: chooses the splits that `source` does not bring along, as do the next six.
      valid_fraction: the share of the facts, or of a pair's seeds, that validates.
      test_fraction: the share of the facts that is kept for the test.
      seed_fraction: the share of a pair's links that is learned from: by default all, or of a
        benchmark's a fifth.
      split_by: `random`, `pair`, or `date` to hold out the latest facts.
      split_relations: holds out facts of these relations only.
      date_column: the column with each fact's date.
      exact_split: makes the fractions exact, at the price of a split that moves and parts twins.
      columns: the head, relation and tail, as in "drug,effect,target" or "1,3,2"; or a head and a
        tail.
      relation: the relation of a table that has no column for one.
      where: keeps some rows, as in "rating>=4".
      ids: whether an id in both columns is one entity, "shared", or two, "separate".
      entities: a table of labels with their names, types and descriptions.
      described: whether an entity that is only in a folder's `entity_text` joins the graph.

    Examples:
      >>> load_data("world").num_relations
      7
    """
    if isinstance(source, KnowledgeGraph | GraphPair):
        return _with_entities(source, entities)
    if not isinstance(columns, Reading):
        columns = Reading(columns, relation=relation, where=where, ids=ids)
    plan = SplitPlan(
        split_seed,
        valid_fraction,
        test_fraction,
        seed_fraction,
        split_by,
        split_relations,
        date_column,
        columns,
        exact=exact_split,
    )
    graph: KnowledgeGraph | GraphPair
    if isinstance(source, pd.DataFrame):
        graph = _load_tables([read_facts(source, plan.reading)], "", plan)
    elif isinstance(source, Mapping) or hasattr(source, "__array__"):
        graph = _load_parts(source if isinstance(source, Mapping) else {"train": source}, plan)
    elif isinstance(source, str | os.PathLike) and source != "":
        try:
            apart = user_path(entities) if isinstance(entities, str | os.PathLike) else None
            graph = _load_path_or_name(local(source), plan, described, apart)
        except OSError as error:
            raise KgjaxError(f"Cannot read {source}: {error.strerror}.") from None
    else:
        raise KgjaxError(
            "Data must be a name, a path or a DataFrame, an array of ids or a dict of splits, "
            f"not {source!r:.60}."
        )
    logger.info("Loaded %r.", graph)
    return _with_entities(graph, entities)


def load_graph(source: Data, **options: Any) -> KnowledgeGraph:
    """`load_data`, where only one graph will do."""
    if isinstance(graph := load_data(source, **options), GraphPair):
        raise KgjaxError(f"{graph.name} is a pair of graphs, and this needs one graph.")
    return graph


def names_a_pair(source: Data) -> bool:
    """Whether `load_data` would give a pair, found without reading it."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, GraphPair)
    path = user_path(source)
    with unpacked(path) as inner:
        if inner != path:
            return is_pair_folder(inner)
    if source == path.name and not (path.is_file() or has_train_file(path) or is_pair_folder(path)):
        return path.name == "world-pair" or is_pair_folder(find_benchmark(path.name) or path)
    return is_pair_folder(path)


def _with_entities(
    data: KnowledgeGraph | GraphPair, entities: Source | None
) -> KnowledgeGraph | GraphPair:
    if entities is None:
        return data
    if isinstance(data, GraphPair):
        raise KgjaxError("--entities serves one graph. Put a nodes file in each side's folder.")
    return with_entity_table(data, entities)


def _load_path_or_name(
    source: str | os.PathLike, plan: SplitPlan, described: bool, read_apart: Path | None = None
) -> KnowledgeGraph | GraphPair:
    path = user_path(source)
    with unpacked(path) as inner:
        if inner != path:
            return dataclasses.replace(_load_path_or_name(inner, plan, described), name=path.name)
    if (file := split_part(path)[0]).exists() and not file.is_dir():
        return _load_tables([read_facts(path, plan.reading)], path.name, plan)
    if folders := pykeen_folders(path):
        return with_missing_splits(read_pykeen(folders, path.resolve().name), folders, plan, path)
    # A user's own `wn18/` wins over the benchmark, but a work folder of that name does not.
    if source == path.name and not has_train_file(path) and not is_pair_folder(path):
        if path.name == "world":
            return load_world(plan)
        if path.name == "world-pair":
            return load_world_pair(plan.for_benchmark())
        path = find_benchmark(path.name) or path
        if has_train_file(path):
            return load_folder(path, plan, texts_from=text_folder(path))
        if is_pair_folder(path):
            plan = plan.for_benchmark()
    if is_pair_folder(path):
        return load_pair(path, plan, NOTATIONS.get(path.resolve().name, {}))
    if has_train_file(path):
        return load_folder(path, plan, described=described, read_apart=read_apart)
    if path.is_dir():
        return _load_loose_files(path, plan, read_apart)

    names = sorted([*BENCHMARKS, "world", "world-pair"])
    close = difflib.get_close_matches(os.fspath(source).lower(), names, n=1)
    advice = f"Did you mean {close[0]!r}?" if close else f"The names are {', '.join(names)}."
    raise KgjaxError(f"There is no file, folder or data set named {os.fspath(source)!r}. {advice}")


def _load_parts(given: Mapping[str, Any], plan: SplitPlan) -> KnowledgeGraph:
    parts = {_SPLIT_NAMES.get(name := str(key).lower(), name): x for key, x in given.items()}
    if "train" not in parts or parts.keys() - set(PARTS) or len(parts) < len(given):
        raise KgjaxError(
            f"A dict of data needs train, and may have {', '.join(PARTS[1:])}, each once. "
            f"This has {', '.join(map(str, given)) or 'nothing'}."
        )
    are_labelled = {isinstance(x, pd.DataFrame | str | os.PathLike) for x in parts.values()}
    if len(are_labelled) > 1:
        raise KgjaxError("The splits must all be DataFrames or files, or all be arrays of ids.")
    graph, dates = read_graph(parts, "", plan) if are_labelled.pop() else (from_ids(parts), None)
    return with_missing_splits(graph, parts, plan, "The data", dates)


def _load_loose_files(folder: Path, plan: SplitPlan, read_apart: Path | None) -> KnowledgeGraph:
    edges, nodes, others = loose_files(folder, read_apart)
    tables, more_nodes = read_edge_files(edges, plan.reading)
    graph = _load_tables(tables, folder.resolve().name, plan)
    return with_entity_files(functools.reduce(with_own_nodes, nodes + more_nodes, graph), others)


def _load_tables(tables: list[Table], name: str, plan: SplitPlan) -> KnowledgeGraph:
    """Empties `tables`, since the text of a large file takes more memory than splitting does."""
    statements = joined_statements(tables)
    if statements and (count := len(statements.attributes)):
        note_left_out(name, count, "literals, which only alignment uses")
    with_facts = [table for table in tables if len(table.cells)] or tables
    rows = pd.concat(facts_to_split(table, plan) for table in with_facts)
    graph, dates = with_rdf_texts(encode({"train": rows}, name), statements), first_dates(rows)
    graph = functools.reduce(with_own_nodes, (table.nodes for table in tables), graph)
    del rows, with_facts, tables[:]
    pa.default_memory_pool().release_unused()
    return hold_out(graph, plan, dates)
