import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import rel_entr, softmax

from kgjax.objectives import adaptive_distillation, adaptive_weight, symmetric_kl, weighted_bce

# The probabilities are 3/4, 1/2, 1/2 and 3/4.
LOGITS = jnp.log(jnp.array([[3.0, 1.0, 1.0, 3.0]]))
IS_TRUE = jnp.array([[True, True, False, False]])
DATA_LOSS = (math.log(4 / 3) + math.log(2)) / 2 + math.log(2) / 4 + 3 * math.log(4) / 4
# The softmax is (3, 1, 1, 3) / 8, against the teacher's quarters.
KL = (2 * math.log(3 / 2) / 8 + 2 * math.log(2) / 8) / 2


def test_weighted_bce_by_hand():
    assert weighted_bce(LOGITS, IS_TRUE).item() == pytest.approx(DATA_LOSS)


def test_the_negatives_weights_get_no_gradient():
    gradient = jax.grad(lambda logits: weighted_bce(logits, IS_TRUE).sum())(LOGITS)
    np.testing.assert_allclose(gradient, [[-1 / 8, -1 / 4, 1 / 8, 9 / 16]], rtol=1e-6)


def test_symmetric_kl_against_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 5, 7)).astype(np.float32)
    p, q = softmax(first / 2, axis=1), softmax(second / 2, axis=1)
    expected = (rel_entr(p, q) + rel_entr(q, p)).sum(1) / 2
    np.testing.assert_allclose(symmetric_kl(first, second, temperature=2), expected, rtol=1e-4)


def test_the_better_the_student_the_less_it_listens():
    assert adaptive_weight(1.0, 1 + 2 * math.log(3), tau=2) == pytest.approx(3 / 4)
    assert adaptive_weight(0.0, 5.0, tau=1e10) == 0.5
    assert jax.grad(lambda error: adaptive_weight(error, 1.0, tau=1))(1.0) == 0


def test_the_whole_loss_by_hand():
    terms = adaptive_distillation(LOGITS, jnp.zeros((1, 4)), IS_TRUE, tau=0.5)
    student, teacher = math.log(4 / 3 * 2 * 2 * 4) / 4, math.log(2)
    alpha = 1 / (1 + math.exp((student - teacher) / 0.5))
    expected = alpha * DATA_LOSS + (1 - alpha) * KL, DATA_LOSS, KL, alpha, student, teacher
    np.testing.assert_allclose(terms, expected, rtol=1e-5)
    plain = adaptive_distillation(LOGITS, jnp.zeros((1, 4)), IS_TRUE, tau=0.5, distill=False)
    assert plain.loss == pytest.approx(DATA_LOSS)


def test_masked_pairs_and_queries_change_nothing():
    def padded(values, filler):
        return jnp.pad(values, [(0, 1), (0, 1)], constant_values=filler)

    where = padded(jnp.ones((1, 4), bool), False)
    student, teacher, is_true = padded(LOGITS, 9), padded(-LOGITS, 5), padded(IS_TRUE, True)
    np.testing.assert_allclose(
        adaptive_distillation(student, teacher, is_true, tau=1, where=where),
        adaptive_distillation(LOGITS, -LOGITS, IS_TRUE, tau=1),
        rtol=1e-6,
    )
