"""The matcher: entities are the same when their text, their values and their neighbours are."""

import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.data import GraphPair, Links
from kgjax.evaluation.alignment import ListedScores, PairEvaluator
from kgjax.methods.matcher.rounds import anchors_of
from kgjax.methods.matcher.run import MatcherRun
from kgjax.methods.matcher.stage import MatcherStage
from kgjax.methods.matcher.terms import contributions
from kgjax.methods.matcher.vectors import dense_vectors
from kgjax.runtime.hardware import Hardware
from kgjax.training.stage import Stage


def prepare(config: ConfigDict, pair: GraphPair, hardware: Hardware) -> GraphPair:
    if not any(side.images for side in pair.sides):
        return pair
    from kgjax.pretrained.vision import with_image_features

    return with_image_features(
        pair, **config.image, wanted=config.channels.images, hardware=hardware
    )


def build_stages(config: ConfigDict, evaluator: PairEvaluator) -> list[Stage]:
    return [MatcherStage(config, evaluator)]


def match(config: ConfigDict, pair: GraphPair, hardware: Hardware) -> PyTree:
    """The weights that training gives a prepared pair, with no work folder and no evaluation."""
    run = MatcherRun(config, pair, dense_vectors(config, pair, hardware), hardware)
    run.announce_seeds()
    return run.weights(run.rounds.last_partners(config.train.epochs), cross_validate=False)


def build_scorer(
    config: ConfigDict, pair: GraphPair, weights: PyTree, hardware: Hardware
) -> ListedScores:
    return ListedScores(weights["candidates"], weights["shares"], pair.shape)


def modality_weights(
    config: ConfigDict, pair: GraphPair, weights: PyTree, link: Links
) -> dict[str, float]:
    """What each channel adds to the pair's logit."""
    found = np.flatnonzero((weights["matching"]["pairs"] == link).all(axis=1))
    if len(found):
        return {name: float(term[found[0]]) for name, term in weights["contributions"].items()}
    # Only the pairs that were matched have theirs saved.
    rounds = MatcherRun(config, pair, weights.get("vectors", {})).rounds
    terms = rounds.terms(anchors_of(weights["partners"]), link)
    return {name: x.item() for name, x in contributions(terms, weights["channel_weights"]).items()}
