import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kgjax.objectives import margin_loss, self_adversarial_loss, softmax_loss

LOSSES = [
    functools.partial(margin_loss, margin=2.0),
    functools.partial(self_adversarial_loss, margin=2.0),
    softmax_loss,
]


def test_hand_worked_losses():
    positive, negatives = jnp.array(-1.0), jnp.array([-2.0, -2.0 + math.log(3)])
    assert margin_loss(positive, negatives, margin=0.5) == pytest.approx((math.log(3) - 0.5) / 2)
    # The weights are 1/4 and 3/4, and the negatives' sigmoids 1/2 and 1/4.
    expected = math.log(1 + 1 / math.e) + math.log(2) / 4 + 3 * math.log(4) / 4
    assert self_adversarial_loss(positive, negatives, margin=2.0) == pytest.approx(expected)
    assert softmax_loss(positive, negatives) == pytest.approx(math.log(1 + 4 / math.e))
    assert softmax_loss(2 * positive, 2 * negatives, temperature=2.0) == pytest.approx(
        math.log(1 + 4 / math.e)
    )


def test_adversarial_weights_get_no_gradient():
    negatives = jnp.array([0.0, math.log(3)])
    gradient = jax.grad(lambda n: self_adversarial_loss(jnp.array(0.0), n, margin=0.0))(negatives)
    np.testing.assert_allclose(gradient, [1 / 4 * 1 / 2, 3 / 4 * 3 / 4], rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_masked_negative_is_as_good_as_absent(loss):
    positive, negatives = jnp.array(0.5), jnp.array([0.0, 9.0, 1.0])
    masked = loss(positive, negatives, where=jnp.array([True, False, True]))
    assert masked == pytest.approx(float(loss(positive, negatives[::2])))


@pytest.mark.parametrize("loss", LOSSES)
def test_no_negatives_means_no_loss_and_no_gradient(loss):
    masked = functools.partial(loss, where=jnp.zeros(2, bool))
    value, gradients = jax.value_and_grad(masked, (0, 1))(jnp.array(0.5), jnp.array([1.0, 2.0]))
    assert value == 0
    assert not any(gradient.any() for gradient in gradients)
