"""Describes the entities of two graphs by what they can have in common, and maps their schemas.

A *mention* says that an entity has a key under a type: a matched neighbour under a relation, or a
token under an attribute. Both graphs have the same keys, but each has types of its own.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from kgjax.data import GraphPair, Links, Side
from kgjax.data.keys import distinct, join, pair_keys
from kgjax.data.literals import DAYS_PER_YEAR, Kind
from kgjax.ops.deferred import sparse
from kgjax.ops.nearest import lookup

Ids = Int[np.ndarray, " mentions"]

_DIGITS = (2, 3, 4)
# After the digits come the exact value, the year, the month and the day.
_TEXT = len(_DIGITS) + 4
_PRECISIONS = _TEXT + 1
_LATEST_YEAR = 3000
# As if each type had been seen this many more times, without a partner.
_SMOOTHING = 2.0
_LEAST_CHANCE = 0.01
# A neighbour of more entities than this would make the paths through it quadratic.
_MOST_SHARING = 100


class Mentions(NamedTuple):
    size: int
    entities: Ids
    types: Ids
    keys: Ids
    # The fact or the attribute row that each comes from.
    rows: Ids


def neighbour_mentions(side: Side, anchors: Int[np.ndarray, " anchors"]) -> Mentions:
    """A neighbour's key is its place in `anchors`. Inverse relations are types of their own."""
    key_of = np.full(len(side), -1)
    key_of[anchors] = np.arange(len(anchors))
    heads, relations, tails = side.graph.train.T
    entities, others = np.concatenate([heads, tails]), np.concatenate([tails, heads])
    types = np.concatenate([relations, relations + side.graph.num_relations])
    kept = np.flatnonzero((key_of[others] >= 0) & (entities != others))
    return Mentions(
        len(side), entities[kept], types[kept], key_of[others[kept]], kept % max(len(heads), 1)
    )


def value_mentions(pair: GraphPair) -> tuple[Mentions, Mentions]:
    """Each value as tokens at several precisions. The type is its attribute and the precision."""
    tables = [_tokens(side) for side in pair.sides]
    both = pd.concat(tables)
    texts = pd.factorize(both["text"])[0]
    keys = both.assign(text=texts).groupby(["precision", "token", "text"]).ngroup().to_numpy()
    left, right = (
        _once(side, table, side_keys)
        for side, table, side_keys in zip(
            pair.sides, tables, np.split(keys, [len(tables[0])]), strict=True
        )
    )
    return left, right


def untyped(left: Mentions, right: Mentions) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Which keys each entity has. The product of two rows adds up their shared keys' rarities."""
    width = max(left.keys.max(initial=0), right.keys.max(initial=0)) + 1
    matrices = [
        _incidence(mentions.size, mentions.entities, mentions.keys, width)
        for mentions in (left, right)
    ]
    weights = np.sqrt(sum(rarities(matrix) for matrix in matrices) / 2)
    # A key that only one graph has says nothing against a pair.
    weights *= (matrices[0].sum(axis=0) > 0) & (matrices[1].sum(axis=0) > 0)
    first, second = (matrix @ sparse.diags_array(weights) for matrix in matrices)
    return first, second


def unique_keys(left: Mentions, right: Mentions) -> tuple[sparse.csr_array, sparse.csr_array]:
    """As `untyped`, but a shared key adds 1 over the most entities that have it in either graph."""
    first, second = ((matrix > 0).astype(np.float32) for matrix in untyped(left, right))
    most = np.maximum(np.maximum(first.sum(axis=0), second.sum(axis=0)), 1)
    return first @ sparse.diags_array(1 / most), second


def typed(
    source: Mentions, target: Mentions, matched: Links
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Both graphs in the target's (type, key) features, weighted by rarity.

    A source entity gets the chance that its partner has each feature, going by the matched pairs.
    """
    (source_features, source_columns), (features, columns) = (
        np.unique(pair_keys(mentions.keys, mentions.types), return_inverse=True)
        for mentions in (source, target)
    )
    rows, others = join(source_features >> 32, features >> 32)
    chances = schema_map(source, target, matched)
    mapped = lookup(chances, source_features[rows] & 0xFFFFFFFF, features[others] & 0xFFFFFFFF)
    kept = mapped >= _LEAST_CHANCE
    shape = len(source_features), len(features)
    translation = sparse.csr_array((mapped[kept], (rows[kept], others[kept])), shape)
    expected = _incidence(source.size, source.entities, source_columns, shape[0]) @ translation
    expected.data = np.minimum(expected.data, 1)
    actual = _incidence(target.size, target.entities, columns, shape[1])
    weights = sparse.diags_array(np.sqrt(rarities(actual)))
    return expected @ weights, actual @ weights


def schema_map(source: Mentions, target: Mentions, matched: Links) -> sparse.csr_array:
    """For two types: when a matched entity has a key under one, how often its partner has it under
    the other.
    """
    sides = []
    for attributes, ids in zip((source, target), matched.T, strict=True):
        place = np.full(attributes.size, -1)
        place[ids] = np.arange(len(ids))
        kept = place[attributes.entities] >= 0
        keys = pair_keys(place[attributes.entities[kept]], attributes.keys[kept])
        order = np.argsort(keys)
        sides.append((keys[order], attributes.types[kept][order]))
    (source_keys, source_types), (target_keys, target_types) = sides
    rows, others = join(source_keys, target_keys)
    shape = source.types.max(initial=0) + 1, target.types.max(initial=0) + 1
    together = np.ones(len(rows), np.float32), (source_types[rows], target_types[others])
    seen = np.bincount(source_types, minlength=shape[0]) + _SMOOTHING
    return sparse.diags_array((1 / seen).astype(np.float32)) @ sparse.csr_array(together, shape)


def second_neighbours(side: Side, seeds: Int[np.ndarray, " seeds"]) -> sparse.csr_array:
    """Which seeds each entity shares a neighbour with. The fewer share it, the more that counts."""
    joined = adjacency(side)
    degrees = np.diff(joined.indptr)
    weights = (degrees <= _MOST_SHARING) / np.maximum(degrees, 1, dtype=np.float32)
    onward = sparse.diags_array(weights) @ joined[:, seeds]
    onward.eliminate_zeros()
    paths = (joined @ onward).tocoo()
    paths.data = np.sqrt(paths.data) * (paths.row != seeds[paths.col])
    paths.eliminate_zeros()
    return paths.tocsr()


def adjacency(side: Side) -> sparse.csr_array:
    """Which entities a fact joins, in either direction."""
    ends = side.graph.train[:, ::2]
    ends = np.concatenate([ends, ends[:, ::-1]])
    return _incidence(len(side), ends[:, 0], ends[:, 1], len(side))


def schema_use(side: Side) -> sparse.csr_array:
    """Which relations, inverse relations and attributes each entity has at all."""
    (heads, relations, tails), attributes = side.graph.train.T, side.attributes
    entities, count = np.concatenate([heads, tails, attributes.entities]), side.graph.num_relations
    types = np.concatenate([relations, relations + count, attributes.names + 2 * count])
    return _incidence(len(side), entities, types, 2 * count + len(attributes.vocabulary))


def rarities(incidence: sparse.csr_array) -> np.ndarray:
    """log(1 + entities / those that have the feature)."""
    counts = np.bincount(incidence.indices, minlength=incidence.shape[1])
    return np.log1p(incidence.shape[0] / np.maximum(counts, 1)).astype(np.float32)


def _tokens(side: Side) -> pd.DataFrame:
    kinds, values = side.attributes.kinds, np.nan_to_num(side.attributes.values)
    is_number, is_date = kinds == Kind.NUMBER, (kinds >= Kind.YEAR) & (kinds <= Kind.DAY)
    days = np.rint(np.clip(values, -1e9, 1e9) * DAYS_PER_YEAR)
    # A whole number may be a year that the other graph writes as a date.
    is_year = is_date | (is_number & (values % 1 == 0) & (np.abs(values) <= _LATEST_YEAR))
    tokens = [(is_number, _rounded(values, digits)) for digits in _DIGITS] + [
        (is_number, values + 0.0),
        (is_year, days // DAYS_PER_YEAR),
        (is_date & (kinds >= Kind.MONTH), days // 31),
        (kinds == Kind.DAY, days),
        (kinds == Kind.TEXT, np.zeros(len(kinds))),
    ]
    table = pd.concat(
        pd.DataFrame({"row": np.flatnonzero(has), "precision": precision, "token": token[has]})
        for precision, (has, token) in enumerate(tokens)
    )
    texts = np.full(len(table), "", object)
    worded = (table["precision"] == _TEXT).to_numpy()
    texts[worded] = [
        " ".join(text.casefold().split()) for text in side.attributes.texts[kinds == Kind.TEXT]
    ]
    return table.assign(text=texts)


def _rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """The leading digits and the exponent as one whole number."""
    exponents = np.floor(np.log10(np.maximum(np.abs(values), 1e-300)))
    return np.rint(values / 10**exponents * 10 ** (digits - 1)) * 1000 + exponents


def _once(side: Side, tokens: pd.DataFrame, keys: np.ndarray) -> Mentions:
    rows, attributes = tokens["row"].to_numpy(), side.attributes
    types = attributes.names[rows] * _PRECISIONS + tokens["precision"].to_numpy()
    table = pd.DataFrame(
        {"entity": attributes.entities[rows], "type": types, "key": keys, "row": rows}
    )
    return Mentions(len(side), *table.drop_duplicates(["entity", "type", "key"]).to_numpy().T)


def _incidence(size: int, entities: Ids, columns: Ids, width: int) -> sparse.csr_array:
    cells = distinct(pair_keys(entities, columns))
    starts = (cells >> 32).searchsorted(np.arange(size + 1))
    return sparse.csr_array(
        (np.ones(len(cells), np.float32), cells & 0xFFFFFFFF, starts), (size, width)
    )
