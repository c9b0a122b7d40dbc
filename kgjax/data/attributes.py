"""The values that a graph's entities have."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float64, Int8, Int32

from kgjax.data.formats.columns import plain
from kgjax.data.formats.tables import TEXT, Source, Table, quote_row, read_table
from kgjax.data.formats.triples import warn_of_extras
from kgjax.data.literals import Kind, bare, parse_literals
from kgjax.data.vocabulary import Texts, Vocabulary
from kgjax.errors import KgjaxError

logger = logging.getLogger(__name__)

COLUMNS = ["entity", "attribute", "text", "kind", "value"]

_HEADERS = (
    ("entity", "entityid", "head", "subject", "id", "label"),
    ("attribute", "attributename", "attr", "property", "predicate", "relation", "key", "variable"),
    ("value", "attributevalue", "literal", "object", "tail"),
)
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")


@dataclasses.dataclass(frozen=True, eq=False)
class Attributes:
    """A row for each value. `texts` spell them, and `kinds` and `values` are their `Literal`s."""

    vocabulary: Vocabulary
    entities: Int32[np.ndarray, " rows"]
    names: Int32[np.ndarray, " rows"]
    texts: Texts
    kinds: Int8[np.ndarray, " rows"]
    values: Float64[np.ndarray, " rows"]

    def __len__(self) -> int:
        return len(self.entities)

    @classmethod
    def of(cls, rows: pd.DataFrame, entities: Vocabulary) -> "Attributes":
        """From a table with `COLUMNS`, in an order that does not depend on its rows'."""
        is_text = rows["kind"] == Kind.TEXT
        keys = ["entity", "attribute", "kind", "value", "spelling"]
        rows = rows.assign(spelling=rows["text"].where(is_text, "")).drop_duplicates(keys)
        rows = rows.sort_values(keys)
        names, labels = pd.factorize(rows["attribute"], sort=True)
        return cls(
            Vocabulary(labels, kind="attribute"),
            entities.ids(rows["entity"]),
            names.astype(np.int32),
            rows["text"].to_numpy(object),
            rows["kind"].to_numpy(np.int8),
            rows["value"].to_numpy(np.float64),
        )

    def take(self, rows: Bool[np.ndarray, " rows"]) -> "Attributes":
        columns = self.entities, self.names, self.texts, self.kinds, self.values
        return Attributes(self.vocabulary, *(column[rows] for column in columns))

    def table(self, entities: Vocabulary) -> pd.DataFrame:
        columns = entities.labels[self.entities], self.vocabulary.labels[self.names], self.texts
        return pd.DataFrame(dict(zip(COLUMNS, (*columns, self.kinds, self.values), strict=True)))


def no_attributes() -> pd.DataFrame:
    return pd.DataFrame(columns=COLUMNS)


def read_attributes(source: Source, *, strict: bool = True) -> pd.DataFrame:
    """Rows of entity, attribute and value; or under a header, a column for each attribute."""
    table = read_table(source, min_columns=2, is_header=_is_header)
    return (
        rdf_attributes(table)
        if table.statements
        else parse_attributes(_long_rows(table), table, strict=strict)
    )


def rdf_attributes(table: Table) -> pd.DataFrame:
    """RDF has one way to write a number or a date, so an ambiguous literal is text."""
    assert table.statements
    return parse_attributes(table.statements.attributes, table, strict=False)


def parse_attributes(rows: pd.DataFrame, table: Table, *, strict: bool) -> pd.DataFrame:
    """Adds `kind` and `value` to a table's rows of `entity`, `attribute` and `text`."""
    rows = rows.assign(text=rows["text"].map(bare).astype(TEXT))
    rows = rows[~is_missing(rows["text"]) | _is_a_code(rows)]
    for column in ("entity", "attribute"):
        for line in rows.index[rows[column].str.strip() == ""][:1]:
            raise KgjaxError(f"{table.place(line)}: the {column} is empty.")
    places = rows.groupby(["attribute", "text"], sort=False).ngroup().to_numpy()
    distinct = rows.drop_duplicates(["attribute", "text"])

    def place(index: int) -> str:
        return table.place(distinct.index[index])

    literals = parse_literals(
        distinct["text"].tolist(), place, distinct["attribute"].tolist(), strict=strict
    )
    kinds, values = np.array(literals).reshape(-1, 2)[places].T
    is_text = kinds == Kind.TEXT
    if not strict:
        # Records and RDF are mostly text, so only a word among numbers is worth a notice.
        is_text &= rows["attribute"].isin(rows["attribute"][~is_text].unique()).to_numpy()
    if is_text.any():
        logger.warning(
            "%s: %d of %d values are neither numbers nor dates, and are compared as text: %s.",
            *(table, is_text.sum(), len(rows), quote_row(rows["text"][is_text].unique()[:3])),
        )
    rows = rows.assign(kind=kinds.astype(np.int8), value=values)
    _warn_of_slips(rows, table)
    return rows


def is_missing(texts: pd.Series) -> pd.Series:
    return texts.str.lower().isin(_MISSING)


def _is_a_code(rows: pd.DataFrame) -> pd.Series:
    """Among codes of two capitals, NA is Namibia or North America."""
    is_na = rows["text"] == "NA"
    others = rows[rows["attribute"].isin(rows["attribute"][is_na]) & ~is_missing(rows["text"])]
    shares = others["text"].str.fullmatch("[A-Z]{2}").groupby(others["attribute"]).mean()
    return is_na & rows["attribute"].isin(shares.index[shares > 0.5])


def lists_values(header: Sequence[str]) -> bool:
    """Whether a header is that of rows of entity, attribute and value, and not of triples."""
    names = [plain(name) for name in header]
    return len(names) == 3 and "value" in names and None not in _named_columns(header)


def _warn_of_slips(rows: pd.DataFrame, table: Table) -> None:
    """Points out a second spelling of an attribute, and a spreadsheet's day number among dates."""
    names = rows["attribute"].drop_duplicates().astype(TEXT)
    for line, name in names[names.str.strip().str.lower().duplicated()][:1].items():
        logger.warning(
            "%s: %r is another attribute than its other spelling.", table.place(line), name
        )
    dated = rows["attribute"][rows["kind"].between(Kind.YEAR, Kind.DAY)].unique()
    is_odd = rows["attribute"].isin(dated) & (rows["kind"] == Kind.NUMBER) & (rows["value"] > 9999)
    for line, text in rows["text"][is_odd][:1].items():
        logger.warning(
            "%s: %r stands among dates, but is read as a number.", table.place(line), text
        )


def _named_columns(row: Sequence[str]) -> list[int | None]:
    names = [plain(name) for name in row]
    return [next((names.index(x) for x in known if x in names), None) for known in _HEADERS]


def _is_header(row: Sequence[str]) -> bool:
    entity, *others = _named_columns(row)
    return (
        None not in others or entity == 0 or (entity is not None and plain(row[entity]) == "entity")
    )


def _long_rows(table: Table) -> pd.DataFrame:
    cells, (entity, *named) = table.cells, _named_columns(table.header or [])
    filled = [column for column in cells if (cells[column] != "").any()]
    if table.header and entity is not None and None in named:
        wide = cells[[column for column, name in enumerate(table.header) if name]]
        rows = wide.melt([entity], ignore_index=False).set_axis(COLUMNS[:3], axis=1)
        return rows.assign(attribute=np.array(table.header)[rows["attribute"].to_numpy(int)])
    others = [column for column in filled if column not in (entity, *named)]
    if table.header and None not in named and (entity is not None or len(others) == 1):
        columns = [others.pop() if entity is None else entity, *named]
        warn_of_extras(table, cells[others])
        return cells[columns].set_axis(COLUMNS[:3], axis=1)
    if cells.empty:
        return pd.DataFrame(columns=COLUMNS[:3], dtype=TEXT)
    if table.header or len(filled) != 3 or _holds_values(cells[filled[1]]):
        raise KgjaxError(
            f"{table.place(cells.index[0])}: expected the columns entity, attribute and value, or "
            "a header with `entity` and the attributes' names. A decimal comma needs quotes in a "
            "file separated by commas."
        )
    return cells[filled].set_axis(COLUMNS[:3], axis=1)


def _holds_values(column: pd.Series) -> bool:
    """Whether it looks like one attribute's values under a header, and not like attributes."""
    is_numeric = column.str.fullmatch(r"[\d\s.,/:+-]+")
    numbers_under_a_name = not is_numeric.iloc[0] and is_numeric.mean() >= 0.5
    return bool(numbers_under_a_name or column.nunique() > max(20, 0.9 * len(column)))
