"""The one reader of tables, whatever their format."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data.formats import rdf, sparql, spreadsheets
from kgjax.data.formats.archives import unpacked
from kgjax.data.formats.delimited import read_delimited
from kgjax.data.formats.files import (
    in_units,
    read_start,
    split_part,
    uncompressed_suffix,
    user_path,
)
from kgjax.data.formats.frames import from_frame, read_parquet
from kgjax.data.formats.json_tables import LINE_SUFFIXES, read_json, read_json_lines
from kgjax.data.formats.ledger import note_left_out
from kgjax.data.formats.rows import Shape
from kgjax.data.formats.spreadsheet_text import as_written
from kgjax.data.formats.table import MAX_CELL_BYTES, TEXT, HeaderTest, Table, quote_row
from kgjax.errors import KgjaxError
from kgjax.runtime.remote import local

__all__ = ["SUFFIXES", "TEXT", "Source", "Table", "quote_row", "read_table"]


Source: TypeAlias = str | os.PathLike | pd.DataFrame

PARQUET = (".parquet", ".pq")
SUFFIXES = (
    *(".tsv", ".csv", ".txt", ".sif", ".json", ".cyjs", ".zip"),
    *(*PARQUET, *LINE_SUFFIXES, *spreadsheets.SUFFIXES, *sparql.SUFFIXES),
)
NODES = ("nodes", "vertices", "entities")
EDGES = ("edges", "links", "relationships", "rels", "triples", "facts")

_UNREAD = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save it as .xlsx or CSV."),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar", ".zst"), "Unpack it first."),
    **dict.fromkeys((".graphml", ".gexf", ".gml"), "Export its edges as CSV."),
}
_SPARQL_STARTS = {
    "tsv": re.compile(rb"(\?\w\w*\t)+\?\w+\r?\n[^\n]*[<\"]"),
    "srx": re.compile(rb"\s*(<[?!][^>]*>\s*)*<sparql\b"),
}


def read_table(
    source: Source,
    *,
    min_columns: int,
    is_header: HeaderTest,
    or_pairs: bool = False,
    or_single: bool = False,
    prefer: Sequence[str] = (),
) -> Table:
    """Reads a table in which a row of data fills at least `min_columns` cells.

    Of a file's several tables, such as sheets, it takes the one that the path names, as in
    `book.xlsx/Sheet2`, or else the one with a name in `prefer`, or the one with a header.

    Args:
      or_pairs: whether two columns will do as well.
      or_single: whether one will.
    """
    if isinstance(source, pd.DataFrame):
        return _checked(from_frame(source))
    if not isinstance(source, str | os.PathLike):
        raise KgjaxError(f"Expected a path or a DataFrame, not {type(source).__name__}.")
    given = user_path(local(source))
    with unpacked(given) as inner:
        if inner != given and inner.is_dir():
            inner = _choose_member(inner, prefer)
        path, part = split_part(inner)
        tables = _read_tables(path, Shape(min_columns, is_header, or_pairs, or_single))
        table = _checked(_choose_table(tables, path, part, is_header, prefer))
    return table if inner == given else dataclasses.replace(table, path=given)


def _read_tables(path: Path, shape: Shape) -> dict[str, Table]:
    suffix = uncompressed_suffix(path)
    if suffix in _UNREAD:
        raise KgjaxError(f"{path}: kgjax does not read {suffix} files. {_UNREAD[suffix]}")
    if suffix in PARQUET:
        return {"": read_parquet(path)}
    if suffix in spreadsheets.SUFFIXES:
        return spreadsheets.read_sheets(path, shape)
    if suffix in LINE_SUFFIXES:
        return {"": read_json_lines(path, shape)}
    if suffix in (".json", ".cyjs"):
        return read_json(path, shape)
    if suffix in sparql.SUFFIXES:
        return {"": sparql.read_results(path, suffix[1:])}
    # Endpoints also save results under endings that other formats have.
    if suffix in (".tsv", ".xml") and path.is_file():
        kind = "tsv" if suffix == ".tsv" else "srx"
        if _SPARQL_STARTS[kind].match(read_start(path)):
            return {"": sparql.read_results(path, kind)}
    start = read_start(path) if suffix not in rdf.SUFFIXES and path.is_file() else b""
    if start.lower().startswith(b"%%matrixmarket"):
        raise KgjaxError(
            f"{path} is a MatrixMarket file, which kgjax does not read. Save its entries as a "
            "table with the header source,target, without the line of the matrix's size."
        )
    if syntax := rdf.syntax_of(suffix, start):
        statements = rdf.read_rdf(path, syntax)
        cells = statements.facts.set_axis(range(3), axis=1)
        return {"": Table(cells, list(statements.facts), path, "statement", statements=statements)}
    return {"": as_written(read_delimited(path, shape))}


def _choose_member(folder: Path, prefer: Sequence[str]) -> Path:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    preferred = [path for path in files if path.name.lower().partition(".")[0] in prefer]
    if len(preferred) != 1:
        raise KgjaxError(f"{folder} holds {len(files)} files. Choose one, as in {files[0]}.")
    return preferred[0]


def _choose_table(
    tables: dict[str, Table], path: Path, part: str, is_header: HeaderTest, prefer: Sequence[str]
) -> Table:
    def among(names: Sequence[str]) -> list[str]:
        return [name for name in tables if name.lower().rpartition(".")[2] in names]

    if not tables:
        raise KgjaxError(f"{path} is empty.")
    if part and "" in tables:
        raise KgjaxError(f"{path} is a file of one table, and has no part named {part!r}.")
    if part and part not in tables:
        raise KgjaxError(f"{path} has no table named {part!r}, only {quote_row(tables)}.")
    headed = [name for name, table in tables.items() if is_header(table.header or ())]
    found = [part] if part else among(prefer) or headed or list(tables)
    if len(found) > 1:
        raise KgjaxError(
            f"{path} holds the tables {quote_row(found)}. Choose one, as in {path}/{found[0]}."
        )
    nodes = [name for name in among(NODES) if name not in found][:1]
    if not part and (unread := [name for name in tables if name not in found + nodes]):
        note_left_out(path, len(unread), f"of its tables: {quote_row(unread)}")
    return dataclasses.replace(tables[found[0]], nodes=tables[nodes[0]] if nodes else None)


def _checked(table: Table) -> Table:
    for column, cells in table.cells.items():
        sizes = pc.binary_length(pa.array(cells.astype(TEXT)))
        if (largest := pc.max(sizes).as_py() or 0) > MAX_CELL_BYTES:
            raise KgjaxError(
                f"{table.place(cells.index[pc.index(sizes, largest).as_py()])}: a cell of column "
                f"{table.column_name(column)} is longer than {in_units(MAX_CELL_BYTES)}, the "
                "limit for a cell."
            )
    return table
