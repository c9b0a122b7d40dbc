"""Losses and negative samplers."""

from kgjax.objectives.losses import margin_loss, self_adversarial_loss, softmax_loss
from kgjax.objectives.negatives import (
    NegativeSampler,
    bernoulli_slots,
    principle_slots,
    uniform_slots,
)

__all__ = [
    "NegativeSampler",
    "bernoulli_slots",
    "margin_loss",
    "principle_slots",
    "self_adversarial_loss",
    "softmax_loss",
    "uniform_slots",
]
