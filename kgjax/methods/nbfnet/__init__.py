"""NBFNet: scores by paths, so it handles new entities and explains its answers."""

from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import schedule_of
from kgjax.data import KnowledgeGraph
from kgjax.evaluation import Evaluator
from kgjax.methods.nbfnet.propagation import Propagation
from kgjax.methods.nbfnet.scorer import NBFNetScorer
from kgjax.methods.nbfnet.stage import NBFNetStage
from kgjax.runtime import devices
from kgjax.training.stage import Schedule, Stage

READS_TEXT = False


def is_inductive(config: ConfigDict) -> bool:
    return True


def build_scorer(config: ConfigDict, graph: KnowledgeGraph, weights: PyTree) -> NBFNetScorer:
    return NBFNetScorer(Propagation(config, graph), devices.put(weights))


def build_stages(config: ConfigDict, evaluator: Evaluator) -> list[tuple[Stage, Schedule]]:
    return [(NBFNetStage(config, evaluator), schedule_of(config))]
