"""AKD-KGC: a student that reads both text and paths. Its member `teacher` is an NBFNet."""

import logging

from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.configs import Settings
from kgjax.data import KnowledgeGraph
from kgjax.evaluation import Evaluator
from kgjax.methods.akd_kgc.scorer import StudentScorer, student_scorer
from kgjax.methods.akd_kgc.student import Student
from kgjax.methods.akd_kgc.student_stage import StudentStage
from kgjax.methods.akd_kgc.text_stages import ContrastStage
from kgjax.methods.akd_kgc.texts import make_reader
from kgjax.methods.akd_kgc.trust import region
from kgjax.methods.nbfnet.scorer import NBFNetScorer
from kgjax.pretrained.text import TextEncoder, load_text_encoder
from kgjax.runtime import devices
from kgjax.runtime.hardware import Hardware
from kgjax.training.stage import Stage

logger = logging.getLogger(__name__)


def is_inductive(config: ConfigDict) -> bool:
    return not config.text.tokens


def settle(settings: Settings, hardware: Hardware) -> Settings:
    """Says what `text.tune=auto` is on this machine."""
    tune = "full" if settings["text.fine_tune"] else settings["text.tune"]
    if tune == "auto":
        tune = "full" if hardware.is_accelerator else "adapters"
    return settings | {"text.tune": tune}


def build_scorer(
    config: ConfigDict,
    graph: KnowledgeGraph,
    weights: PyTree,
    hardware: Hardware,
    teacher: NBFNetScorer,
) -> StudentScorer:
    text = weights["text"]
    encoder = TextEncoder(text["description"], text.get("bert"), hardware)
    reader = make_reader(config.text, encoder, graph, text.get("stored"))
    placed = devices.put(
        {part: weights[part] for part in ("merger", "encoders", "trust") if part in weights}
    )
    return student_scorer(teacher, Student.of(config.student), reader, placed)


def build_stages(config: ConfigDict, evaluator: Evaluator) -> list[Stage]:
    graph = evaluator.graph
    if graph.entities.descriptions is None and config.student.description:
        logger.warning("The data has no entity_text, so names or labels serve as descriptions.")
    encoder = load_text_encoder(config.text.encoder, evaluator.hardware)
    reader = make_reader(config.text, encoder, graph)
    strangers = region(graph, config.text.held_out * is_inductive(config))
    stages = [ContrastStage] * bool(config.contrast.epochs and config.student.description)
    return [stage(config, evaluator, reader, strangers) for stage in (*stages, StudentStage)]
