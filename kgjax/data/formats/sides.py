"""One graph of a pair: from a table of records, a file of triples, RDF or a folder."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kgjax.data.attributes import (
    Attributes,
    lists_values,
    no_attributes,
    rdf_attributes,
    read_attributes,
)
from kgjax.data.formats.columns import COLUMNS, named_columns
from kgjax.data.formats.encoding import encode
from kgjax.data.formats.files import user_path
from kgjax.data.formats.folder_roles import SIDE_ROLES, files_by_role
from kgjax.data.formats.folders import with_entity_files, with_rdf_texts
from kgjax.data.formats.rdf import Statements
from kgjax.data.formats.reading import Reading
from kgjax.data.formats.records import Records, read_records
from kgjax.data.formats.tables import TEXT, Source, Table, read_table
from kgjax.data.formats.triples import whole_graph
from kgjax.data.images import find_images, own_images
from kgjax.data.pairs import Side
from kgjax.errors import KgjaxError
from kgjax.runtime.remote import local

logger = logging.getLogger(__name__)

# Rewrites a table of attributes.
Notation = Callable[[pd.DataFrame], pd.DataFrame]


def read_side(source: Source, name: str, reading: Reading, id_column: str = "") -> Side:
    """`id_column` makes it a table of records, and `reading`'s columns a table of triples."""
    if not isinstance(source, pd.DataFrame) and (folder := user_path(local(source))).is_dir():
        return side_of_files(name, files_by_role(folder, SIDE_ROLES), reading, folder)
    table = read_table(source, min_columns=2, is_header=_may_be_header, or_single=True)
    if table.statements:
        return make_side(_facts(table), rdf_attributes(table), name, {}, None, table.statements)
    if not id_column and lists_values(table.header or ()):
        return make_side(_no_facts(), read_attributes(source), name, {})
    if not id_column and (reading.spelled or reading.relation or _holds_triples(table)):
        return make_side(whole_graph(reading.read(source)), no_attributes(), name, {})
    index = source.index if isinstance(source, pd.DataFrame) else None
    return _side_of_records(read_records(table, id_column, index), name)


def side_of_files(
    name: str,
    files: dict[str, Path],
    reading: Reading,
    folder: Path | None = None,
    notation: Notation | None = None,
) -> Side:
    """OpenEA's sides have no `folder`. Their values come from RDF."""
    if "triples" not in files and "attributes" not in files:
        raise KgjaxError(f"{folder} needs a triples file, an attributes file, or both.")
    triples, values, statements = _no_facts(), [], None
    if "triples" in files:
        table = reading.read(files["triples"])
        if statements := table.statements:
            values.append(rdf_attributes(table))
        triples = _facts(table)
    if "attributes" in files:
        values.append(read_attributes(files["attributes"], strict=folder is not None))
    attributes = pd.concat(values) if values else no_attributes()
    pictures = find_images(folder, files.get("image_index")) if folder else None
    return make_side(
        triples, notation(attributes) if notation else attributes, name, files, pictures, statements
    )


def make_side(
    triples: pd.DataFrame,
    attributes: pd.DataFrame,
    name: str,
    files: Mapping[str, Path],
    pictures: tuple[np.ndarray, np.ndarray] | None = None,
    statements: Statements | None = None,
) -> Side:
    """An entity that has attributes and no fact is an entity all the same."""
    others = attributes["entity"].unique().tolist()
    if statements and triples.empty:
        others += statements.literals["entity"].unique().tolist()
    graph = encode({"train": triples}, name, others)
    if not graph.num_entities:
        raise KgjaxError(f"The {name} graph has no entities.")
    graph = with_entity_files(with_rdf_texts(graph, statements), files)
    images = pictures and own_images(*pictures, graph.entities)
    if pictures and not images:
        raise KgjaxError(
            f"No picture of the {name} graph is named after one of its entities, such as "
            f"{graph.entities.labels[0]!r}. Rename them, or add an image_index file."
        )
    side = Side(graph, Attributes.of(attributes, graph.entities), images)
    counts = (f"{count:,} {what.replace('_', ' ')}" for what, count in side.coverage().items())
    logger.info("The %s graph has %s.", name, ", ".join(counts))
    return side


def _side_of_records(records: Records, name: str) -> Side:
    graph = encode({"train": _no_facts()}, name, records.labels.tolist())
    if records.names is not None:
        names = np.empty(graph.num_entities, object)
        names[graph.entities.ids(records.labels)] = records.names.to_numpy(object)
        graph = dataclasses.replace(graph, entities=graph.entities.replace(names=names))
    return Side(graph, Attributes.of(records.attributes, graph.entities))


def _no_facts() -> pd.DataFrame:
    return pd.DataFrame(columns=COLUMNS, dtype=TEXT)


def _facts(table: Table) -> pd.DataFrame:
    """RDF may have only literals."""
    return _no_facts() if table.statements and table.cells.empty else whole_graph(table)


def _may_be_header(row: Sequence[str]) -> bool:
    """A title above the header fills one cell."""
    return sum(map(bool, row)) >= 2


def _holds_triples(table: Table) -> bool:
    """Whether the header names a fact's ends, or the first row is a fact like the others."""
    first, cells = table.header, table.cells
    if first is None:
        return cells.shape[1] == 3
    named = named_columns(first)
    if len(named) == 3 or ({"head", "tail"} <= set(named) and len(first) <= 3):
        return True
    filled = [column for column, text in enumerate(first) if text]
    if not table.path or len(filled) != 3:
        return False
    head, relation, tail = filled
    rows = cells[(cells[filled] != [first[at] for at in filled]).any(axis=1)]
    ends = rows[[head, tail]].isin([first[head], first[tail]])
    return bool((rows[relation] == first[relation]).any() or ends.any(axis=None))
