import math

import jax.numpy as jnp
import pytest

from kgjax.objectives.alignment import contrastive_loss, hinge_loss, info_nce

# The links' distances are 0 and 0.2, and the others' 0.4 and 1.
LEFT, RIGHT, BOTH = jnp.eye(2), jnp.array([[1, 0], [0.6, 0.8]]), jnp.ones(2, bool)


def test_losses_by_hand():
    assert hinge_loss(LEFT, RIGHT, margin=0.1, where=BOTH) == pytest.approx(0.05)
    assert hinge_loss(LEFT, RIGHT, margin=0.5, where=BOTH) == pytest.approx(0.05)
    assert contrastive_loss(LEFT, RIGHT, margin=2, where=BOTH) == pytest.approx(
        (0.02 + 1.1 + 0.5) / 4
    )
    picks = sum(math.log1p(math.exp(-2 * lead)) for lead in (0.4, 0.8, 1, 0.2)) / 4
    assert info_nce(LEFT, RIGHT, temperature=0.5, where=BOTH) == pytest.approx(picks)


def test_a_missing_modality_is_no_negative():
    second = jnp.array([False, True])
    assert contrastive_loss(LEFT, RIGHT, margin=2, where=second) == pytest.approx(0.02)
    assert info_nce(LEFT, RIGHT, temperature=0.5, where=second) == pytest.approx(0, abs=1e-6)
    assert info_nce(LEFT, RIGHT, temperature=0.5, where=~BOTH) == 0
