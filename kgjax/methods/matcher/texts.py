"""The text channel: names and values as people write them, wherever in a record they stand."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float32, Int, UInt64

from kgjax.data import Links, Side
from kgjax.data.identifiers import are_counted, are_worded
from kgjax.data.literals import DAYS_PER_YEAR, Kind
from kgjax.data.vocabulary import Texts as Strings
from kgjax.data.vocabulary import as_words
from kgjax.methods.matcher.terms import Term
from kgjax.ops.deferred import sparse
from kgjax.ops.nearest import candidate_pairs, distinct_pairs, pair_dots, unit_rows
from kgjax.ops.pairs.beliefs import best_places, crowding
from kgjax.ops.pairs.lexicon import translated_rows
from kgjax.ops.pairs.sinkhorn import PerPair
from kgjax.ops.pairs.spelling import as_marks, marks, spell

Rows = tuple["sparse.csr_array", "sparse.csr_array"]

# A field counts fully from this length on, in units of the rarest feature's weight.
_FULL_FIELD = 2.0
_NAME, _DESCRIPTION = -1, -2


def names_of(side: Side) -> Strings:
    """Display names, or else the labels as words. An id or a row number is no name."""
    entities, names = side.graph.entities, np.full(len(side), "", object)
    if entities.names is not None and not are_counted(pd.Series(entities.names)):
        names = entities.names.copy()
    if len(nameless := np.flatnonzero(names == "")):
        words = pd.Series([as_words(label) for label in entities.labels[nameless]])
        is_worded = are_worded(words).to_numpy()
        # Among codes, a few look like words by chance.
        if is_worded.mean() >= 0.5:
            names[nameless[is_worded]] = words[is_worded]
    return names


class Cells(NamedTuple):
    """A side's texts. A `field` is an attribute, `_NAME` or `_DESCRIPTION`."""

    entities: Int[np.ndarray, " cells"]
    fields: Int[np.ndarray, " cells"]
    texts: pa.Array


def cells_of(side: Side, *, names: bool, values: bool, numbers: bool) -> Cells:
    """Names and descriptions, the values that are text and those that are not, each if wanted."""
    attributes, parts = side.attributes, []
    about = {_NAME: names_of(side), _DESCRIPTION: side.graph.entities.descriptions} if names else {}
    for field, texts in about.items():
        if texts is not None:
            ids = np.flatnonzero(texts != "")
            parts.append((ids, np.full(len(ids), field), texts[ids]))
    is_text = attributes.kinds == Kind.TEXT
    worded, counted = attributes.take(is_text & values), attributes.take(~is_text & numbers)
    parts.append((worded.entities, worded.names, worded.texts))
    parts.append((counted.entities, counted.names, _in_one_notation(counted.kinds, counted.values)))
    entities, fields, spelled = zip(*parts, strict=True)
    return Cells(
        np.concatenate(entities),
        np.concatenate(fields),
        pa.concat_arrays([pa.array(part, pa.large_string()) for part in spelled]),
    )


def _in_one_notation(kinds: np.ndarray, values: np.ndarray) -> pa.Array:
    """A date is its year, and then all of it: `1982 19820503`."""
    years, days = np.divmod(np.rint(values * (kinds != Kind.NUMBER) * DAYS_PER_YEAR), DAYS_PER_YEAR)
    months = 100 * years + days // 31 + 1
    parts = (
        pa.array(np.where(kinds == Kind.NUMBER, values, years)),
        pa.array(100 * months + (days % 31 + 1) * (kinds == Kind.DAY), mask=kinds < Kind.MONTH),
    )
    texts = (part.cast(pa.string()) for part in parts)
    return pc.binary_join_element_wise(*texts, " ", null_handling="skip").cast(pa.large_string())


class Texts:
    """Both sides' texts as sparse rows, which no match changes."""

    def __init__(self, shape: tuple[int, int], cells: tuple[Cells, Cells], top: int = 0):
        self._shape, self._top = shape, top
        self._size = size = sum(shape)
        spelling = spell(pa.concat_arrays([side.texts for side in cells]))
        self._owners = np.append(cells[0].entities, cells[1].entities + shape[0])
        self._fields = np.append(cells[0].fields, cells[1].fields)
        self._triples = as_marks(spelling.wholes @ spelling.triples)
        of_all = self._gather(np.ones(len(self._fields), bool))
        of_names = self._gather(self._fields == _NAME)
        all_triples, all_words = (as_marks(of_all @ x) for x in (self._triples, spelling.words))
        self._rarities, word_rarities = (
            np.log((size + 1) / (np.bincount(x.indices, minlength=x.shape[1]) + 0.5), dtype="f4")
            for x in (all_triples, all_words)
        )
        self.records = self._sides(_balanced(of_all, self._triples, self._rarities))
        self._words = self._sides(_balanced(of_all, spelling.words, word_rarities))
        self._all_triples, self._all_words = self._sides(all_triples), self._sides(all_words)
        self._rare_words = _weighted(self._all_words[0], word_rarities / np.float32(np.log(size)))
        self._names = self._sides(_weighted(as_marks(of_names @ self._triples), self._rarities))
        self._cell_codes = _weighted(spelling.words, spelling.has_digit)
        self._cell_codes.eliminate_zeros()
        self._codes = self._sides(_weighted(as_marks(of_names @ self._cell_codes), word_rarities))

    def _gather(self, is_taken: Bool[np.ndarray, " cells"]) -> sparse.csr_array:
        shape = self._size, len(self._owners)
        return marks(self._owners[is_taken], np.flatnonzero(is_taken), shape)

    def _sides(self, rows: sparse.csr_array) -> Rows:
        return rows[: self._shape[0]], rows[self._shape[0] :]

    def field(self, side: int, field: int) -> sparse.csr_array:
        """Unit rows of one field's letter triples, and an empty row where it is missing."""
        return _scaled(_weighted(self._in_field(side, field, self._triples), self._rarities), 0)

    def _in_field(self, side: int, field: int, features: sparse.csr_array) -> sparse.csr_array:
        is_taken = (self._fields == field) & ((self._owners >= self._shape[0]) == side)
        return as_marks(self._sides(self._gather(is_taken))[side] @ features)

    def found_anywhere(self, left: int, right: int, pairs: Links) -> list[PerPair]:
        """How much of the two fields' letters, and of their codes, the other record has.

        Each is the lesser of the two sides' shares, and NaN where a field is missing.
        """
        fields = list(enumerate((left, right)))
        letters = [_weighted(self._in_field(*x, self._triples), self._rarities) for x in fields]
        codes = [self._in_field(*x, self._cell_codes) for x in fields]
        shares, has_both = _covered(letters, self._all_triples, pairs)
        has_codes = [np.diff(x.indptr)[ids] > 0 for x, ids in zip(codes, pairs.T, strict=True)]
        code_shares = np.where(has_codes, _covered(codes, self._all_words, pairs)[0], 1)
        return [np.where(has_both, x.min(axis=0), np.nan) for x in (shares, code_shares)]

    @functools.cached_property
    def contents(self) -> list[UInt64[np.ndarray, " _"]]:
        """A hash that only copies share: entities with the same words, in more than a name."""
        hashes = pd.util.hash_array(np.arange(self._all_words[0].shape[1]))
        found = np.concatenate([rows.astype(np.uint64) @ hashes for rows in self._all_words])
        is_bare = np.bincount(self._owners, self._fields != _NAME, self._size) < 2
        found[is_bare] = np.flatnonzero(is_bare)
        return np.split(found, [self._shape[0]])

    @functools.cached_property
    def candidates(self) -> tuple[Links, PerPair]:
        """The pairs that share the rarest words or letter triples, and how alike they are."""
        both, top = (self.records, self._words), (self._top + 1) // 2
        pairs = distinct_pairs(*(candidate_pairs(*rows, top) for rows in both))
        cosines = pair_dots(*self.records, pairs)
        is_near = best_places(pairs, 2 * cosines + pair_dots(*self._words, pairs)) < top
        return pairs[is_near], cosines[is_near]

    @functools.cached_property
    def _crowding(self) -> list[Float32[np.ndarray, " entities"]]:
        """How much each entity resembles its next best candidates, which are not its partner."""
        return crowding(*self.candidates, self._shape)

    def translated(self, matched: Links) -> list[Rows]:
        """The names as `translated_rows` gives them, from left to right and back."""
        left, right = self._names
        forward, backward = (
            translated_rows(left, right, matched),
            translated_rows(right, left, matched[:, ::-1]),
        )
        return [(forward, unit_rows(right)), (unit_rows(left), backward)]

    def terms(self, pairs: Links) -> list[Term]:
        """A code is a word of a name that has a digit, such as a model number."""
        names, has_name = _covered(self._names, self._all_triples, pairs)
        codes, has_codes = _covered(self._codes, self._all_words, pairs)
        crowded = (self._crowding[0][pairs[:, 0]] + self._crowding[1][pairs[:, 1]]) / 2
        amount = np.log1p(pair_dots(self._rare_words, self._all_words[1], pairs))
        return [
            Term("text", 9.0, pair_dots(*self.records, pairs)),
            Term("text", 4.0, pair_dots(*self._words, pairs)),
            Term("text", 1.0, amount),
            Term("text", -4.0, crowded),
            Term("names", 3.0, (names.min(axis=0) - 0.5) * has_name),
            Term("names", 1.0, (names.max(axis=0) - 0.5) * has_name),
            Term("codes", 1.0, codes.max(axis=0)),
            Term("codes", -2.0, (1 - codes.max(axis=0)) * has_codes),
        ]


def _covered(
    parts: Sequence[sparse.csr_array], wholes: Rows, pairs: Links
) -> tuple[np.ndarray, np.ndarray]:
    """How much of each entity's part is anywhere in the other, and whether both have that part."""
    shared = pair_dots(parts[0], wholes[1], pairs), pair_dots(wholes[0], parts[1], pairs)
    totals = np.stack([rows.sum(axis=1)[ids] for rows, ids in zip(parts, pairs.T, strict=True)])
    return np.stack(shared) / np.maximum(totals, 1e-6), totals.min(axis=0) > 0


def _weighted(rows: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    values = rows.data * weights.astype(np.float32)[rows.indices]
    return sparse.csr_array((values, rows.indices.copy(), rows.indptr.copy()), rows.shape)


def _scaled(rows: sparse.csr_array, shortest: float) -> sparse.csr_array:
    """Divides each row, in place, by its length or by `shortest` if that is more."""
    squares = sparse.csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape)
    lengths = np.maximum(np.sqrt(squares.sum(axis=1)), max(shortest, 1e-6))
    rows.data /= np.repeat(lengths, np.diff(rows.indptr))
    return rows


def _balanced(
    owners: sparse.csr_array, features: sparse.csr_array, rarities: np.ndarray
) -> sparse.csr_array:
    """Unit rows in which a long description counts as much as a name, and a common word less."""
    return _scaled(
        owners @ _scaled(_weighted(features, rarities), _FULL_FIELD * rarities.max(initial=0)), 0
    )
