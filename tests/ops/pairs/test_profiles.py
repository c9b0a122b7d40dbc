import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kgjax.ops.pairs.profiles import correlated


@given(seed=st.integers(0, 999))
def test_unseen_partners_meet_whatever_each_graphs_axes_and_noise(seed):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(520, 8))
    left, right = (np.hstack([shared, rng.normal(size=(520, extra))]) for extra in (4, 6))
    left, right = (x @ np.linalg.qr(rng.normal(size=(x.shape[1],) * 2))[0] for x in (left, right))
    left, right = correlated(left, right, np.arange(500).repeat(2).reshape(-1, 2))
    assert (left[500:] @ right[500:].T).argmax(1).tolist() == list(range(20))


def test_profiles_that_tell_nothing_apart_give_no_evidence():
    same = np.zeros((3, 2), np.float32)
    assert not np.any(correlated(same, same, np.array([[0, 0]])))
