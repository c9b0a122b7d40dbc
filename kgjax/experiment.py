"""One whole run: train, save the best model, and measure it."""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.compile_cache import enable_compile_cache
from kgjax.config import without_paths
from kgjax.data import GraphPair, KnowledgeGraph
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator
from kgjax.evaluation.alignment import PairEvaluator
from kgjax.inference import open_model
from kgjax.methods import find_method, find_pair_method
from kgjax.ops import hosts
from kgjax.storage.files import write_json
from kgjax.storage.model_folder import SavedModel, write_model, write_tables
from kgjax.storage.workdir import Workdir
from kgjax.training.loop import Progress, train_stages
from kgjax.training.stage import Schedule, Stage

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. `results` is what results.json holds, and `model` a Model or an Aligner."""

    workdir: Path | str
    config: ConfigDict = dataclasses.field(repr=False)
    results: dict[str, Any] = dataclasses.field(repr=False)
    model: Any


class _Plan(NamedTuple):
    data: KnowledgeGraph | GraphPair
    stages: list[tuple[Stage, Schedule]]
    # Gives the thresholds and the calibration of the finished weights.
    fit: Callable[[PyTree], tuple]


def train_and_evaluate(
    config: ConfigDict, data: KnowledgeGraph | GraphPair, workdir: Workdir
) -> Run:
    enable_compile_cache()
    data, plan, fit = (
        _plan_pair(config, data) if isinstance(data, GraphPair) else _plan_graph(config, data)
    )
    settings, last_stage = without_paths(config, data.name), plan[-1][0]
    with workdir.claim(settings, data.fingerprint() + last_stage.fingerprint):
        logger.info("Training %s on %r with %s.", config.method, data, _devices())
        weights, progress = train_stages(plan, workdir, config.seed)
        weights = last_stage.finish(weights)
        saved = SavedModel(settings, weights, data, *fit(weights))
        if hosts.is_lead():
            workdir.results.unlink(missing_ok=True)
            write_model(workdir.model, saved)
        workdir.share()
        write_tables(workdir.model, saved)
        workdir.share()

        model = open_model(saved)
        results = _training_record(last_stage, progress)
        for split in model.splits:
            for key, entries in model.evaluate(split, max_queries=config.eval.max_queries).items():
                results[key] = results.get(key, {}) | entries
        if hosts.is_lead():
            write_json(workdir.results, results)
    return Run(str(workdir) if workdir.is_mirrored else workdir.path, config, results, model)


def _plan_graph(config: ConfigDict, graph: KnowledgeGraph) -> _Plan:
    if not len(graph.train):
        raise KgjaxError("The data has no training triples.")
    method = find_method(config.method)
    if graph.inductive and not method.is_inductive(config):
        logger.warning("%s cannot rank new entities, so inductive/ is left out.", config.method)
        graph = dataclasses.replace(graph, inductive=None)
    if not method.READS_TEXT:
        graph = graph.without_descriptions()
    evaluator = Evaluator(graph, config.eval.max_queries, config.eval.fit_triples)

    def fit(weights: PyTree) -> tuple:
        scorer = method.build_scorer(config, graph, weights)
        return evaluator.fit_thresholds(scorer), evaluator.fit_calibration(scorer)

    return _Plan(graph, method.build_stages(config, evaluator), fit)


def _plan_pair(config: ConfigDict, pair: GraphPair) -> _Plan:
    if not len(pair.train):
        raise KgjaxError("The pair has no training links.")
    method = find_pair_method(config.method)
    pair = method.prepare(config, pair)
    stages = method.build_stages(config, PairEvaluator(pair, config.eval.max_queries))
    return _Plan(pair, stages, lambda _: ())


def _devices() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"


def _training_record(stage: Stage, progress: Progress) -> dict[str, Any]:
    examples = progress.timed_steps / stage.steps_per_epoch * stage.examples_per_epoch
    return {
        "training": {
            "steps": progress.step,
            "epochs": progress.step / stage.steps_per_epoch,
            "best_epoch": progress.kept_step / stage.steps_per_epoch,
        },
        "speed": {
            "devices": jax.device_count(),
            "device_kind": jax.devices()[0].device_kind,
            "hosts": jax.process_count(),
            "forecast_bytes_per_device": progress.device_bytes,
            "compile_seconds": progress.compile_seconds,
            "train_seconds": progress.timed_seconds,
            "train_examples_per_second": examples / progress.timed_seconds if examples else None,
        },
    }
