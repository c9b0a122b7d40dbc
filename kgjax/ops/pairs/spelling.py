"""Texts as words and letter triples, which outlast typos, word order and punctuation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from kgjax.ops.deferred import sparse

# What follows in a text, or in a word, is left out.
_LONGEST_TEXT, _LONGEST_WORD = 1000, 40
# Chinese and Japanese have no spaces, so each character stands for a word.
_IDEOGRAPH = r"([\p{Han}\p{Hiragana}\p{Katakana}])"
# Those that are no word and no initial.
_ROMAN = {"2": "ii", "3": "iii", "4": "iv", "7": "vii", "8": "viii"}


class Spelling(NamedTuple):
    """Which words each text has, and which letter triples each word has."""

    # Between spaces, without punctuation: PS-LX350H is `pslx350h`.
    wholes: sparse.csr_array
    # Those, and the runs of letters and of digits in them: `ps`, `lx`, `350` and `h`.
    words: sparse.csr_array
    triples: sparse.csr_array
    has_digit: Bool[np.ndarray, " words"]


def spell(texts: pa.Array) -> Spelling:
    """Letter case and accents make no difference.

    >>> words = spell(pa.array(["Café PS-LX350", "pslx350 CAFE", "tea"])).wholes
    >>> (words @ words.T).toarray()[0].tolist()
    [2.0, 2.0, 0.0]
    """
    cut = pc.utf8_slice_codeunits(texts, 0, _LONGEST_TEXT)
    chunks, spelled = _incidence(pc.utf8_split_whitespace(cut))
    spelled = pc.utf8_lower(pc.utf8_normalize(spelled, "NFKD"))
    spelled = _replace(_replace(spelled, r"\p{Mn}", ""), _IDEOGRAPH, r" \1 ")
    for number, numeral in _ROMAN.items():
        spelled = _replace(spelled, rf"^{numeral}[:,]?$", number)
    spelled = _replace(spelled, r"[|;]|(\pL\pL)[,/](\pL\pL)", r"\1 \2")
    wholes = _replace(spelled, r"[^\pL\pN ]", "")
    parts = _replace(_replace(spelled, r"[^\pL\pN]", " "), r"(\pN+)", r" \1 ")
    both, vocabulary = _incidence(pc.ascii_split_whitespace(pa.concat_arrays([wholes, parts])))
    of_wholes, of_parts = both[: len(spelled)], both[len(spelled) :]
    acronyms = _acronyms(cut, vocabulary)
    return Spelling(
        as_marks(chunks @ of_wholes + acronyms),
        as_marks(chunks @ (of_wholes + of_parts) + acronyms),
        _letter_triples(vocabulary),
        np.asarray(pc.match_substring_regex(vocabulary, r"\pN"), bool),
    )


def as_marks(counts: sparse.csr_array) -> sparse.csr_array:
    """Puts 1 in place of each count."""
    counts.data[:] = 1
    return counts


def marks(
    rows: Int[np.ndarray, " marks"], columns: Int[np.ndarray, " marks"], shape: tuple[int, int]
) -> sparse.csr_array:
    places = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return as_marks(sparse.csr_array((np.ones(len(rows), np.float32), places), shape))


def _replace(texts: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, replacement)


def _incidence(lists: pa.Array) -> tuple[sparse.csr_array, pa.Array]:
    """Which of the distinct strings, other than the empty one, each list has; and those strings."""
    strings = lists.flatten()
    is_kept = pc.not_equal(strings, "")
    encoded = strings.filter(is_kept).dictionary_encode()
    rows = pc.list_parent_indices(lists).filter(is_kept).to_numpy()
    shape = len(lists), len(encoded.dictionary)
    return marks(rows, encoded.indices.to_numpy(), shape), encoded.dictionary


def _acronyms(texts: pa.Array, words: pa.Array) -> sparse.csr_array:
    """The initials of a short text's capitalised words, where some text has them as a word."""
    is_short = pc.match_substring_regex(texts, r"^(\p{Lu}\p{Ll}+( \p{Ll}{1,3})*( |$)){3,7}$")
    initials = pc.utf8_lower(_replace(texts.filter(is_short), r"\P{Lu}", ""))
    found = pc.index_in(initials, words).fill_null(-1).to_numpy()
    return marks(np.flatnonzero(is_short)[found >= 0], found[found >= 0], (len(texts), len(words)))


def _letter_triples(words: pa.Array) -> sparse.csr_array:
    """With a space on either side of each word, so that its start and its end count."""
    padded = [f" {word[:_LONGEST_WORD]} " for word in words.to_pylist()]
    letters = np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32).astype(np.int64)
    owners = np.repeat(np.arange(len(padded)), np.fromiter(map(len, padded), int))
    is_inside = owners[:-2] == owners[2:]
    triples = (letters[:-2] << 42 | letters[1:-1] << 21 | letters[2:])[is_inside]
    encoded = pa.array(triples).dictionary_encode()
    shape = len(padded), len(encoded.dictionary)
    return marks(owners[:-2][is_inside], encoded.indices.to_numpy(), shape)
