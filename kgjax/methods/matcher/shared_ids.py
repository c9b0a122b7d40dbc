"""Ids as evidence, once other evidence shows that both sides take them from one register."""

import numpy as np
import pandas as pd

from kgjax.data import GraphPair, Links
from kgjax.data.pairs import no_links
from kgjax.data.vocabulary import Texts
from kgjax.methods.matcher.terms import Term

_LEAST_AGREEING, _LEAST_SHARE = 5, 0.8
_PRIOR, _MOST_SERIAL = 16.0, 0.1


class SharedIds:
    """`pairs` have equal labels, if nearly all the `seeds` do. Row numbers never count."""

    def __init__(self, pair: GraphPair, seeds: Links):
        left, right = (side.graph.entities.labels for side in pair.sides)
        agreeing, self.pairs = np.sum(left[seeds[:, 0]] == right[seeds[:, 1]]), no_links()
        if agreeing < max(_LEAST_AGREEING, _LEAST_SHARE * len(seeds)):
            return
        if not any(map(_are_serial, (left, right))):
            self._partners = pd.Index(right).get_indexer(left).astype(np.int32)
            ids = np.flatnonzero(self._partners >= 0).astype(np.int32)
            self.pairs = np.column_stack([ids, self._partners[ids]])

    def terms(self, pairs: Links) -> list[Term]:
        if not len(self.pairs):
            return []
        is_equal = self._partners[pairs[:, 0]] == pairs[:, 1]
        return [Term("ids", _PRIOR, is_equal - np.float32(0.5))]


def _are_serial(labels: Texts) -> bool:
    """Whether labels often have a successor. Two such lists can agree by their order alone.

    >>> _are_serial(np.array(["2022-070", "2022-071", "2023-001"]))
    True
    """
    parts = pd.Series(labels).str.extract(r"^(.*?)(\d{1,15})(\D*)$").dropna()
    frames, numbers = parts[0] + " " + parts[2], parts[1].astype("int64")
    own, successors = (pd.MultiIndex.from_arrays([frames, numbers + step]) for step in (0, 1))
    return bool(successors.isin(own).sum() > _MOST_SERIAL * len(labels))
