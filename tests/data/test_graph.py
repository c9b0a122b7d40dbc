import numpy as np
import pytest

from kgjax.data import KnowledgeGraph, Vocabulary, check_ids
from kgjax.data.keys import is_repeat, triple_keys
from kgjax.errors import KgjaxError


def graph(entities="abc", **parts):
    return KnowledgeGraph(Vocabulary(entities), Vocabulary("r", kind="relation"), **parts)


def test_parts_become_contiguous_int32():
    built = graph(train=np.asfortranarray([[0, 0, 1], [1, 0, 2]]), valid=[], test=[[2, 0, 0]])
    assert built.train.dtype == np.int32 and built.train.flags.c_contiguous
    assert built.known.tolist() == [[0, 0, 1], [1, 0, 2], [2, 0, 0]]
    assert built.split("valid").shape == built.negatives("train").shape == (0, 3)


@pytest.mark.parametrize(
    ("triple", "cause"),
    [
        ([5, 0, 0], "head id 5, but there are 3 entities"),
        ([0, 0, -1], "tail id -1"),
        ([0, 1, 0], "relation id 1"),
        ([2**32, 0, 0], "head id 4294967296"),  # Would wrap to 0 as int32.
    ],
)
def test_an_id_outside_the_table_is_an_error(triple, cause):
    with pytest.raises(KgjaxError, match=f"test_negatives: Triple 1 has {cause}"):
        graph(test_negatives=[[0, 0, 1], triple])


@pytest.mark.parametrize("triples", [[0, 0, 1], [[0, 1]], [[0.5, 0, 1]], [["a", "r", "b"]]])
def test_other_shapes_and_types_are_errors(triples):
    with pytest.raises(KgjaxError, match="integers of shape"):
        check_ids(triples, 3, 1)


def test_types_and_split_names_are_checked():
    with pytest.raises(KgjaxError, match="1 rows for 3 entities"):
        graph(entity_types=(("person",),))
    with pytest.raises(KgjaxError, match="no split named 'dev'"):
        graph().split("dev")


def test_fingerprint_follows_labels_and_every_part_but_not_the_name():
    fact = [[0, 0, 1]]
    graphs = [graph(**{part: fact}) for part in ("train", "valid", "test", "test_negatives")]
    graphs += [graph("abd", train=fact), graph(train=[[0, 0, 2]])]
    assert len({each.fingerprint() for each in graphs}) == 6
    assert graph(train=fact, name="other").fingerprint() == graphs[0].fingerprint()


def test_keys_that_would_overflow_are_refused():
    with pytest.raises(KgjaxError, match="too many"):
        triple_keys(np.zeros((1, 3), np.int32), 10**8, 1000)


def test_the_first_of_equal_keys_is_not_a_repeat():
    assert is_repeat(np.array([5, 3, 5, 4, 3, 5])).tolist() == [0, 0, 1, 0, 1, 1]
