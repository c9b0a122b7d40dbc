"""ERMF: aligns two graphs by fused embeddings of structure, facts, values and pictures."""

import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.data import GraphPair, Links
from kgjax.evaluation.alignment import CosineScores, PairEvaluator
from kgjax.methods.ermf.stage import ERMFStage, sides_for_csls
from kgjax.pretrained.vision import with_image_features
from kgjax.runtime.hardware import Hardware
from kgjax.training.stage import Stage


def prepare(config: ConfigDict, pair: GraphPair, hardware: Hardware) -> GraphPair:
    return with_image_features(pair, **config.image, wanted=config.model.images, hardware=hardware)


def build_stages(config: ConfigDict, evaluator: PairEvaluator) -> list[Stage]:
    return [ERMFStage(config, evaluator)]


def build_scorer(
    config: ConfigDict, pair: GraphPair, weights: PyTree, hardware: Hardware
) -> CosineScores:
    vectors = weights["embeddings"]
    hubness = weights["hubness"] if config.eval.csls else np.zeros(len(vectors), np.float32)
    left, right = sides_for_csls(vectors, hubness, len(pair.left))
    return CosineScores(left, right, hardware)


def modality_weights(
    config: ConfigDict, pair: GraphPair, weights: PyTree, link: Links
) -> dict[str, float]:
    """The bottom level's attention to each modality, averaged over the two entities."""
    ids = link[0] + [0, len(pair.left)]
    return {name: float(shares[ids].mean()) for name, shares in weights["attention"].items()}
