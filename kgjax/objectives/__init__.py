"""Losses and negative samplers."""

from kgjax.objectives.distillation import (
    Distillation,
    adaptive_distillation,
    adaptive_weight,
    symmetric_kl,
    weighted_bce,
)
from kgjax.objectives.losses import margin_loss, self_adversarial_loss, softmax_loss
from kgjax.objectives.negatives import (
    NegativeSampler,
    bernoulli_slots,
    principle_slots,
    uniform_slots,
)

__all__ = [
    "Distillation",
    "NegativeSampler",
    "adaptive_distillation",
    "adaptive_weight",
    "bernoulli_slots",
    "margin_loss",
    "principle_slots",
    "self_adversarial_loss",
    "softmax_loss",
    "symmetric_kl",
    "uniform_slots",
    "weighted_bce",
]
