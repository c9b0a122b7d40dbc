import numpy as np

from kgjax.data import RelationType, heads_per_tail, relation_types, tails_per_head

PAIRS = [
    [(0, 1), (2, 3)],
    [(0, 1), (0, 2), (3, 4)],  # Exactly 1.5 tails per head.
    [(1, 0), (2, 0), (3, 0)],
    [(0, 2), (0, 3), (1, 2), (1, 3)],
    [],
]
TRAIN = np.array([(h, r, t) for r, pairs in enumerate(PAIRS) for h, t in pairs], np.int32)


def test_averages():
    assert tails_per_head(TRAIN, 5).tolist() == [1, 1.5, 1, 2, 1]
    assert heads_per_tail(TRAIN, 5).tolist() == [1, 1, 3, 2, 1]
    assert tails_per_head(TRAIN[:0], 2).tolist() == [1, 1]


def test_types():
    names = [str(RelationType(code)) for code in relation_types(TRAIN, 5)]
    assert names == ["one-to-one", "one-to-many", "many-to-one", "many-to-many", "one-to-one"]
