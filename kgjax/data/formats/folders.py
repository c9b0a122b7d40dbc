"""A folder of splits as one graph."""

import dataclasses
import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kgjax.data.formats.columns import COLUMNS
from kgjax.data.formats.dates import Dates
from kgjax.data.formats.encoding import encode
from kgjax.data.formats.entity_files import (
    described_labels,
    known_rows,
    read_descriptions,
    read_names,
    read_types,
    types_of,
    with_details,
)
from kgjax.data.formats.entity_table import with_own_nodes
from kgjax.data.formats.folder_roles import (
    GRAPH_ROLES,
    TEXT_ROLES,
    files_by_role,
    has_train_file,
    role,
)
from kgjax.data.formats.headers import starts_with_strangers
from kgjax.data.formats.openke import read_numbered
from kgjax.data.formats.rdf import Statements
from kgjax.data.formats.reading import Reading
from kgjax.data.formats.roles import find_columns, unknown_header
from kgjax.data.formats.tables import Source, Table, quote_row
from kgjax.data.formats.triples import held_out_facts
from kgjax.data.graph import PARTS, SPLITS, KnowledgeGraph
from kgjax.data.iris import used_prefixes
from kgjax.data.splits.dated import facts_to_split, first_dates
from kgjax.data.splits.holdout import hold_out
from kgjax.data.splits.plan import SplitPlan, TooSparseError
from kgjax.data.vocabulary import Vocabulary
from kgjax.errors import KgjaxError

logger = logging.getLogger(__name__)


def load_folder(
    folder: Path,
    plan: SplitPlan,
    *,
    texts_from: Path | None = None,
    described: bool = False,
    read_apart: Path | None = None,
) -> KnowledgeGraph:
    """Reads the splits that the folder has, and carves the ones it lacks out of train.

    Args:
      texts_from: another folder, whose names and descriptions serve if this one has none.
      described: whether an entity that has only a description joins the graph.
      read_apart: a file that the caller reads, which may lie in the folder.
    """
    files = _find_files(folder, read_apart)
    extra_entities = (
        described_labels(files["entity_text"]) if described and "entity_text" in files else []
    )
    others = sorted(texts_from.glob("*")) if texts_from else []
    files = {str(role(path)): path for path in others if role(path) in TEXT_ROLES} | files
    graph, dates = read_graph(files, folder.resolve().name, plan, extra_entities)
    if (second := folder / "inductive").is_dir():
        shared = {
            key: files[key] for key in ("entity_name", "entity_text", "nodes") if key in files
        }
        as_given = SplitPlan(reading=plan.reading)
        inductive, _ = read_graph(shared | _find_files(second), second.name, as_given)
        inductive = inductive.with_relations(graph.relations)
        if not len(inductive.test):
            raise KgjaxError(f"{second} needs a test file, with the facts to predict.")
        graph = dataclasses.replace(graph, inductive=inductive)
    return with_missing_splits(graph, files, plan, folder, dates)


def with_missing_splits(
    graph: KnowledgeGraph,
    given: Collection[str],
    plan: SplitPlan,
    source: object,
    dates: Dates | None = None,
) -> KnowledgeGraph:
    """Carves out of train the splits that were not `given`."""
    if "valid" in given:
        plan.require_default(f"{source} brings its own validation split")
        return graph
    if "test" in given or graph.inductive:
        plan = dataclasses.replace(plan, test_fraction=0)
    try:
        return hold_out(graph, plan, dates)
    except TooSparseError as error:
        logger.warning("%s: going on with every training row and no valid split. %s", source, error)
        return graph


def read_graph(
    files: Mapping[str, Any], name: str, plan: SplitPlan, extra_entities: Sequence[str] = ()
) -> tuple[KnowledgeGraph, Dates | None]:
    """The graph, and for a split by date, the dates of its training facts."""
    table = read_facts(files["train"], plan.reading)
    parts = _read_parts(table, files, plan)
    graph = with_rdf_texts(encode(parts, name, extra_entities), table.statements)
    return with_entity_files(with_own_nodes(graph, table.nodes), files), first_dates(parts["train"])


def with_rdf_texts(graph: KnowledgeGraph, statements: Statements | None) -> KnowledgeGraph:
    """The graph with the names, descriptions, types and prefixes that its RDF file gives."""
    if statements is None:
        return graph
    texts = {field: statements.texts(field) for field in ("names", "descriptions")}

    def told(vocabulary: Vocabulary) -> Vocabulary:
        found = {key: texts[key].reindex(vocabulary.labels, fill_value="") for key in texts}
        return vocabulary.replace(
            prefixes=used_prefixes(statements.prefixes, vocabulary.labels),
            **{field: given for field, given in found.items() if (given != "").any()},
        )

    typed, classes = statements.types()
    rows = known_rows(graph.entities.ids(typed), classes)
    types = types_of(rows, graph.num_entities, lambda name: [name]) if len(rows) else None
    return dataclasses.replace(
        graph, entities=told(graph.entities), relations=told(graph.relations), entity_types=types
    )


def with_entity_files(graph: KnowledgeGraph, files: Mapping[str, Path]) -> KnowledgeGraph:
    """The graph with the names, descriptions and types that are among the files."""
    graph = with_own_nodes(graph, files.get("nodes"))
    entities = graph.entities
    graph = with_details(
        graph,
        read_names(path, entities) if (path := files.get("entity_name")) else None,
        read_descriptions(path, entities) if (path := files.get("entity_text")) else None,
        read_types(path, entities) if (path := files.get("entity_types")) else None,
    )
    if path := files.get("relation_text"):
        relations = graph.relations.replace(descriptions=read_descriptions(path, graph.relations))
        graph = dataclasses.replace(graph, relations=relations)
    return graph


def _find_files(folder: Path, read_apart: Path | None = None) -> dict[str, Path]:
    if not has_train_file(folder):
        raise KgjaxError(f"{folder} has no train.tsv, train.csv or train.txt.")
    return files_by_role(folder, GRAPH_ROLES, read_apart)


def read_facts(path: Source, reading: Reading, train: Table | None = None) -> Table:
    if isinstance(path, Path) and path.name.lower().endswith("2id.txt"):
        return Table(read_numbered(path).set_axis(range(3), axis=1), list(COLUMNS), path)
    return reading.read(path, train)


def _read_parts(first: Table, files: Mapping[str, Any], plan: SplitPlan) -> dict[str, pd.DataFrame]:
    train = facts_to_split(first, plan)
    parts, known = {"train": train}, train["relation"].unique()
    for part in (part for part in PARTS[1:] if part in files):
        table = read_facts(files[part], plan.reading, first)
        _refuse_unknown_header(table, train)
        labels, false = held_out_facts(table, first)
        _refuse_other_order(table, labels, first, known)
        if part not in SPLITS:
            labels = pd.concat([labels, false])
        elif len(false):
            parts[f"{part}_negatives"] = false
        parts[part] = pd.concat([parts[part], labels]) if part in parts else labels
    return parts


def _refuse_unknown_header(table: Table, train: pd.DataFrame) -> None:
    labels = pd.DataFrame({slot: table.cells[at] for slot, at in find_columns(table).items()})
    if table.header is None and starts_with_strangers(labels, train):
        raise unknown_header(table, labels.index[0])


def _refuse_other_order(
    table: Table, labels: pd.DataFrame, train: Table, relations: Collection[str]
) -> None:
    """A file without a header is read as head, relation, tail, which its facts may contradict."""
    if labels.empty or (table.header and train.header) or table.chosen:
        return
    fits = {slot: labels[slot].isin(relations).mean() for slot in COLUMNS}
    order, trains = find_columns(table), find_columns(train)
    if not table.header and order != trains and table.cells.shape[1] == train.cells.shape[1]:
        column = trains.get("relation")
        if column is None or table.cells[column].isin(relations).mean() >= fits["relation"]:
            raise KgjaxError(
                f"{table} has no header, so it would be read as head, relation, tail. But {train} "
                f"has its columns in another order: {quote_row(train.header or ())}. Give both "
                "files a header."
            )
    if fits["relation"] < 0.5 < max(fits.values()) or (
        not fits["relation"] and train.cells[trains["tail"]].isin(labels["relation"]).mean() > 0.5
    ):
        raise KgjaxError(
            f"{table} and {train} have their relations in different columns. Give both files a "
            "header that names the head, relation and tail."
        )
