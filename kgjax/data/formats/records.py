"""A table with a row for each entity: which column identifies it, and which names it."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from kgjax.data.attributes import is_missing, parse_attributes
from kgjax.data.formats.columns import plain
from kgjax.data.formats.table import NUMBER, SAMPLE_ROWS, TEXT, Table, first_index, quote_row
from kgjax.data.identifiers import are_counted, are_worded
from kgjax.errors import KgjaxError

logger = logging.getLogger(__name__)

# Patterns for a header's words, best first.
_IDS = (r"id|entity|(unique|record|rec|row) ?id", r"identifier|uuid|guid|iri|uri|key", r".+ id")
_NAMES = (r"name|title", r"(full|display|product|item) ?(name|title)|label", r".*(name|title)")
_LONGEST_NAME = 120
_YEAR, _DATE = r"[12]\d{3}", r"\d{1,4}[-./]\d\d?[-./]\d{1,4}"
_CURRENCY = r"^[$€£¥]\s*([\d.,]+)$|^([\d.,]+)\s*[$€£¥]$"


class Records(NamedTuple):
    """`labels` and `names` have a row for each record."""

    labels: pd.Series
    names: pd.Series | None
    attributes: pd.DataFrame


def read_records(table: Table, id_column: str = "", index: pd.Index | None = None) -> Records:
    """Without a column of ids, a record's label is its place in `index`, or its row from 0."""
    table = _with_header(table)
    header, cells = table.header or [], table.cells.apply(lambda cells: cells.str.strip())
    table = dataclasses.replace(table, cells=cells)
    if (key := _id_column(table, id_column)) is None:
        places = index if index is not None and index.is_unique else range(len(cells))
        labels = pd.Series(list(map(str, places)), cells.index, TEXT)
    else:
        cells = cells.drop_duplicates() if not cells[key].is_unique else cells
        labels = _checked_ids(table, cells[key])
    # A code such as an ISBN may serve as the id and be compared too. Counting says nothing.
    compared = [
        column
        for column in cells
        if (cells[column] != "").any()
        and not are_counted(cells[column])
        and (column != key or not _fits(_IDS, header[column]) or are_worded(labels).mean() > 0.5)
    ]
    if not compared:
        raise KgjaxError(
            f"{table} has nothing to compare but ids. Its header: {quote_row(header)}."
        )
    name = _name_column(header, cells[compared])
    logger.info(
        "%s: %d records, identified by %s and named by %s. Comparing %s.",
        *(table, len(cells), "row number" if key is None else table.column_name(key)),
        "no column" if name is None else table.column_name(name),
        quote_row(header[column] or column + 1 for column in compared),
    )
    rows = pd.concat(
        pd.DataFrame(
            {
                "entity": labels,
                "attribute": header[column] or f"column {column + 1}",
                "text": cells[column].str.replace(_CURRENCY, r"\1\2", regex=True),
            },
            dtype=TEXT,
        )
        for column in compared
    )
    names = None if name is None else cells[name].str.replace(r"\s+", " ", regex=True)
    names = names if names is None else names.mask(is_missing(names), "")
    return Records(labels, names, parse_attributes(rows, table, strict=False))


def _with_header(table: Table) -> Table:
    header, cells = table.header, table.cells
    # What stands above the header may fill several cells, as the names of groups of columns do.
    is_above = header and len(cells) and _names_usual(cells.iloc[0]) and not _names_usual(header)
    if table.path and len(cells) and (header is None or is_above):
        header, cells = cells.iloc[0].tolist(), cells.iloc[1:]
    if cells.empty:
        raise KgjaxError(f"{table} has no records.")
    header = [name.strip() for name in header or [""] * cells.shape[1]]
    if table.path and _holds_values(header, cells):
        raise KgjaxError(
            f"{table} has no header: it starts with {quote_row(header)}. Name its columns in a "
            "first row, with head, relation and tail if its rows are triples."
        )
    # Joined files leave their headers among the rows.
    is_header = np.logical_and.reduce([cells[at] == name for at, name in enumerate(header)])
    return dataclasses.replace(table, header=header, cells=cells[~is_header])


def _names_usual(row: Iterable[str]) -> bool:
    return any(_fits((_IDS[0], _NAMES[0]), name) for name in row)


def _holds_values(header: list[str], cells: pd.DataFrame) -> bool:
    """A header may have years over other values, and no column repeats its own name."""
    if _names_usual(header):
        return False
    sample = cells.head(SAMPLE_ROWS)

    def is_a_value(at: int, name: str) -> bool:
        if at and re.fullmatch(_YEAR, name):
            return sample[at].str.fullmatch(f"{_YEAR}|").mean() > 0.5
        return bool(re.fullmatch(NUMBER, name) or (name and (sample[at] == name).sum() > 1))

    return any(itertools.starmap(is_a_value, enumerate(header)))


def _fits(patterns: tuple[str, ...], name: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()
    return any(re.fullmatch(pattern, words) for pattern in patterns)


def _id_column(table: Table, wanted: str) -> int | None:
    header, cells = table.header or [], table.cells
    if wanted:
        if plain(wanted) not in (names := [plain(name) for name in header]):
            raise KgjaxError(f"{table} has no column {wanted!r}, only {quote_row(header)}.")
        return names.index(plain(wanted))

    def identifies(column: int) -> bool:
        return cells[column].is_unique and bool((cells[column] != "").all())

    for pattern in _IDS:
        for column, name in enumerate(header):
            # `author_id` may refer to something else, but `id` must identify its row.
            if _fits((pattern,), name) and (pattern is _IDS[0] or identifies(column)):
                return column
    first = next(column for column in cells if (cells[column] != "").any())
    is_code = cells[first].str.fullmatch(r"\S*\d\S*").all()
    is_code &= not cells[first].str.fullmatch(_DATE).all()
    return first if is_code and identifies(first) else None


def _checked_ids(table: Table, labels: pd.Series) -> pd.Series:
    problems = {
        "is empty": labels == "",
        "is also that of an earlier, different row": labels.duplicated(),
        "has a tab or a line break": labels.str.contains(r"[\t\r\n]"),
    }
    for problem, has_it in problems.items():
        if (line := first_index(has_it)) is not None:
            raise KgjaxError(
                f"{table.place(line)}: the id {labels[line]!r} {problem}. Give each record an id "
                "of its own, or choose another column with --left_id or --right_id."
            )
    return labels


def _name_column(header: list[str], cells: pd.DataFrame) -> int | None:
    """Of the columns of short texts, one that is called a name, or else the most varied."""
    sample, variety = cells.iloc[:: len(cells) // SAMPLE_ROWS + 1], {}
    for column, texts in sample.items():
        texts = texts[texts != ""]
        if len(texts) and texts.str.len().median() <= _LONGEST_NAME:
            variety[column] = texts[
                texts.str.contains(r"\pL\pL") & ~texts.str.contains("://")
            ].nunique()
    usable = [column for column in variety if variety[column] > 0.3 * max(variety.values())]
    for pattern in _NAMES:
        if called := [column for column in usable if _fits((pattern,), header[column])]:
            return max(called, key=variety.__getitem__)
    # Authors and descriptions are as varied as titles, but stand behind them.
    return next((x for x in usable if variety[x] > 0.8 * max(variety.values())), None)
