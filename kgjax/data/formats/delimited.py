"""A delimited text file as a table."""

import collections
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data.formats.files import MAX_LINE_BYTES, read_lines, uncompressed_suffix
from kgjax.data.formats.rows import COMMENT_MARKS, ROW, Batch, Shape, from_rows, in_batches
from kgjax.data.formats.table import Table
from kgjax.errors import KgjaxError

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "pipes", " ": "spaces"}

# As in MovieLens. It follows a number, unlike the `::` inside labels such as `Gene::2157`.
_COLONS = "::"
_SAMPLE_LINES, _SAMPLE_WIDTH = 200, 100_000
_QUOTED_CELL = re.compile(rb'(?<![^\t\r\n])"(?:[^"\t\r\n]|"")++"(?![^\t\r\n])')


@dataclasses.dataclass(frozen=True)
class Dialect:
    """How a line divides into cells. With `padded`, spaces belong to the separator: `a, r, b`."""

    separator: str
    quoted: bool
    padded: bool

    def reader(self, lines: Iterable[str], *, strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            (line.strip(" \r\n") for line in lines) if self.separator == " " else lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=strict,
        )


class _Blocks:
    """A file's text, kept in Arrow's memory so that the cells cut from it can take its place."""

    def __init__(self, blocks: Iterable[bytes]):
        self._blocks = collections.deque(pa.array([block]) for block in blocks)

    def __iter__(self) -> Iterator[bytes]:
        return (block[0].as_py() for block in self._blocks)

    def take(self) -> Iterator[bytes]:
        while self._blocks:
            yield self._blocks.popleft()[0].as_py()


def read_delimited(path: Path, shape: Shape) -> Table:
    blocks = _Blocks(read_lines(path))
    dialect = _find_dialect(path, blocks, shape)
    needs_parser = dialect.padded or (dialect.quoted and any(b'"' in block for block in blocks))
    taken = blocks.take()
    batches = (
        in_batches(path, _parse(path, taken, dialect)) if needs_parser else _cut(taken, dialect)
    )
    if uncompressed_suffix(path) == ".sif":
        batches = map(_one_target_a_row, batches)
    limit = csv.field_size_limit(MAX_LINE_BYTES)
    try:
        return from_rows(batches, shape, path, separator=SEPARATORS.get(dialect.separator, _COLONS))
    finally:
        csv.field_size_limit(limit)


def _lines(blocks: Iterable[bytes]) -> Iterator[str]:
    for block in blocks:
        yield from io.TextIOWrapper(io.BytesIO(block), "utf-8", newline="")


def _sample(blocks: _Blocks) -> list[str]:
    """The first lines that hold text, without those that may be comments unless all may be."""
    filled = (line[:_SAMPLE_WIDTH].rstrip("\r\n") for line in _lines(blocks) if not line.isspace())
    lines = list(itertools.islice(filled, 10 * _SAMPLE_LINES))
    return ([line for line in lines if not line.startswith(COMMENT_MARKS)] or lines)[:_SAMPLE_LINES]


def _find_dialect(path: Path, blocks: _Blocks, shape: Shape) -> Dialect:
    sample = _sample(blocks)

    def having(separator: str) -> list[str]:
        return [line for line in sample if separator in line]

    if _has_colons(sample):
        return Dialect(_COLONS, quoted=False, padded=False)
    common = [mark for mark in SEPARATORS if 2 * len(having(mark)) >= len(sample)]
    # In a CSV file, a space is part of a name.
    marks = [mark for mark in SEPARATORS if mark != " " or ".csv" not in path.name.lower()]
    is_undivided = sample and not any(mark in sample[0] for mark in marks)
    if shape.or_single and is_undivided and set(common) <= {" "}:
        return Dialect("\t", quoted=True, padded=False)
    if not common or not sample:
        return Dialect("\t", quoted=False, padded=False)
    if "\t" in common:
        return Dialect("\t", _is_quoted_tsv(blocks, having("\t")[0]), padded=False)
    if common == [" "]:
        return Dialect(" ", quoted=True, padded=True)

    merits = {}
    for mark in (mark for mark in common if mark != " "):
        spaced = [line.count(f"{mark} ") >= line.rstrip(mark).count(mark) for line in having(mark)]
        dialect = Dialect(mark, quoted=True, padded=2 * sum(spaced) > len(spaced))
        # Line by line, so that one stray quote cannot swallow the sample.
        rows = [next(dialect.reader([line], strict=False)) for line in sample]
        width, regular_rows = collections.Counter(map(len, rows)).most_common(1)[0]
        # A mark that a space always follows is more likely punctuation inside labels.
        merits[dialect] = (
            any(map(shape.is_header, rows)),
            width >= shape.min_columns,
            not dialect.padded,
            regular_rows,
        )
    best, *equals = (dialect for dialect in merits if merits[dialect] == max(merits.values()))
    if equals:
        raise KgjaxError(
            f"{path} could be separated by {SEPARATORS[best.separator]} or by "
            f"{SEPARATORS[equals[0].separator]}. Add a header row, or separate it by tabs."
        )
    return best


def _has_colons(sample: list[str]) -> bool:
    def is_regular(mark: str) -> bool:
        return len({line.strip().count(mark) for line in sample}) == 1 and mark in sample[0].strip()

    return (
        all(re.match(rf"\d+{_COLONS}", line) for line in sample)
        and is_regular(_COLONS)
        and not any(map(is_regular, SEPARATORS))
    )


def _is_quoted_tsv(blocks: _Blocks, first_row: str) -> bool:
    """A quote is an ordinary character in TSV, unless the writer plainly used CSV's rules.

    R quotes every cell. Excel and pandas write `12" pipe` as `"12"" pipe"`, and no other quotes.
    """
    cells = [cell for cell in first_row.encode().split(b"\t") if cell not in (b"", b'""')]
    if cells and all(map(_QUOTED_CELL.fullmatch, cells)):
        return True
    return any(b'""' in block for block in blocks) and not any(
        b'"' in _QUOTED_CELL.sub(b"", block) for block in blocks
    )


def _cut(blocks: Iterable[bytes], dialect: Dialect) -> Iterator[Batch]:
    """The fast path, for text in which every separator separates."""
    first = 1
    for block in blocks:
        text = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
        lines = pc.split_pattern(pa.array([text.removesuffix(b"\n")], pa.large_string()), "\n")
        rows = pc.split_pattern(lines.flatten(), dialect.separator)
        yield rows, first + np.arange(len(rows))
        first += len(rows)


def _one_target_a_row(batch: Batch) -> Batch:
    """A line of Cytoscape's SIF has a source, a relation and any number of targets, or one node."""
    rows, lines = batch
    if pc.all(pc.equal(pc.list_value_length(rows), 3)).as_py():
        return batch
    facts = [
        (line, fact)
        for line, row in zip(lines, rows.to_pylist(), strict=True)
        if len(row) > 1
        for fact in [[*row[:2], target] for target in row[2:] if target] or [row]
    ]
    return pa.array([fact for _, fact in facts], ROW), np.array([line for line, _ in facts], int)


def _parse(
    path: Path, blocks: Iterable[bytes], dialect: Dialect
) -> Iterator[tuple[int, Sequence[str]]]:
    """Uses `csv` because Arrow's reader lets a stray quote join rows without complaint."""
    line = 1

    def lines() -> Iterator[str]:
        # A quote in a comment opens no cell. Inside a quoted cell, there are no comments.
        for number, text in enumerate(_lines(blocks), 1):
            yield text.replace('"', "") if number == line and _is_prose(text, dialect) else text

    reader = dialect.reader(lines(), strict=True)
    try:
        for row in reader:
            yield line, tuple(map(str.strip, row) if dialect.padded else row)
            line = reader.line_num + 1  # type: ignore[attr-defined]
    except csv.Error as error:
        raise KgjaxError(
            f'{path}, line {line}: a quote (") is not closed where its cell ends ({error}). '
            "Quote the whole cell and double the quotes inside it, or use tabs and no quoting."
        ) from None


def _is_prose(line: str, dialect: Dialect) -> bool:
    """Whether a line starts as a comment does, and cannot be read as a row on its own."""
    if not line.startswith("# "):
        return False
    try:
        next(dialect.reader([line], strict=True))
    except csv.Error:
        return True
    return False
