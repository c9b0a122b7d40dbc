import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kgjax.data import Slot
from kgjax.ops.answers import AnswerIndex

TRIPLES = st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 2**31 - 2])] * 3), max_size=30)


@given(facts=TRIPLES, queries=TRIPLES, slot=st.sampled_from(Slot))
def test_the_index_agrees_with_a_set(facts, queries, slot):
    def as_array(triples):
        return np.array(triples, np.int32).reshape(-1, 3)

    index = AnswerIndex(as_array(facts), slot)
    assert index.contains(as_array(queries)).tolist() == [query in facts for query in queries]
    assert list(zip(*index.pairs(as_array(queries)), strict=True)) == [
        (row, fact[slot])
        for row, query in enumerate(queries)
        for fact in sorted(set(facts))
        if all(fact[other] == query[other] for other in Slot if other != slot)
    ]
