"""ERMF: aligns two graphs by fused embeddings of structure, facts, values and pictures."""

import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import schedule_of
from kgjax.data import GraphPair, Links
from kgjax.evaluation.alignment import CosineScores, PairEvaluator
from kgjax.methods.ermf.stage import ERMFStage
from kgjax.pretrained.vision import with_image_features
from kgjax.training.stage import Schedule, Stage


def prepare(config: ConfigDict, pair: GraphPair) -> GraphPair:
    return with_image_features(pair, **config.image, wanted=config.model.images)


def build_stages(config: ConfigDict, evaluator: PairEvaluator) -> list[tuple[Stage, Schedule]]:
    return [(ERMFStage(config, evaluator), schedule_of(config))]


def build_scorer(config: ConfigDict, pair: GraphPair, weights: PyTree) -> CosineScores:
    return CosineScores(*np.split(weights["embeddings"], [len(pair.left)]))


def modality_weights(
    config: ConfigDict, pair: GraphPair, weights: PyTree, link: Links
) -> dict[str, float]:
    """The bottom level's attention to each modality, averaged over the two entities."""
    ids = link[0] + [0, len(pair.left)]
    return {name: float(own[ids].mean()) for name, own in weights["attention"].items()}
