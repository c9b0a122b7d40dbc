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
_WORDS = {"match": "yes", "same": "yes", "x": "yes", "nomatch": "no", "nonmatch": "no"}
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


def no_verdicts() -> Verdicts:
    return Verdicts(no_links(), no_links())


def overruled(earlier: Verdicts, later: Verdicts) -> Verdicts:
    """All of both, with the later word on a pair that they disagree on."""
    return Verdicts(
        *(
            np.unique(np.concatenate([old[~are_linked(old, contrary)], new]), axis=0)
            for old, new, contrary in zip(earlier, later, later[::-1], strict=True)
        )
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
    unnamed = [
        column
        for column in filled
        if not _MEASURES.fullmatch(names[column]) and _has_yes_and_no(cells[column])
    ]
    for column in [x for x in named + unnamed if x not in ends][:1]:
        says = (says & _verdicts(table, column)).mask(says.isna())
    return cells[ends], says


def _has_yes_and_no(cells: pd.Series) -> bool:
    said = yes_or_no(cells[cells != ""])
    return bool(said.notna().all() and said.nunique() == 2)


def _verdicts(table: Table, column: int) -> pd.Series:
    cells = table.cells[column].str.strip().str.lower()
    said = yes_or_no(cells.map(lambda text: _WORDS.get(plain(text), text)))
    is_open = cells.isin(_UNDECIDED)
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
