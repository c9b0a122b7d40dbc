"""A table of links: the pairs that are the same entity, and those that are known not to be."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kgjax.data.formats.columns import plain
from kgjax.data.formats.ledger import note_left_out
from kgjax.data.formats.table import first_index
from kgjax.data.formats.tables import Source, Table, quote_row, read_table
from kgjax.data.formats.truth import TRUTHS, yes_or_no
from kgjax.data.pairs import SIDES, Links, Side, are_linked, no_links
from kgjax.errors import KgjaxError

logger = logging.getLogger(__name__)

_ENDS = (
    *(SIDES, ("source", "target"), ("entity1", "entity2"), ("id1", "id2")),
    *(("subject", "object"), ("ltable", "rtable"), ("idl", "idr"), ("uniqueidl", "uniqueidr")),
)
_HEADERS = [
    (f"{left}{ending}", f"{right}{ending}")
    for left, right in _ENDS
    for ending in ("", "id", "entity", "label")
]
_VERDICTS = ("match", "ismatch", "matches", "same", "issame", "verdict", "decision", *TRUTHS)
_MEASURES = re.compile(".*(score|weight|confidence|probability|similarity|rank|name|label|id)")
_UNDECIDED = ("", "?", "maybe", "unsure", "skip")
_WORDS = {"match": "yes", "same": "yes", "nomatch": "no", "nonmatch": "no"}
# By a predicate's local name. Any other, such as `skos:broadMatch`, does not say "the same".
_PREDICATES = {
    **dict.fromkeys(("sameas", "exactmatch", "equivalentclass", "equivalentproperty"), True),
    "differentfrom": False,
}


class Verdicts(NamedTuple):
    matches: Links
    rejected: Links


def read_links(source: Source, left: Side, right: Side) -> Verdicts:
    """A row that is left undecided counts as neither."""
    table = read_table(source, min_columns=2, is_header=lambda row: bool(_named_ends(row)))
    ends, says = _statements(table) if table.statements else _rows(table)
    if ends.empty and not table.header:
        raise _no_ends(table)
    ends, says = ends[says.notna()], says.dropna().to_numpy(bool)
    ids = _ids(table, ends, left, right)
    _check_names(table, ends.index, ids, (left, right))
    is_known = (ids >= 0).all(axis=1)
    is_denied = is_known & says & are_linked(ids, ids[is_known & ~says])
    for row in np.flatnonzero(is_denied)[:1]:
        raise KgjaxError(
            f"{table.place(ends.index[row])}: {quote_row(ends.iloc[row])} is given both as a "
            "match and as rejected. Keep one."
        )
    found = Verdicts(*(np.unique(ids[is_known & kind], axis=0) for kind in (says, ~says)))
    logger.info("%s has %d links and %d rejections.", table, *map(len, found))
    return found


def is_filled_review(path: str) -> bool:
    """Whether a file holds verdicts, which took a person's time and so must not be written over."""
    try:
        table = read_table(path, min_columns=2, is_header=lambda row: bool(_named_ends(row)))
    except KgjaxError:
        return False
    names = [plain(name) for name in table.header or ()]
    return "match" in names and bool((table.cells[names.index("match")] != "").any())


def no_verdicts() -> Verdicts:
    return Verdicts(no_links(), no_links())


def overruled(earlier: Verdicts, later: Verdicts) -> Verdicts:
    """All of both, with the later word on a pair that they disagree on."""
    if count := sum(are_linked(*both).sum() for both in zip(earlier, later[::-1], strict=True)):
        logger.warning("These links reverse %d of the work folder's verdicts.", count)
    return Verdicts(
        *(
            np.unique(np.concatenate([old[~are_linked(old, contrary)], new]), axis=0)
            for old, new, contrary in zip(earlier, later, later[::-1], strict=True)
        )
    )


def _check_names(table: Table, lines: pd.Index, ids: Links, sides: tuple[Side, Side]) -> None:
    """A record without an id goes by its row's number, which changes if its file is sorted."""
    header = [plain(name) for name in table.header or ()]
    for word, side, column in zip(SIDES, sides, ids.T, strict=True):
        names = side.graph.entities.names
        if names is None or not {"runnerup", f"{word}name"} <= set(header):
            continue
        listed = table.cells[header.index(f"{word}name")][lines]
        has_moved = listed.isin(names) & (listed != names[column]) & (column >= 0) & (listed != "")
        if (line := first_index(has_moved)) is not None:
            raise KgjaxError(
                f"{table.place(line)}: {listed[line]!r} is no longer the {word} record with that "
                "id. Put the file's rows back in the order that they had for this review."
            )


def _named_ends(row: Sequence[str]) -> list[int]:
    names = [plain(name) for name in row]
    return next(([*map(names.index, both)] for both in _HEADERS if set(both) <= set(names)), [])


def _no_ends(table: Table) -> KgjaxError:
    return KgjaxError(
        f"{table} must have at least one row, of a left and a right label. If it has other "
        "columns, add a header that names `left` and `right`."
    )


def _statements(table: Table) -> tuple[pd.DataFrame, pd.Series]:
    return table.cells[[0, 2]], _meanings(table, table.cells[1])


def _rows(table: Table) -> tuple[pd.DataFrame, pd.Series]:
    """The two labels of each row, and whether it says yes, no or nothing."""
    cells, names = table.cells, [plain(name) for name in table.header or ()]
    says = pd.Series(True, cells.index, "boolean")
    filled = [column for column in cells if (cells[column] != "").any()]
    if not names:
        if len(filled) == 3 and _has_yes_and_no(cells[filled[2]].iloc[1:]):
            # A header that kgjax does not know says neither.
            says = yes_or_no(cells[filled.pop()])
        if len(filled) != 2:
            raise _no_ends(table)
        return cells[filled], says
    ends = _named_ends(names)
    for name in {"predicateid", "predicate"} & set(names):
        says = _meanings(table, cells[names.index(name)])
    if "predicatemodifier" in names:
        is_negated = cells[names.index("predicatemodifier")].str.strip().str.lower() == "not"
        says = says.mask(is_negated, says.map({True: False}).astype("boolean"))
    named = [names.index(name) for name in _VERDICTS if name in names]
    others = [column for column in filled if column not in ends]
    for column in [x for x in named if x not in ends][:1] or _unnamed_verdicts(table, others):
        says = (says & _verdicts(table, column)).mask(says.isna())
    return cells[ends], says


def _unnamed_verdicts(table: Table, columns: list[int]) -> list[int]:
    """The first column of yes and no. One that only may be such must not be passed over."""
    doubtful = []
    for column in columns:
        cells = table.cells[column].str.strip().str.lower()
        said = _said(cells[~cells.isin(_UNDECIDED)])
        if said.isna().any() or said.all():
            continue
        is_measure = _MEASURES.fullmatch(plain((table.header or [])[column]))
        if said.any() and not is_measure:
            return [column]
        doubtful += [column] * bool(said.any() or not is_measure)
    for column in doubtful:
        raise KgjaxError(
            f"{table}: the column {table.column_name(column)} may say that some pairs are no "
            "match. If it does, call it `match`. If not, remove it."
        )
    return []


def _said(cells: pd.Series) -> pd.Series:
    """A cross is a tick, unless another sign says yes."""
    said = yes_or_no(cells.map(lambda text: _WORDS.get(plain(text), text)))
    return said if said.any() else said.mask(cells == "x", True)


def _has_yes_and_no(cells: pd.Series) -> bool:
    said = yes_or_no(cells[cells != ""])
    return bool(said.notna().all() and said.nunique() == 2)


def _verdicts(table: Table, column: int) -> pd.Series:
    cells = table.cells[column].str.strip().str.lower()
    said, is_open = _said(cells), cells.isin(_UNDECIDED)
    if (line := first_index(said.isna() & ~is_open)) is not None:
        raise KgjaxError(
            f"{table.place(line)}: the column {table.column_name(column)} says whether a pair is "
            f"a match, but {table.cells[column][line]!r} is neither yes nor no. Mend it, leave it "
            "empty, or rename the column."
        )
    note_left_out(table, is_open.sum(), f"rows whose {table.column_name(column)} is undecided")
    return said


def _meanings(table: Table, predicates: pd.Series) -> pd.Series:
    local_names = predicates.str.strip("<> ").str.replace(".*[/#:]", "", regex=True).str.lower()
    says = local_names.map(_PREDICATES).astype("boolean")
    for predicate, count in predicates[says.isna()].value_counts().head(10).items():
        note_left_out(table, count, f"rows with {predicate}, which does not say `the same`")
    return says


def _ids(table: Table, ends: pd.DataFrame, left: Side, right: Side) -> Links:
    """With -1 for a label that its graph lacks."""
    vocabularies = left.graph.entities, right.graph.entities

    def looked_up(rows: pd.DataFrame) -> Links:
        return np.stack([x.ids(rows[at]) for x, at in zip(vocabularies, rows, strict=True)], 1)

    ids = looked_up(ends)
    if table.statements:
        # `sameAs` holds both ways.
        swapped = looked_up(ends.iloc[:, ::-1])
        ids = np.where((ids < 0).any(axis=1, keepdims=True) & (swapped >= 0), swapped, ids)
    is_known = (ids >= 0).all(axis=1)
    if not is_known.all():
        row, side = np.argwhere(ids < 0)[0]
        reason = vocabularies[side].why_unknown(ends.iloc[row, side])
        problem = f"{table.place(ends.index[row])}, in the {SIDES[side]} graph: {reason}"
        if 2 * is_known.sum() < len(ids):
            is_swapped = np.mean(vocabularies[0].ids(ends.iloc[:, 1]) >= 0) > 0.5
            raise KgjaxError(problem + " The columns seem to be swapped." * int(is_swapped))
        logger.warning(
            "Leaving out %d of %d links, such as %s. %s",
            *((~is_known).sum(), len(ids), quote_row(ends.iloc[row]), problem),
        )
    return ids
