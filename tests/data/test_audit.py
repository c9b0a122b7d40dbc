from hypothesis import given
from hypothesis import strategies as st

from kgjax.data import KnowledgeGraph, Vocabulary, audit_split


def audit(train, test):
    return audit_split(
        KnowledgeGraph(Vocabulary("abcz"), Vocabulary("rst"), train, [], test), "test"
    )


def test_each_finding():
    train = [(0, 1, 1), (1, 0, 2)]  # a s b; b r c
    test = [(1, 1, 0), (1, 0, 2), (0, 0, 3), (2, 2, 1), (0, 0, 1)]
    assert audit(train, test) == {
        "triples": 5,
        "with_unseen_entity": 1,  # a r z
        "with_unseen_relation": 1,  # c t b
        "copied_in_train": 1,  # b r c
        "mirrored_in_train": 1,  # b s a
        "pair_joined_in_train": 2,  # c t b; a r b
    }


triples = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 3)), max_size=25)


@given(triples, triples)
def test_leaks_match_their_definitions(train, test):
    found = audit(train, test)
    assert all(type(count) is int for count in found.values())
    assert found["copied_in_train"] == sum(fact in train for fact in test)
    assert found["mirrored_in_train"] == sum(h != t and (t, r, h) in train for h, r, t in test)
    assert found["pair_joined_in_train"] == sum(
        any({a, b} == {h, t} and s != r for a, s, b in train) for h, r, t in test
    )
