"""AKD-KGC's loss: learn from the facts and from a teacher, and trust whichever does better."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from kgjax.objectives.losses import MASKED, Mask, adversarial_sum, masked_mean

Logits = Float[Array, "queries candidates"]
Truths = Bool[Array, "queries candidates"]
PerQuery = Float[Array, " queries"]
Scalar = Float[Array, ""]


class Distillation(NamedTuple):
    """Each is a mean over the batch."""

    loss: Scalar
    data_loss: Scalar
    distillation_loss: Scalar
    alpha: Scalar
    student_cross_entropy: Scalar
    teacher_cross_entropy: Scalar


def weighted_bce(logits: Logits, is_true: Truths, *, where: Mask = True) -> PerQuery:
    """The positives' mean cross-entropy, plus the negatives' weighted by their detached softmax.

    >>> round(weighted_bce(jnp.zeros((1, 3)), jnp.array([[True, False, False]])).item(), 4)
    1.3863
    """
    positive, negative = is_true & where, ~is_true & where
    pushes = adversarial_sum(jax.nn.softplus(logits), logits, negative)
    return masked_mean(jax.nn.softplus(-logits), positive, axis=-1) + pushes


def symmetric_kl(
    first: Logits, second: Logits, *, temperature: float = 1.0, where: Mask = True
) -> PerQuery:
    """(KL(p, q) + KL(q, p)) / 2, where p and q are each query's softmax over its candidates.

    >>> round(symmetric_kl(jnp.log(jnp.array([[3.0, 1.0]])), jnp.zeros((1, 2))).item(), 4)
    0.1373
    """
    p, q = (jax.nn.log_softmax(jnp.where(where, x / temperature, MASKED)) for x in (first, second))
    return jnp.where(where, (jnp.exp(p) - jnp.exp(q)) * (p - q), 0).sum(-1) / 2


def adaptive_weight(
    student_error: Scalar | float, teacher_error: Scalar | float, *, tau: float
) -> Scalar:
    """sigmoid((teacher's error - student's) / tau), the share of the facts. It has no gradient."""
    return jax.lax.stop_gradient(jax.nn.sigmoid((teacher_error - student_error) / tau))


def adaptive_distillation(
    student: Logits,
    teacher: Logits,
    is_true: Truths,
    *,
    tau: float,
    temperature: float = 1.0,
    distill: bool = True,
    where: Mask = True,
    weighting: Callable[[Scalar, Scalar], Scalar | float] | None = None,
) -> Distillation:
    """alpha `weighted_bce` + (1 - alpha) `symmetric_kl`. Without `distill`, alpha is 1.

    Alpha is `weighting(the student's error, the teacher's)`, by default `adaptive_weight`.
    """
    teacher, where = jax.lax.stop_gradient(teacher), jnp.broadcast_to(where, student.shape)
    own_error, teacher_error = (
        masked_mean(optax.sigmoid_binary_cross_entropy(logits, is_true), where)
        for logits in (student, teacher)
    )
    weighting = weighting or functools.partial(adaptive_weight, tau=tau)
    alpha = jnp.asarray(weighting(own_error, teacher_error) if distill else 1, student.dtype)
    alpha = jax.lax.stop_gradient(alpha)
    data = masked_mean(weighted_bce(student, is_true, where=where), where.any(-1))
    kl = masked_mean(
        symmetric_kl(student, teacher, temperature=temperature, where=where), where.any(-1)
    )
    return Distillation(alpha * data + (1 - alpha) * kl, data, kl, alpha, own_error, teacher_error)
