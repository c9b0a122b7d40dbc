"""Ranks, classification and calibration. This part knows scores, not models."""

from kgjax.evaluation.classification import classification_metrics, fit_thresholds
from kgjax.evaluation.evaluator import Evaluator
from kgjax.evaluation.popularity import Popularity
from kgjax.evaluation.protocol import Protocol
from kgjax.evaluation.ranking import Ranks, rank_answers, rank_metrics
from kgjax.evaluation.scorer import Explains, HasMembers, HasRules, HasVectors, Scorer

__all__ = [
    "Evaluator",
    "Explains",
    "HasMembers",
    "HasRules",
    "HasVectors",
    "Popularity",
    "Protocol",
    "Ranks",
    "Scorer",
    "classification_metrics",
    "fit_thresholds",
    "rank_answers",
    "rank_metrics",
]
