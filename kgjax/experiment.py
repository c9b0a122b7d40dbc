"""One whole run: train, save the best model, and measure it."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from kgjax.compile_cache import enable_compile_cache
from kgjax.config import without_paths
from kgjax.data import KnowledgeGraph
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator
from kgjax.inference import Model
from kgjax.methods import find_method
from kgjax.storage.files import write_json
from kgjax.storage.model_folder import SavedModel, write_model
from kgjax.storage.workdir import Workdir
from kgjax.training.loop import Progress, train_stages
from kgjax.training.stage import Stage

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. `results` is what results.json holds."""

    workdir: Path
    config: ConfigDict = dataclasses.field(repr=False)
    results: dict[str, Any] = dataclasses.field(repr=False)
    model: Model


def train_and_evaluate(config: ConfigDict, graph: KnowledgeGraph, workdir: Workdir) -> Run:
    if not len(graph.train):
        raise KgjaxError("The data has no training triples.")
    enable_compile_cache()
    method = find_method(config.method)
    if graph.inductive and not method.is_inductive(config):
        logger.warning("%s cannot rank new entities, so inductive/ is left out.", config.method)
        graph = dataclasses.replace(graph, inductive=None)
    if not method.READS_TEXT:
        graph = graph.without_descriptions()
    evaluator = Evaluator(graph, config.eval.max_queries, config.eval.fit_triples)
    plan = method.build_stages(config, evaluator)
    settings, last_stage = without_paths(config, graph.name), plan[-1][0]
    with workdir.claim(settings, graph.fingerprint() + last_stage.fingerprint):
        logger.info("Training %s on %r with %s.", config.method, graph, _devices())
        weights, progress = train_stages(plan, workdir, config.seed)
        weights = last_stage.finish(jax.device_get(weights))
        scorer = method.build_scorer(config, graph, weights)
        thresholds = evaluator.fit_thresholds(scorer)
        saved = SavedModel(settings, weights, graph, thresholds, evaluator.fit_calibration(scorer))
        workdir.results.unlink(missing_ok=True)
        write_model(workdir.model, saved)

        model = Model(saved)
        results = _training_record(last_stage, progress)
        for split in model.splits:
            for key, entries in model.evaluate(split, max_queries=config.eval.max_queries).items():
                results[key] = results.get(key, {}) | entries
        write_json(workdir.results, results)
    return Run(workdir.path, config, results, model)


def _devices() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"


def _training_record(stage: Stage, progress: Progress) -> dict[str, Any]:
    examples = progress.timed_steps / stage.steps_per_epoch * stage.examples_per_epoch
    return {
        "training": {
            "steps": progress.step,
            "epochs": progress.step / stage.steps_per_epoch,
            "best_epoch": (progress.best_step or progress.step) / stage.steps_per_epoch,
        },
        "speed": {
            "devices": jax.device_count(),
            "device_kind": jax.devices()[0].device_kind,
            "compile_seconds": progress.compile_seconds,
            "train_seconds": progress.timed_seconds,
            "train_examples_per_second": examples / progress.timed_seconds if examples else None,
        },
    }
