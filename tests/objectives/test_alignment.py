import math

import jax.numpy as jnp
import numpy as np
import optax
import pytest

from kgjax.objectives.alignment import contrastive_loss, hinge_loss, info_nce

# The links' distances are 0 and 0.2, and the others' 0.4 and 1.
LEFT, RIGHT, BOTH = jnp.eye(2), jnp.array([[1, 0], [0.6, 0.8]]), jnp.ones(2, bool)


def test_losses_by_hand():
    assert hinge_loss(LEFT, RIGHT, margin=0.1, where=BOTH) == pytest.approx(0.05)
    assert hinge_loss(LEFT, RIGHT, margin=0.5, where=BOTH) == pytest.approx(0.05)
    # The links' cosines are 1 and 0.8, and the others' 0.6 and 0.
    assert contrastive_loss(LEFT, RIGHT, margin=2, where=BOTH, negative_weight=3) == pytest.approx(
        (0.5 + 0.7) / 2 + 3 * (0.18 + 0) / 2
    )
    picks = sum(math.log1p(math.exp(-2 * lead)) for lead in (0.4, 0.8, 1, 0.2)) / 4
    assert info_nce(LEFT, RIGHT, temperature=0.5, where=BOTH) == pytest.approx(picks)


@pytest.mark.parametrize("seed", range(3))
def test_the_contrastive_loss_is_that_over_all_pairs(seed):
    rng = np.random.default_rng(seed)
    left, right = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in rng.normal(size=(2, 9, 4)))
    where = rng.random(9) < 0.7
    cosines, is_link = left[where] @ right[where].T, np.eye(where.sum(), dtype=bool)
    losses = np.asarray(optax.huber_loss(cosines - 1.5 * is_link))
    found = contrastive_loss(*map(jnp.array, (left, right)), margin=1.5, where=jnp.array(where))
    assert found == pytest.approx(losses[is_link].mean() + losses[~is_link].mean(), rel=1e-5)


def test_a_missing_modality_is_no_negative():
    second = jnp.array([False, True])
    assert contrastive_loss(LEFT, RIGHT, margin=2, where=second) == pytest.approx(0.7)
    assert info_nce(LEFT, RIGHT, temperature=0.5, where=second) == pytest.approx(0, abs=1e-6)
    assert info_nce(LEFT, RIGHT, temperature=0.5, where=~BOTH) == 0
