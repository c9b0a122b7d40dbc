"""The matcher: entities are the same when their matched neighbours and their values are."""

import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import schedule_of
from kgjax.data import GraphPair, Links
from kgjax.evaluation.alignment import ListedScores, PairEvaluator
from kgjax.methods.matcher import channels
from kgjax.methods.matcher.stage import MatcherStage, anchors_of, build_channels
from kgjax.pretrained.vision import with_image_features
from kgjax.training.stage import Schedule, Stage


def prepare(config: ConfigDict, pair: GraphPair) -> GraphPair:
    return with_image_features(pair, **config.image, wanted=config.channels.images)


def build_stages(config: ConfigDict, evaluator: PairEvaluator) -> list[tuple[Stage, Schedule]]:
    return [(MatcherStage(config, evaluator), schedule_of(config))]


def build_scorer(config: ConfigDict, pair: GraphPair, weights: PyTree) -> ListedScores:
    return ListedScores(weights["candidates"], weights["shares"], pair.shape)


def modality_weights(
    config: ConfigDict, pair: GraphPair, weights: PyTree, link: Links
) -> dict[str, float]:
    """What each channel adds to the pair's logit."""
    found = np.flatnonzero((weights["matching"]["pairs"] == link).all(axis=1))
    if len(found):
        return {name: float(own[found[0]]) for name, own in weights["contributions"].items()}
    # Only the pairs that were matched have theirs saved.
    views = build_channels(config, pair, weights.get("vectors", {})).views(
        anchors_of(weights["partners"])
    )
    terms = channels.contributions(views, link, weights["channel_weights"])
    return {name: own.item() for name, own in terms.items()}
