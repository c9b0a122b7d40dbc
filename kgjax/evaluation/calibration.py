"""Platt scaling: a probability that rises with the score."""

import numpy as np
from jaxtyping import Bool, Float

Scores = Float[np.ndarray, "*triples"]
# The slope and the intercept of the logit.
Platt = Float[np.ndarray, " 2"]


def fit_platt(scores: Scores, is_true: Bool[np.ndarray, " triples"]) -> Platt:
    """Fits the probability that a triple is true, where true and false ones are equally common."""
    from sklearn.linear_model import LogisticRegression

    scores = scores.astype(np.float64)
    centre, spread = scores.mean(), scores.std() or 1.0
    fit = LogisticRegression(class_weight="balanced").fit(
        (scores[:, None] - centre) / spread, is_true
    )
    slope = fit.coef_.item() / spread
    # A model whose false triples outscore its true ones knows nothing.
    return np.array([slope, fit.intercept_.item() - slope * centre]) if slope > 0 else np.zeros(2)


def probabilities(scores: Scores, platt: Platt) -> Scores:
    """
    >>> probabilities(np.array([1.0]), np.array([2.0, -2.0])).tolist()
    [0.5]
    """
    slope, intercept = platt
    return np.exp(-np.logaddexp(0, -(slope * scores + intercept)))
