"""The matcher: entities are the same when their matched neighbours and their values are."""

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
    views = build_channels(config, pair, weights.get("vectors", {})).views(
        anchors_of(weights["partners"])
    )
    return channels.contributions(views, link, weights["channel_weights"])
