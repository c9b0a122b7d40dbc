"""Rows of any width to a table: which are comments, which are titles, and which is the header."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from kgjax.data.formats.files import check_size
from kgjax.data.formats.ledger import note_left_out
from kgjax.data.formats.table import HeaderTest, Table, check_width, quote_row
from kgjax.errors import KgjaxError

logger = logging.getLogger(__name__)

Lines = Int[np.ndarray, " rows"]
# Lists of cells, and the line that each starts on.
Batch = tuple[pa.Array, Lines]

ROW = pa.list_(pa.large_string())
COMMENT_MARKS = ("#", "%")

_MAX_TITLE_ROWS = 20
_BATCH_ROWS = 100_000
# What a row's start says: it is data, a comment unless it has the table's shape, a comment unless
# it also stands under a header or the other rows have its label, or a comment.
_DATA, _MARKED, _SPACED, _COMMENT = range(4)


@dataclasses.dataclass(frozen=True)
class Shape:
    """What a reader expects. With `or_pairs`, two columns will do where it hoped for more.

    With `or_single`, one will.
    """

    min_columns: int
    is_header: HeaderTest
    or_pairs: bool = False
    or_single: bool = False


def in_batches(path: Path, rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Batch]:
    """Packs numbered rows. A format that stores a text once may repeat it past the limit."""
    rows, size = iter(rows), 0
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        lines, cells = zip(*batch, strict=True)
        size += sum(map(len, itertools.chain.from_iterable(cells)))
        check_size(path, size)
        yield pa.array(cells, ROW), np.array(lines)


def from_rows(
    batches: Iterable[Batch], shape: Shape, path: Path, unit: str = "line", separator: str = ""
) -> Table:
    """`separator` is the word for it, such as "tabs", if the rows are a text file's."""
    chunks, lines, widths, marks = _without_blanks(batches, f"{path}, {unit}", separator)
    rows = pa.chunked_array(chunks, ROW)
    header, is_body = _find_header(rows, widths, marks, shape)
    if header:
        note_left_out(path, (~is_body).sum() - 1, "titles or comments above the header")

    is_sure = is_body & (marks == _DATA)
    counts = np.bincount(widths[is_sure if is_sure.any() else is_body & (marks == _MARKED)])
    least = 2 if shape.or_pairs else shape.min_columns
    if counts[least:].any():
        counts[:least] = 0
    elif shape.or_single:
        least = 1
    width = int(counts.argmax()) if len(counts) else len(header or [""] * shape.min_columns)
    if header and counts[len(header) : len(header) + 1].any():
        width = len(header)
    # A label may start with a mark too, as a hashtag does.
    is_comment = (marks > _SPACED) | ((marks > _DATA) & (widths != width))
    if not header and len(spaced := np.flatnonzero((marks == _SPACED) & ~is_comment)):
        labels = pc.unique(pc.list_flatten(rows.filter(marks <= _MARKED))).to_pylist()
        known = set(labels) - {""}
        for row, cells in zip(spaced, rows.take(spaced).to_pylist(), strict=True):
            is_comment[row] = _is_commented_out(cells, known, f"{path}, {unit} {lines[row]}")
    note_left_out(path, (is_comment & is_body).sum(), "comment lines")
    is_body &= ~is_comment
    for row in np.flatnonzero(is_body & (marks == _SPACED))[:1]:
        logger.warning("%s, %s %d is read as data, not as a comment.", path, unit, lines[row])

    for row in np.flatnonzero(is_body & ((widths != width) | (widths < least)))[:1]:
        expected = f"{width if width >= least else shape.min_columns} columns"
        raise KgjaxError(
            f"{path}, {unit} {lines[row]}: expected {expected}"
            f"{separator and f' separated by {separator}'}, but found {widths[row]}: "
            f"{quote_row(rows[int(row)].as_py())}."
        )
    index = _as_index(lines[is_body])
    del rows, lines, widths
    frame = pd.DataFrame(_columns(chunks, is_body, width), index=index)
    if header:
        # A separator at the end of every line is harmless. Any other difference shifts columns.
        if any(header[width:]) or (frame.iloc[:, len(header) :] != "").any(axis=None):
            raise KgjaxError(
                f"{path}, {unit} {frame.index[0]}: found {width} columns, "
                f"but the header has {len(header)}: {quote_row(header)}."
            )
        header = (header + [""] * width)[:width]
    return Table(frame, header, path, unit)


def _is_commented_out(row: list[str], known: set[str], place: str) -> bool:
    """Whether a row that starts with `# ` is a comment, by the labels that the other rows have."""
    first, *rest = row
    if first in known:
        return False
    if len(row) < 3 or first.lstrip().lstrip("#").strip() in known or known.isdisjoint(rest):
        return True
    raise KgjaxError(
        f"{place} may be a comment, or a row about {first!r}. If it is a comment, remove it. "
        "If it is a row, give the table a header."
    )


def _without_blanks(
    batches: Iterable[Batch], place: str, separator: str
) -> tuple[list[pa.Array], Lines, Int[np.ndarray, " rows"], Int[np.ndarray, " rows"]]:
    """The rows that hold text, with the line, the width and the mark of each."""
    chunks, about = [], [(np.empty(0, np.uint32), np.empty(0, np.int16), np.empty(0, np.int8))]
    for rows, lines in batches:
        joined = pc.utf8_trim_whitespace(pc.binary_join(rows, pa.scalar("", pa.large_string())))
        is_filled = pc.not_equal(joined, "")
        if is_filled.false_count:
            rows, joined = rows.filter(is_filled), joined.filter(is_filled)
            lines = lines[np.asarray(is_filled)]
        if len(rows):
            widths = pc.list_value_length(rows).to_numpy()
            check_width(f"{place} {lines[widths.argmax()]}", widths.max())
            chunks.append(rows)
            about.append(
                (lines.astype(np.uint32), widths.astype(np.int16), _marks(rows, joined, separator))
            )
    lines, widths, marks = map(np.concatenate, zip(*about, strict=True))
    return chunks, lines, widths, marks


def _marks(rows: pa.Array, joined: pa.Array, separator: str) -> Int[np.ndarray, " rows"]:
    marks = np.zeros(len(rows), np.int8)
    marked = np.flatnonzero(np.any([pc.starts_with(joined, mark) for mark in COMMENT_MARKS], 0))
    if len(marked):
        firsts = pc.utf8_trim_whitespace(pc.list_element(rows.take(marked), 0))
        kinds = {
            _COMMENT: pc.or_(
                pc.equal(firsts, joined.take(marked)),
                pc.and_(pc.match_substring_regex(firsts, "^[#%]+$"), separator == "spaces"),
            ),
            _SPACED: pc.match_substring_regex(firsts, r"^#+\s"),
            _MARKED: pc.not_equal(firsts, ""),
        }
        marks[marked] = np.select(list(map(np.asarray, kinds.values())), list(kinds), _DATA)
    return marks


def _find_header(
    rows: pa.ChunkedArray,
    widths: Int[np.ndarray, " rows"],
    marks: Int[np.ndarray, " rows"],
    shape: Shape,
) -> tuple[list[str] | None, Bool[np.ndarray, " rows"]]:
    """Only comments and titles, which fill too few cells to be data, may stand above a header."""
    is_body = np.ones(len(rows), bool)
    candidates = np.flatnonzero(marks <= _MARKED)[:_MAX_TITLE_ROWS].tolist()
    most_filled = 0
    for position in candidates:
        row = rows[position].as_py()
        filled = sum(map(bool, row))
        if shape.is_header(row) and (most_filled < filled or not shape.or_pairs):
            is_body[: position + 1] = False
            return row, is_body
        most_filled = max(most_filled, filled)
        if filled >= shape.min_columns:
            break
    # NumPy and SNAP write the header as the last comment.
    if candidates and (first := candidates[0]):
        start, *rest = rows[first - 1].as_py()
        start = start.lstrip("".join(COMMENT_MARKS)).strip()
        row = [start, *rest] if start else rest
        if len(row) == widths[first] and shape.is_header(row):
            is_body[:first] = False
            return row, is_body
    return None, is_body


def _as_index(lines: Lines) -> pd.Index:
    is_unbroken = len(lines) and (np.diff(lines) == 1).all()
    return pd.RangeIndex(lines[0], lines[-1] + 1) if is_unbroken else pd.Index(lines, np.int64)


def _columns(
    chunks: list[pa.Array], is_body: Bool[np.ndarray, " rows"], width: int
) -> dict[int, pd.arrays.ArrowStringArray]:
    """Empties `chunks` as it goes, so that the text is never held twice."""
    columns: list[list[pa.Array]] = [[] for _ in range(width)]
    start = 0
    while chunks:
        rows = chunks.pop(0)
        is_kept, start = is_body[start : start + len(rows)], start + len(rows)
        cells = (rows if is_kept.all() else rows.filter(is_kept)).flatten()
        for column, parts in enumerate(columns):
            parts.append(cells.take(np.arange(column, len(cells), width)))
    return {
        column: pd.arrays.ArrowStringArray(pa.chunked_array(parts, pa.large_string()))
        for column, parts in enumerate(columns)
    }
