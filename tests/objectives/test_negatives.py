import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgjax import KgjaxError
from kgjax.data import Slot
from kgjax.objectives import (
    NegativeSampler,
    bernoulli_slots,
    device_negatives,
    principle_slots,
    uniform_slots,
)
from kgjax.ops.lookup import NO_ROW

FACTS = st.sets(st.tuples(st.integers(0, 3), st.integers(0, 1), st.integers(0, 3)), min_size=1)
EACH_SLOT = [np.tile(chances, (2, 1)) for chances in np.eye(3)]


def replaced(triple, slot, value):
    return tuple(value if place == slot else own for place, own in enumerate(triple))


@given(facts=FACTS)
def test_every_false_triple_and_no_fact_is_drawn(facts):
    train = np.array(sorted(facts), np.int32)
    positions = np.arange(len(train))[None]
    drawn = NegativeSampler(train, 4, 2).corrupt(np.random.default_rng(0), positions, EACH_SLOT, 99)
    for triple, slots, replacements in zip(
        train, drawn.slots[0], drawn.replacements[0], strict=True
    ):
        assert slots.tolist() == [0, 1, 2]
        for slot, size in zip(Slot, (4, 2, 4), strict=True):
            false = {value for value in range(size) if replaced(triple, slot, value) not in facts}
            assert set(replacements[slot]) == (false or {NO_ROW})


@given(facts=FACTS, slot=st.sampled_from(Slot), count=st.integers(1, 5))
def test_shared_candidates_that_make_a_fact_are_masked(facts, slot, count):
    train = np.array(sorted(facts), np.int32)
    positions = np.tile(np.arange(len(train)), (3, 1))
    shared = NegativeSampler(train, 4, 2).share(np.random.default_rng(0), positions, slot, count)
    assert shared.is_negative.tolist() == [
        [[replaced(triple, slot, value) not in facts for value in ids] for triple in train]
        for ids in shared.ids
    ]


def test_a_hubs_answers_are_masked_too():
    train = np.array([[0, 0, tail] for tail in range(0, 400, 2)], np.int32)
    sampler, positions = NegativeSampler(train, 500, 1), np.zeros((50, 1), int)
    ids, is_negative = sampler.share(np.random.default_rng(0), positions, Slot.TAIL, 4)
    np.testing.assert_array_equal(is_negative[:, 0], (ids % 2 == 1) | (ids >= 400))


def test_slots_follow_their_chances():
    train = np.array([[0, 0, 1], [0, 0, 2], [0, 0, 3]], np.int32)
    terms = [uniform_slots(train, 1), bernoulli_slots(train, 1)]
    assert terms[1].tolist() == [[0.75, 0, 0.25]]
    sampler, positions = NegativeSampler(train, 9, 1), np.zeros((1, 20_000), int)
    slots = sampler.corrupt(np.random.default_rng(0), positions, terms, 1).slots[0]
    assert not (slots == Slot.RELATION).any()
    np.testing.assert_allclose((slots == Slot.HEAD).mean(0), [0.5, 0.75], atol=0.01)


def test_each_relation_type_has_its_principle(make_graph):
    graph = make_graph(
        train="a 11 b; a 1n b; a 1n c; a n1 c; b n1 c; a nn c; a nn d; b nn c; b nn d"
    )
    predicted = principle_slots(graph.train, 4).argmax(1).tolist()
    assert predicted == [Slot.TAIL, Slot.HEAD, Slot.TAIL, Slot.RELATION]


def test_ids_outside_the_table_are_refused():
    with pytest.raises(KgjaxError, match="tail id 5"):
        NegativeSampler(np.array([[0, 0, 5]]), 3, 1)
    sampler = NegativeSampler(np.array([[0, 0, 1]]), 3, 2)
    with pytest.raises(KgjaxError, match="position in train is 1"):
        sampler.corrupt(np.random.default_rng(0), np.array([[1]]), EACH_SLOT, 1)


def test_a_device_draws_every_id_that_makes_no_fact_and_no_other():
    rng = np.random.default_rng(0)
    # Entity 0 has every tail of relation 0.
    full = np.column_stack([np.zeros((9, 2), int), np.arange(9)])
    train = np.unique(np.vstack([full, rng.integers([9, 3, 9], size=(90, 3))]), axis=0)
    train, facts = train.astype(np.int32), set(map(tuple, train.tolist()))
    terms = [np.tile(chances, (3, 1)) for chances in ([0.25, 0, 0.75], [0, 1.0, 0], [0, 0, 1.0])]
    known = NegativeSampler(train, 9, 3).known_answers(terms)
    positions = np.tile(np.append(np.arange(len(train)), NO_ROW).astype(np.int32), (10, 1))
    drawn = device_negatives.draw(device_negatives.Undrawn(positions, np.int32(0), known), 200)
    triples, slots, ids = map(np.asarray, (drawn[0], *drawn[1]))
    assert triples[0].tolist() == [*train.tolist(), [NO_ROW] * 3]
    assert np.mean(slots[..., 0] == 0) == pytest.approx(0.25, abs=0.05)
    assert (slots[..., 1:] == [1, 2]).all()
    for triple, own_slots, own_ids in zip(train.tolist(), slots[0], ids[0], strict=False):
        for slot, found in zip(own_slots, own_ids, strict=True):
            twins = {x: (*triple[:slot], x, *triple[slot + 1 :]) for x in range([9, 3, 9][slot])}
            assert set(found) == ({x for x in twins if twins[x] not in facts} or {NO_ROW})
