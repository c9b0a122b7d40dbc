"""Wires data, model, objective and evaluation into stages. The config goes no further than here."""

import importlib
from typing import Protocol, cast

from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.data import GraphPair, KnowledgeGraph, Links
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator, Scorer
from kgjax.evaluation.alignment import PairEvaluator, PairScores
from kgjax.models import EMBEDDING_MODELS
from kgjax.training.stage import Schedule, Stage

# The module of each method that is not an embedding model, imported only when it is used.
_MODULES = {
    "nbfnet": "kgjax.methods.nbfnet",
    "akd_kgc": "kgjax.methods.akd_kgc",
    "ermf": "kgjax.methods.ermf",
    "matcher": "kgjax.methods.matcher",
}


class Method(Protocol):
    """What the module of a method for one graph defines."""

    # Descriptions are saved only with a model that reads them.
    READS_TEXT: bool

    def is_inductive(self, config: ConfigDict) -> bool:
        """Whether its weights apply to a graph of other entities."""

    def build_stages(
        self, config: ConfigDict, evaluator: Evaluator
    ) -> list[tuple[Stage, Schedule]]:
        """The stages that train on the evaluator's graph, in order."""

    def build_scorer(self, config: ConfigDict, graph: KnowledgeGraph, weights: PyTree) -> Scorer:
        """The model that the last stage's weights make."""


class PairMethod(Protocol):
    """What the module of a method for a pair defines. Its weights include a `matching`."""

    def prepare(self, config: ConfigDict, pair: GraphPair) -> GraphPair:
        """The pair with the image features that the method will use."""

    def build_stages(
        self, config: ConfigDict, evaluator: PairEvaluator
    ) -> list[tuple[Stage, Schedule]]: ...

    def build_scorer(self, config: ConfigDict, pair: GraphPair, weights: PyTree) -> PairScores: ...

    def modality_weights(
        self, config: ConfigDict, pair: GraphPair, weights: PyTree, link: Links
    ) -> dict[str, float]:
        """How much each modality counts for one pair of entities."""


def find_pair_method(name: str) -> PairMethod:
    return cast(PairMethod, find_method(name))


def find_method(name: str) -> Method:
    modules = dict.fromkeys(EMBEDDING_MODELS, "kgjax.methods.embedding") | _MODULES
    if name not in modules:
        raise KgjaxError(f"There is no method named {name!r}. Choose from {', '.join(modules)}.")
    return cast(Method, importlib.import_module(modules[name]))
