"""Packs texts of any length side by side into rows of one length, so little work is padding."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from kgjax.ops import AnyArray

NO_TEXT = -1
PerToken = Int[AnyArray, "rows length"]


class Sentence(NamedTuple):
    """Token ids. Those from `second` on are BERT's second segment."""

    ids: Sequence[int]
    second: int


class Packed(NamedTuple):
    """A token attends only to those of its own text."""

    ids: PerToken
    positions: PerToken
    segments: PerToken
    # Which text each token belongs to, or NO_TEXT.
    texts: PerToken
    # Each text's first token, as an index into the flattened rows.
    starts: Int[AnyArray, " texts"]


def pack(sentences: Sequence[Sentence], length: int, row_multiple: int = 1) -> Packed:
    """Puts each text, longest first, into the fullest row that has room for it.

    >>> packed = pack([Sentence([7], 1), Sentence([4, 5, 6], 2), Sentence([8, 9], 2)], length=4)
    >>> packed.ids.tolist(), packed.starts.tolist()
    ([[4, 5, 6, 7], [8, 9, 0, 0]], [3, 0, 4])
    """
    sizes = np.array([len(sentence.ids) for sentence in sentences])
    starts, rows = np.empty(len(sizes), np.int32), 0
    gaps: list[tuple[int, int]] = []
    for text in np.argsort(-sizes, kind="stable").tolist():
        size = int(sizes[text])
        if (fitting := bisect.bisect_left(gaps, (size, 0))) < len(gaps):
            room, row = gaps.pop(fitting)
        else:
            room, row, rows = length, rows, rows + 1
        starts[text] = (row + 1) * length - room
        bisect.insort(gaps, (room - size, row))

    texts = np.repeat(np.arange(len(sizes)), sizes)
    positions = np.arange(len(texts)) - (np.cumsum(sizes) - sizes)[texts]
    seconds = np.array([sentence.second for sentence in sentences])
    ids = np.concatenate([sentence.ids for sentence in sentences])
    grids = np.zeros((4, math.ceil(rows / row_multiple) * row_multiple * length), np.int32)
    grids[-1] = NO_TEXT
    grids[:, starts[texts] + positions] = ids, positions, positions >= seconds[texts], texts
    return Packed._make([*grids.reshape(4, -1, length), starts])
