"""Learns a one-to-one matching, with probabilities, from candidates and validation links."""

import logging

import numpy as np
from jaxtyping import Float

from kgjax.data import GraphPair, Links
from kgjax.data.pairs import are_linked, touch
from kgjax.evaluation.alignment import Matching
from kgjax.ops.pairs.sinkhorn import PerPair, is_mutual_best, sinkhorn

logger = logging.getLogger(__name__)

Evidence = Float[np.ndarray, "pairs features"]
# A weight for each feature, and then the offset.
Weights = Float[np.ndarray, " weights"]

# Fewer held-out links than this say too little about probabilities.
LEAST_LINKS = 10
_PULL = 0.2
# The weights are fitted as if half the entities had no partner. Sinkhorn then charges that choice
# on both sides, which without this would leave too many pairs apart.
_EAGERNESS = 4.0
# Both graphs' log odds of having a partner, added up, to which that is suited.
_USUAL_LOG_ODDS = 1.5


def without_entities_of(pairs: Links, links: Links) -> Links:
    return pairs[~touch(pairs, links)]


def fit_weights(pairs: Links, evidence: Evidence, links: Links, prior: Weights) -> Weights:
    """The linear logit under which each linked entity most likely picks its partner.

    Each picks twice among its candidates and no partner, whose logit is 0: once as things are, and
    once with its partner gone. The weights are drawn towards `prior`, which few links barely move.
    """
    from scipy.optimize import minimize

    asked = np.isin(pairs[:, 0], links[:, 0])
    inputs = np.column_stack([evidence[asked], np.ones(asked.sum())])
    is_true = are_linked(pairs[asked], links)
    owners = np.unique(pairs[asked, 0], return_inverse=True)[1]
    choices = np.concatenate([2 * owners, 2 * owners[~is_true] + 1])
    inputs = np.concatenate([inputs, inputs[~is_true]])
    is_true = np.append(is_true, is_true[~is_true])
    targets = is_true / np.maximum(np.bincount(choices, is_true), 1)[choices]

    def cost(weights: Weights) -> tuple[float, Weights]:
        logits, peaks = inputs @ weights, np.zeros(choices.max(initial=-1) + 1)
        np.maximum.at(peaks, choices, logits)
        powers = np.exp(logits - peaks[choices])
        totals = np.exp(-peaks) + np.bincount(choices, powers, len(peaks))
        loss = (np.log(totals) + peaks).sum() - targets @ logits
        slope = (powers / totals[choices] - targets) @ inputs
        return loss + _PULL * ((weights - prior) ** 2).sum() / 2, slope + _PULL * (weights - prior)

    return (
        minimize(cost, prior, jac=True, method="L-BFGS-B").x if len(links) >= LEAST_LINKS else prior
    )


def logits_of(evidence: Evidence, weights: Weights) -> PerPair:
    return evidence @ weights[:-1].astype(evidence.dtype) + weights[-1]


def shares_of(pairs: Links, logits: PerPair) -> PerPair:
    return sinkhorn(pairs, logits + _EAGERNESS)


def overlap_offset(pairs: Links, logits: PerPair, sizes: list[int]) -> tuple[float, PerPair]:
    """What to add to the logits if nearly all of both graphs' `sizes` entities find a partner.

    It comes with the shares that the logits then give.
    """
    offset, shares = 0.0, shares_of(pairs, logits)
    for _ in range(2):
        matched, before = shares.sum() + 0.5, offset
        log_odds = np.log(matched / np.maximum(np.add(sizes, 1) - matched, 0.5)).sum()
        offset = float(np.clip(log_odds - _USUAL_LOG_ODDS, 0, _EAGERNESS))
        if offset != before:
            shares = shares_of(pairs, logits + offset)
    return offset, shares


def calibrated_matching(pair: GraphPair, pairs: Links, logits: PerPair) -> Matching:
    """The mutually best pairs outside the seeds, each with the chance that it is right.

    Validation links all have a partner, which other entities need not. So they are matched twice,
    with and without their partners, and the two outcomes are mixed in the proportion that makes
    them as often sure of a match as the unlinked entities are.
    """
    from sklearn.linear_model import LogisticRegression

    def matched(kept: np.ndarray) -> tuple[Links, np.ndarray]:
        group, shares = pairs[kept], shares_of(pairs[kept], logits[kept])
        best = is_mutual_best(group, shares)
        odds = np.clip(shares[best], 1e-6, 1 - 1e-6)
        return group[best], np.column_stack([np.log(odds / (1 - odds)), logits[kept][best]])

    found, features = matched(np.ones(len(pairs), bool))
    is_held_out = np.isin(found[:, 0], pair.valid[:, 0])
    is_new = ~is_held_out & ~np.isin(found[:, 1], pair.valid[:, 1])
    orphans, orphan_features = matched(~np.isin(pairs[:, 1], pair.valid[:, 1]))
    orphan_features = orphan_features[np.isin(orphans[:, 0], pair.valid[:, 0])]
    is_right = are_linked(found[is_held_out], pair.valid)
    if len(pair.valid) < LEAST_LINKS or not is_right.any() or not is_new.any():
        if is_new.any():
            logger.warning(
                "Too few validation links were found to calibrate on, so the probabilities are "
                "rough. Raise data.seed_fraction or data.valid_fraction, or give more links."
            )
        return Matching(found[is_new], 1 / (1 + np.exp(-features[is_new, 0])))

    held_out = len(np.unique(pair.valid[:, 0]))
    unlinked = len(pair.left) - len(np.unique(pair.seeds[:, 0]))
    groups = (
        (features[is_held_out], held_out),
        (orphan_features, held_out),
        (features[is_new], unlinked),
    )
    # How often each group is sure of a match, by each standard of sureness. The standards that
    # tell entities with a partner from those without count most.
    standards = np.quantile(features[:, 0], np.linspace(0, 1, 50))
    with_partner, without, observed = (
        (group[:, :1] >= standards).sum(0) / count for group, count in groups
    )
    gaps = np.maximum(with_partner - without, 0)
    share = np.clip(gaps**3 @ (observed - without) / max((gaps**4).sum(), 1e-9), 0.02, 0.98)

    # One wrong pair with little for it keeps the fit finite where all the others are right.
    inputs = np.concatenate([features[is_held_out], orphan_features, [features.min(axis=0)]])
    truths = np.append(is_right, np.zeros(len(orphan_features) + 1, bool))
    weights = np.concatenate(
        [np.full(len(is_right), share), np.full(len(orphan_features), 1 - share), [1]]
    )
    fit = LogisticRegression().fit(inputs, truths, weights)
    return Matching(found[is_new], fit.predict_proba(features[is_new])[:, 1])
