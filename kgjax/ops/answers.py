"""For a query with one open slot, which answers are known facts."""

import numpy as np
from jaxtyping import Int32, Int64

from kgjax.data.graph import Slot, Triples
from kgjax.data.keys import distinct, pair_keys


def expand_spans(
    start: Int64[np.ndarray, " spans"], stop: Int64[np.ndarray, " spans"]
) -> tuple[Int64[np.ndarray, " places"], Int64[np.ndarray, " places"]]:
    """Every place in every span: the span's index, and the place."""
    counts = stop - start
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) + (stop - np.cumsum(counts))[rows]


class AnswerIndex:
    """The distinct facts, grouped by their two other slots, with each group's answers in order.

    >>> index = AnswerIndex(np.array([[0, 0, 2], [0, 0, 1], [1, 0, 2]]), Slot.TAIL)
    >>> rows, answers = index.pairs(np.array([[1, 0, 0], [0, 0, 0]]))
    >>> rows.tolist(), answers.tolist()
    ([0, 1, 1], [2, 1, 2])
    """

    def __init__(self, facts: Triples, slot: Slot):
        self.slot = slot
        self._queries, groups = np.unique(self._keys(facts), return_inverse=True)
        packed = distinct(pair_keys(groups, facts[:, slot]))
        self.answers: Int32[np.ndarray, " facts"] = (packed & 0xFFFFFFFF).astype(np.int32)
        self._starts = np.searchsorted(packed >> 32, np.arange(len(self._queries) + 1))

    def _keys(self, triples: Triples) -> Int64[np.ndarray, " triples"]:
        first, second = (triples[:, slot] for slot in Slot if slot != self.slot)
        return pair_keys(first, second)

    def spans(self, triples: Triples) -> Int64[np.ndarray, "triples 2"]:
        """Where each triple's query has its answers in `answers`, as start and stop."""
        keys = self._keys(triples)
        # Searching in order keeps to the cache, which is several times as fast on large graphs.
        order = np.argsort(keys)
        spans = np.empty((len(keys), 2), np.int64)
        spans[order, 0] = self._starts[np.searchsorted(self._queries, keys[order], "left")]
        spans[order, 1] = self._starts[np.searchsorted(self._queries, keys[order], "right")]
        return spans

    def pairs(
        self, triples: Triples
    ) -> tuple[Int64[np.ndarray, " pairs"], Int32[np.ndarray, " pairs"]]:
        """Every known answer of every triple's query, as the triple's row and the answer."""
        rows, places = expand_spans(*self.spans(triples).T)
        return rows, self.answers[places]

    def contains(self, triples: Triples) -> np.ndarray:
        """Whether each triple is a fact."""
        low, stop = self.spans(triples).T
        high, wanted = stop.copy(), triples[:, self.slot]
        while (open_rows := np.flatnonzero(low < high)).size:
            middle = (low[open_rows] + high[open_rows]) // 2
            below = self.answers[middle] < wanted[open_rows]
            low[open_rows[below]] = middle[below] + 1
            high[open_rows[~below]] = middle[~below]
        found = low < stop
        found[found] = self.answers[low[found]] == wanted[found]
        return found
