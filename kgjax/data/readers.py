"""Tables of triples and of queries, checked cell by cell."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kgjax.data.columns import COLUMNS, find_columns, is_header, named_columns, plain
from kgjax.data.tables import TEXT, Source, Table, quote_row, read_table
from kgjax.errors import KgjaxError

logger = logging.getLogger(__name__)


class Aliases(str):
    """A run's `data.columns`: names that a later file's header may use, but need not."""


def read_triples(source: Source, aliases: str = "") -> pd.DataFrame:
    """Every row of a file or DataFrame, in order, as string columns head, relation and tail.

    `aliases` are other names that a header may have for those, as `data.columns` gives them.
    """
    labels, _ = triples_and_extras(_read_aliased(source, 3, aliases))
    return labels.astype(str).reset_index(drop=True)


def read_queries(source: Source, aliases: str = "") -> pd.DataFrame:
    """Like `read_triples`, but one cell of each row is empty or `?`, and comes back as "".

    >>> read_queries(pd.DataFrame({"head": ["Honduras"], "relation": ["currency"]})).values.tolist()
    [['Honduras', 'currency', '']]
    """
    table = _read_aliased(source, 2, aliases)
    labels = _labels(table, find_columns(table, at_least=2))
    labels = labels.mask(labels.apply(lambda cells: cells.str.strip().isin(["", "?"])), "")
    gaps = (labels == "").sum(axis=1)
    if (line := _first(gaps != 1)) is not None:
        raise KgjaxError(
            f"{table.place(line)}: a query leaves exactly one of head, relation and tail empty "
            f"or '?', but this leaves {gaps[line]}: {quote_row(labels.loc[line])}."
        )
    _check_spelling(table, labels)
    return labels.astype(str).reset_index(drop=True)


def _read_aliased(source: Source, min_columns: int, aliases: str) -> Table:
    wanted = [plain(name) for name in aliases.split(",")] if aliases else []
    by_number = all(name.isdecimal() for name in wanted)

    def has_them(row: Sequence[str]) -> bool:
        return not by_number and len(set(wanted) & set(map(plain, row))) >= min_columns

    table = read_table(
        source, min_columns=min_columns, is_header=lambda row: has_them(row) or is_header(row)
    )
    names = list(map(plain, table.header or ()))
    if has_them(names):
        if twice := [name for name in wanted if names.count(name) > 1]:
            raise KgjaxError(f"{table} has more than one column named {twice[0]!r}.")
        slots = zip(COLUMNS, wanted, strict=True)
        chosen = {slot: names.index(name) for slot, name in slots if name in names}
        # With only two of them, a usual name may stand for the third.
        usual = {k: v for k, v in named_columns(names).items() if v not in chosen.values()}
        return dataclasses.replace(table, chosen=usual | chosen)
    is_plain = len(set(COLUMNS) & set(names)) >= min_columns
    if by_number and wanted not in ([], ["1", "2", "3"]) and not is_plain:
        raise KgjaxError(
            f"{table} may be in the order of the run's --columns={aliases}, or not. "
            "Give it a header that names the head, relation and tail."
        )
    return table


def whole_graph(table: Table) -> tuple[pd.DataFrame, int]:
    """The labels of a table to train on, and how many other columns it has."""
    labels, extras = triples_and_extras(table)
    if labels.empty:
        raise KgjaxError(f"{table} has no triples.")
    _warn_of_doubtful_shape(table, labels, has_extras=not extras.empty)
    if table.header and not extras.empty:
        names = quote_row(table.header[find_columns(table)[slot]] for slot in COLUMNS)
        logger.info("%s: the head, relation and tail are the columns %s.", table, names)
    warn_of_extras(table, extras)
    return labels, len(extras.columns)


def read_triple_table(source: Source, columns: str = "") -> Table:
    """`columns` chooses the head, relation and tail: by their names, or their numbers from 1."""
    if isinstance(columns, Aliases):
        return _read_aliased(source, 3, columns)
    if not columns:
        return read_table(source, min_columns=3, is_header=is_header)
    wanted = [plain(name) for name in columns.split(",")]
    if not len(wanted) == len(set(wanted)) == 3:
        raise KgjaxError(
            f"--columns takes three different columns, HEAD,RELATION,TAIL: {columns!r}."
        )
    by_number = all(name.isdecimal() for name in wanted)

    def names_them(row: Sequence[str]) -> bool:
        return set(wanted) <= set(map(plain, row))

    table = read_table(source, min_columns=3, is_header=is_header if by_number else names_them)
    numbers = [str(1 + column) for column in table.cells]
    names = numbers if by_number else list(map(plain, table.header or ()))
    if any(names.count(name) != 1 for name in wanted):
        first = table.header or table.cells.head(1).to_numpy().ravel()
        raise KgjaxError(
            f"{table} does not have each of the columns {columns} once: {quote_row(first)}."
        )
    return dataclasses.replace(
        table, chosen=dict(zip(COLUMNS, map(names.index, wanted), strict=True))
    )


def triples_and_extras(table: Table) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table's head, relation and tail, and apart from them its other columns that hold text."""
    columns = find_columns(table)
    labels = _labels(table, columns)
    for slot in COLUMNS:
        if (line := _first(labels[slot].str.strip() == "")) is not None:
            hint = "" if table.path else " To keep labels like NA, read with keep_default_na=False."
            raise KgjaxError(
                f"{table.place(line)}: the {slot} is empty: {quote_row(labels.loc[line])}.{hint}"
            )
    _check_spelling(table, labels)
    extras = table.cells.drop(columns=list(columns.values()))
    return labels, extras.loc[:, (extras != "").any().astype(bool)]


def warn_of_extras(table: Table, extras: pd.DataFrame) -> None:
    if len(extras.columns):
        names = ", ".join(table.column_name(int(column)) for column in extras.columns)
        logger.warning("%s: ignoring column %s. Every row counts, whatever it says.", table, names)


def _warn_of_doubtful_shape(table: Table, labels: pd.DataFrame, *, has_extras: bool) -> None:
    """Looks for a header that was not recognised, and for columns in another order.

    Both show only in the statistics of a whole graph, and neither shows for certain.
    """
    if table.header is not None or len(labels) < 3:
        return
    first, rest = labels.iloc[0], labels.iloc[1:]
    relations = labels["relation"].nunique()
    if 2 * relations <= len(labels) and not any(
        (rest[slot] == first[slot]).any() for slot in ("relation", "head", "tail")
    ):
        if has_extras and not table.chosen:
            raise KgjaxError(
                f"{table.place(labels.index[0])} looks like a header: "
                f"{quote_row(table.cells.iloc[0])}. "
                "Choose its head, relation and tail with --columns, by name or as 1,2,3."
            )
        logger.warning(
            "%s is read as a fact, but looks like a header: %s. If it is one, name the columns "
            "head, relation and tail, or give --columns.",
            table.place(labels.index[0]),
            quote_row(first),
        )
    sample = labels.iloc[:: len(labels) // 100_000 + 1].nunique()
    if sample["relation"] > 1.5 * sample.min() + 2:
        logger.warning(
            "%s: the second column is read as the relation, but has %d different labels, more "
            "than the %s column. If the order is not head, relation, tail, add a header.",
            table,
            relations,
            sample.idxmin(),
        )


def _labels(table: Table, columns: dict[str, int]) -> pd.DataFrame:
    absent = pd.Series("", table.cells.index, TEXT)
    labels = pd.DataFrame(
        {slot: table.cells[columns[slot]] if slot in columns else absent for slot in COLUMNS}
    )
    # Joining or sorting files leaves headers among the facts.
    own = [table.header[columns[slot]] for slot in columns] if table.header else []
    suspects = labels[
        labels["relation"].str.lower().isin(["relation", "predicate"])
        | labels["relation"].isin(own[1:2])
    ]
    for line, *row in suspects.drop_duplicates().itertuples():
        if row == own or (row[0].lower() in ("head", "subject") and is_header(row)):
            raise KgjaxError(f"{table.place(line)}: a header among the rows: {quote_row(row)}.")
    return labels


def _check_spelling(table: Table, labels: pd.DataFrame) -> None:
    """Refuses labels that TSV output cannot hold, and points out ones that look like accidents."""
    oddities = []
    for slot in COLUMNS:
        cells = labels[slot]
        if (line := _first(cells.str.contains(r"[\t\r\n]"))) is not None:
            raise KgjaxError(
                f"{table.place(line)}: the {slot} contains a tab or a line break, which a label "
                f"cannot: {quote_row([cells[line]])}."
            )
        wrapped = cells.str.startswith('"') & cells.str.endswith('"')
        if (line := _first(wrapped | (cells.str.strip() != cells))) is not None:
            oddities.append((line, cells[line]))
    if oddities:
        line, label = min(oddities)
        logger.warning(
            "%s: the spaces or quotes around %s are kept as part of the label.",
            table.place(line),
            quote_row([label]),
        )


def _first(rows: pd.Series) -> int | None:
    """The line of the first row that is true."""
    found = np.flatnonzero(rows.to_numpy(bool))
    return int(rows.index[found[0]]) if len(found) else None
