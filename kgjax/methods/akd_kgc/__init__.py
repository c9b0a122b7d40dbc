"""AKD-KGC: an NBFNet teacher, and then a student that reads both text and paths."""

import dataclasses
import logging

import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import load_config, schedule_of
from kgjax.configs.akd_kgc import TEACHER_KEYS
from kgjax.data import KnowledgeGraph, Slot
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator
from kgjax.methods.akd_kgc.readers import make_reader
from kgjax.methods.akd_kgc.scorer import AKDScorer, Student
from kgjax.methods.akd_kgc.student_stage import StudentStage
from kgjax.methods.akd_kgc.text_stages import ContrastStage
from kgjax.methods.nbfnet.propagation import Propagation
from kgjax.methods.nbfnet.stage import NBFNetStage
from kgjax.ops.answers import AnswerIndex
from kgjax.pretrained.text import TextEncoder, load_text_encoder
from kgjax.runtime import devices
from kgjax.storage.model_folder import read_model
from kgjax.training.stage import Schedule, Stage

logger = logging.getLogger(__name__)

READS_TEXT = True

_ARCHITECTURE = ("dim", "num_layers", "message", "aggregator", "dependent")


def is_inductive(config: ConfigDict) -> bool:
    return not config.text.tokens


def build_scorer(config: ConfigDict, graph: KnowledgeGraph, weights: PyTree) -> AKDScorer:
    text = weights["text"]
    encoder = TextEncoder(text["description"], text.get("bert"))
    reader = make_reader(config.text, encoder, graph, text.get("stored"))
    own = devices.put({part: value for part, value in weights.items() if part != "text"})
    return AKDScorer(Propagation(config, graph), Student.of(config.student), reader, own)


def build_stages(config: ConfigDict, evaluator: Evaluator) -> list[tuple[Stage, Schedule]]:
    graph = evaluator.graph
    plan: list[tuple[Stage, Schedule]] = []
    teacher = _adopt_teacher(config, graph) if config.teacher.path else None
    if teacher is None:
        settings = _teacher_config(config)
        plan.append((NBFNetStage(settings, evaluator, "teacher"), schedule_of(settings)))
    if graph.entities.descriptions is None and config.student.description:
        logger.warning("The data has no entity_text, so names or labels serve as descriptions.")
    reader = make_reader(config.text, load_text_encoder(config.text.encoder), graph)
    if config.contrast.epochs and config.student.description:
        schedule = dataclasses.replace(
            schedule_of(config), epochs=config.contrast.epochs, patience=config.contrast.patience
        )
        plan.append((ContrastStage(config, evaluator, reader), schedule))
    # With shortcuts the student starts out as a good model, which training has to beat.
    schedule = dataclasses.replace(schedule_of(config), validate_first=config.student.shortcuts)
    return [*plan, (StudentStage(config, evaluator, reader, teacher), schedule)]


def _teacher_config(config: ConfigDict) -> ConfigDict:
    values = {
        f"{part}.{key}": value for part in ("model", "eval") for key, value in config[part].items()
    }
    values |= {f"train.{key}": config.train[key] for key in ("max_steps", "checkpoint_every")}
    return load_config("nbfnet", values | {key: config[own] for key, own in TEACHER_KEYS.items()})


def _adopt_teacher(config: ConfigDict, graph: KnowledgeGraph) -> PyTree:
    """A trained NBFNet's weights. Its architecture replaces the config's."""
    path, saved = config.teacher.path, read_model(config.teacher.path)
    method, taught = saved.config["method"], saved.graph
    if method not in ("nbfnet", "akd_kgc") or not isinstance(taught, KnowledgeGraph):
        raise KgjaxError(f"teacher.path needs an nbfnet or akd_kgc model, and {path} is {method}.")
    if not np.array_equal(taught.relations.labels, graph.relations.labels):
        raise KgjaxError(f"The teacher in {path} was trained on other relations than the data has.")
    if leaks := sum(_leaks(taught, own) for own in (graph, graph.inductive) if own):
        raise KgjaxError(
            f"The teacher in {path} was trained on {leaks:,} of the facts that this run holds out. "
            "Use the same data and split for both."
        )
    config.model.update({key: saved.config["model"][key] for key in _ARCHITECTURE})
    return saved.weights["teacher"] if method == "akd_kgc" else saved.weights


def _leaks(taught: KnowledgeGraph, graph: KnowledgeGraph) -> int:
    seen, held_out = taught.renumber(taught.train, graph), np.concatenate([graph.valid, graph.test])
    was_taught, is_shown = (
        AnswerIndex(facts, Slot.TAIL).contains(held_out)
        for facts in (seen[(seen >= 0).all(axis=1)], graph.train)
    )
    return int((was_taught & ~is_shown).sum())
