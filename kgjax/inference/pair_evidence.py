"""What speaks for and against pairs of entities, and which parts of two schemas correspond."""

import dataclasses
import functools

import numpy as np
import pandas as pd

from kgjax.data import GraphPair, Links, Side
from kgjax.data.keys import join, pair_keys
from kgjax.data.vocabulary import as_words
from kgjax.inference.explanations import readable_names
from kgjax.methods.matcher.columns import Columns, Correspondence, sample_of
from kgjax.methods.matcher.texts import Texts, cells_of
from kgjax.ops.pairs.shared_features import neighbour_mentions, schema_map

_LEAST_STRENGTH = 0.1
_MOST_ATTRIBUTES, _MOST_NEIGHBOURS, _LONGEST_VALUE = 5, 2, 60
# The agreement from which two values count as alike.
_ALIKE = 0.5


class PairEvidence:
    """`matched` are the pairs that are taken to be the same."""

    def __init__(self, pair: GraphPair, matched: Links):
        self._pair, self._matched = pair, matched

    @functools.cached_property
    def _corresponding(self) -> list[Correspondence]:
        if not all(len(side.attributes) for side in self._pair.sides):
            return []
        sample = sample_of(self._matched)
        return self._columns(sample).corresponding(sample)

    def _columns(self, pairs: Links) -> Columns:
        """It reads only these pairs' text, so its cost does not grow with the graphs'."""
        sides = []
        for side, ids in zip(self._pair.sides, pairs.T, strict=True):
            theirs = side.attributes.take(np.isin(side.attributes.entities, ids))
            sides.append(dataclasses.replace(side, attributes=theirs))
        left, right = (cells_of(side, names=False, values=True, numbers=True) for side in sides)
        return Columns(self._pair, Texts(self._pair.shape, (left, right)))

    def schema(self) -> pd.DataFrame:
        """A row for each two attributes or relations that correspond, strongest first."""
        left, right = (side.attributes.vocabulary for side in self._pair.sides)
        rows = [
            ("attribute", left.labels[one.left], right.labels[one.right], one.strength)
            for one in self._corresponding
        ]
        table = pd.DataFrame(
            rows + self._relations(), columns=["kind", "left", "right", "strength"]
        )
        return table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)

    def _relations(self) -> list[tuple[str, str, str, float]]:
        """The strength is the geometric mean of how often each one's facts are the other's too."""
        sides, matched = self._pair.sides, self._matched
        if not all(len(side.graph.train) for side in sides):
            return []
        left, right = map(neighbour_mentions, sides, matched.T)
        both = schema_map(left, right, matched) * schema_map(right, left, matched[:, ::-1]).T
        both, (first, second) = both.sqrt().tocoo(), (side.graph.relations for side in sides)
        return [
            (
                "relation" if other < len(second) else "inverse relation",
                first.labels[own],
                second.labels[other % len(second)],
                float(strength),
            )
            for own, other, strength in zip(both.row, both.col, both.data, strict=True)
            if own < len(first) and strength >= _LEAST_STRENGTH
        ]

    def values(self, pairs: Links) -> list[list[tuple[float, str, str]]]:
        """For each pair: how well each two corresponding values agree, and those values.

        A value that corresponds to several is shown once, with the one that it agrees with best.
        """
        found: list[list] = [[] for _ in pairs]
        if not (self._corresponding and len(pairs)):
            return found
        columns = self._columns(pairs)
        agreements = np.column_stack(
            [columns.agreement(one.left, one.right, pairs) for one in self._corresponding]
        )
        texts = [_values(side, ids) for side, ids in zip(self._pair.sides, pairs.T, strict=True)]
        for shown, (left, right), row in zip(found, pairs, agreements, strict=True):
            for place in np.argsort(-row)[: np.count_nonzero(~np.isnan(row))]:
                one = self._corresponding[place]
                both = texts[0][left, one.left], texts[1][right, one.right]
                if not all(any(both[x] == earlier[1 + x] for earlier in shown) for x in (0, 1)):
                    shown.append((float(row[place]), *both))
        return found

    def in_words(self, pairs: Links) -> list[str]:
        """One line for each pair. Values that agree stand around `~`, and others around `vs`."""
        lines = []
        for values, neighbours in zip(self.values(pairs), self._neighbours(pairs), strict=True):
            parts = [
                f"{_cut(left)} {'~' if agreement >= _ALIKE else 'vs'} {_cut(right)}"
                for agreement, left, right in values[:_MOST_ATTRIBUTES]
            ]
            lines.append("; ".join(parts + neighbours))
        return lines

    def _neighbours(self, pairs: Links) -> list[list[str]]:
        keys = []
        for side, matched, ids in zip(self._pair.sides, self._matched.T, pairs.T, strict=True):
            mentions, order = neighbour_mentions(side, matched), np.argsort(ids)
            rows, places = join(mentions.entities, ids[order])
            keys.append(pair_keys(order[places], mentions.keys[rows]))
        common, entities = np.intersect1d(keys[0], keys[1]), self._pair.left.graph.entities
        names = pd.Series(
            readable_names(entities, self._matched[common & 0xFFFFFFFF, 0]), common >> 32
        )
        found: list[list[str]] = [[] for _ in pairs]
        for row, shared in names.groupby(level=0):
            shown = ", ".join(map(_cut, shared.iloc[:_MOST_NEIGHBOURS]))
            more = f" and {len(shared) - _MOST_NEIGHBOURS} more" * (len(shared) > _MOST_NEIGHBOURS)
            found[row] = [f"both are next to {shown}{more}"]
        return found


def _values(side: Side, ids: np.ndarray) -> dict[tuple[int, int], str]:
    """By entity and attribute: the attribute's name, and the entity's values of it."""
    rows = side.attributes.take(np.isin(side.attributes.entities, ids))
    found: dict[tuple[int, int], str] = {}
    names = [as_words(label) if "://" in label else label for label in rows.vocabulary.labels]
    for entity, field, text in zip(rows.entities, rows.names, rows.texts, strict=True):
        start = f"{found[entity, field]}," if (entity, field) in found else f"{names[field]}:"
        found[entity, field] = " ".join([start, *text.split()])
    return found


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."
