"""Lets a method that needs links start with few or none, from the matcher's sure pairs."""

import dataclasses
import logging
from collections.abc import Callable

import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import DEFAULT_PAIR_CONFIG, load_config
from kgjax.data import GraphPair
from kgjax.data.pairs import split_links
from kgjax.data.splits.plan import SplitPlan
from kgjax.errors import KgjaxError
from kgjax.evaluation.alignment import SURE, Matching
from kgjax.methods import matcher
from kgjax.runtime.hardware import Hardware

logger = logging.getLogger(__name__)


def with_found_seeds(
    config: ConfigDict, pair: GraphPair, hardware: Hardware
) -> tuple[GraphPair, Callable[[PyTree], PyTree]]:
    """The pair to train on, and what adds its seeds to the matching of the trained weights.

    Nobody gave those seeds, so they keep the matcher's probabilities.
    """
    weights = matcher.match(load_config(DEFAULT_PAIR_CONFIG), pair, hardware)
    pairs, chances = Matching(**weights["matching"])
    found = Matching(pairs[chances >= SURE], chances[chances >= SURE])
    if not len(found.pairs) + len(pair.seeds):
        raise KgjaxError(f"The matcher found no sure pair for {config.method}. Give a few links.")
    logger.info("%s learns from the matcher's %d sure pairs.", config.method, len(found.pairs))
    plan = SplitPlan(config.data.split_seed, config.data.valid_fraction, 0, 1)
    seeded = split_links(*pair.sides, np.concatenate([pair.seeds, found.pairs]), plan, pair.name)

    def completed(trained: PyTree) -> PyTree:
        both = map(np.concatenate, zip(found, Matching(**trained["matching"]), strict=True))
        return trained | {"matching": Matching(*both)._asdict(), "seeds": weights["seeds"]}

    return dataclasses.replace(pair, train=seeded.train, valid=seeded.valid), completed
