"""Wires data, model, objective and evaluation into stages. The config goes no further than here.

A method is a declaration in `configs/` and a package with the functions below.
"""

import importlib
from typing import Any, Protocol

from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.configs import Method
from kgjax.data import GraphPair, KnowledgeGraph, Links
from kgjax.evaluation import Evaluator, Scorer
from kgjax.evaluation.alignment import PairEvaluator, PairScores
from kgjax.runtime.hardware import Hardware
from kgjax.training.stage import OnePass, Stage


class CompletionCode(Protocol):
    """What the package of a method for one graph defines.

    It may add `carry_over(config, weights, trained, graph)`, which gives its weights in another
    graph's ids. `--start_from` then builds on them, and a blend that has it as a member takes new
    entities. With `keep_validated(weights, trained, graph)`, which does so for the weights that it
    declares as `validated`, `--start_from` keeps those while little has changed. With
    `settle(settings, hardware)` it chooses the settings that depend on the machine, and the run
    records the choice.
    """

    def is_inductive(self, config: ConfigDict) -> bool:
        """Whether its weights, those of its members aside, apply to a graph of other entities."""

    def build_stages(self, config: ConfigDict, evaluator: Evaluator) -> list[Stage | OnePass]:
        """The stages that train on the evaluator's graph, in order, once its members have."""

    def build_scorer(
        self,
        config: ConfigDict,
        graph: KnowledgeGraph,
        weights: PyTree,
        hardware: Hardware,
        **members: Scorer,
    ) -> Scorer:
        """The model that its weights make. Each member's scorer comes under the member's name."""


class AlignmentCode(Protocol):
    """What the package of a method for a pair defines. Its weights include a `matching`."""

    def prepare(self, config: ConfigDict, pair: GraphPair, hardware: Hardware) -> GraphPair:
        """The pair with the image features that the method will use."""

    def build_stages(
        self, config: ConfigDict, evaluator: PairEvaluator
    ) -> list[Stage | OnePass]: ...

    def build_scorer(
        self, config: ConfigDict, pair: GraphPair, weights: PyTree, hardware: Hardware
    ) -> PairScores: ...

    def modality_weights(
        self, config: ConfigDict, pair: GraphPair, weights: PyTree, link: Links
    ) -> dict[str, float]:
        """How much each modality counts for one pair of entities."""


def code_of(method: Method) -> Any:
    """A method's `CompletionCode` or `AlignmentCode`, which is imported only when it is used."""
    return method.code or importlib.import_module(f"{__name__}.{method.package or method.name}")
