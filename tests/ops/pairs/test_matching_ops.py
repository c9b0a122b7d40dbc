import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from kgjax.data import GraphPair, Side
from kgjax.data.attributes import Attributes, no_attributes
from kgjax.ops.nearest import pair_dots, unit_rows
from kgjax.ops.pairs.beliefs import crowding, match_chances, places_among_rivals
from kgjax.ops.pairs.lexicon import translated_rows
from kgjax.ops.pairs.spelling import marks, spell
from kgjax.ops.pairs.support import without_echoes


@given(st.lists(st.floats(-4, 4), min_size=6, max_size=6))
def test_chances_on_a_tree_are_those_of_every_matching_weighed(logits):
    pairs = np.array([[0, 0], [0, 1], [1, 1], [2, 1], [2, 2], [3, 3]], np.int32)
    subsets = map(np.array, itertools.product([False, True], repeat=len(pairs)))
    matchings = np.array([x for x in subsets if all(len(set(y)) == len(y) for y in pairs[x].T)])
    odds = np.exp(matchings @ logits)
    expected = odds @ matchings / odds.sum()
    np.testing.assert_allclose(match_chances(pairs, np.array(logits)), expected, rtol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-9, 9)), max_size=20))
def test_places_are_those_of_a_plain_sort(rows):
    ids, scores = np.array(rows, int).reshape(-1, 2).T
    ahead = (scores[None] > scores[:, None]) | np.tril(scores[None] == scores[:, None], -1)
    expected = (ahead & (ids[None] == ids[:, None])).sum(axis=1)
    assert places_among_rivals(ids, scores / 4).tolist() == expected.tolist()


def test_crowding_leaves_the_best_out():
    pairs = np.array([[0, 0], [0, 1], [0, 2]], np.int32)
    left, right = crowding(pairs, np.array([2.0, 9.0, 3.0]), (2, 3))
    assert (left.tolist(), right.tolist()) == ([1, 0], [0, 0, 0])


@pytest.mark.parametrize(
    ("first", "second", "words", "triples"),
    [
        ("PS-LX350H", "pslx350h", 3, 8),
        ("Müller, Jörg", "JORG MULLER", 2, 10),
        ("Very Large Data Bases", "VLDB", 1, 4),
        ("kitten", "kiten", 0, 4),
        ("東京", "京都", 1, 1),
        ("", "?!", 0, 0),
    ],
)
def test_what_two_spellings_share(first, second, words, triples):
    spelling = spell(pa.array([first, second]))
    has = spelling.words.toarray(), (spelling.wholes @ spelling.triples).toarray()
    assert [int((rows > 0).all(axis=0).sum()) for rows in has] == [words, triples]


def test_a_lexicon_learns_a_cipher_but_no_pair_by_heart():
    rng, size = np.random.default_rng(0), 400
    owners, letters = np.repeat(np.arange(size), 3), rng.integers(40, size=3 * size)
    source = marks(owners, letters, (size, 40))
    pairs = np.repeat(np.arange(size, dtype=np.int32)[:, None], 2, axis=1)

    def agreement(source, target):
        return pair_dots(translated_rows(source, target, pairs), unit_rows(target), pairs).mean()

    assert agreement(source, marks(owners, 39 - letters, (size, 40))) > 0.9
    own = marks(np.arange(size), np.arange(size), (size, size))
    assert agreement(own, own) == 0


def test_two_pairs_cannot_vouch_for_each_other_but_a_link_can(make_graph):
    graph = make_graph(train="a r b; c r d")
    side = Side(graph, Attributes.of(no_attributes(), graph.entities))
    ids = np.repeat(np.arange(4, dtype=np.int32)[:, None], 2, axis=1)
    pair = GraphPair(side, side, ids[3:], [], [])
    # All of each logit of 4 came from the one neighbour. Without it, a and b are at even odds.
    chances = without_echoes(pair, ids[3:], ids[:3], expit(np.full(3, 4.0)), np.full(3, 4.0))
    np.testing.assert_allclose(chances, expit([2, 2, 4]))
