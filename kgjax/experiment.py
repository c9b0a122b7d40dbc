"""One whole run: train, save the best model, and measure it."""

import dataclasses
import html
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import load_config, without_paths
from kgjax.data import GraphPair, KnowledgeGraph
from kgjax.data.keys import without_repeats
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator
from kgjax.evaluation.alignment import PairEvaluator
from kgjax.inference import open_model
from kgjax.methods import find_method, find_pair_method
from kgjax.reports.page import render
from kgjax.runtime import hosts
from kgjax.runtime.caches import enable_compile_cache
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
    # What report.html holds.
    report: str = dataclasses.field(repr=False)

    def _repr_html_(self) -> str:
        """The report, inline in a notebook."""
        style = "width: 100%; height: 640px; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.report)}"></iframe>'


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
    fits_all = config.train.get("final_fit") and bool(len(data.valid) + len(data.test))
    with workdir.claim(settings, data.fingerprint() + last_stage.fingerprint):
        logger.info("Training %s on %r with %s.", config.method, data, _devices())
        weights, progress = train_stages(plan, workdir, config.seed)
        weights = last_stage.finish(weights)
        saved = SavedModel(settings, weights, data, *fit(weights))
        if hosts.is_lead():
            workdir.results.unlink(missing_ok=True)
        _save(saved, workdir.subfolder("held_out") if fits_all else workdir)

        model = open_model(saved)
        results = _training_record(last_stage, progress)
        for split in model.splits:
            for key, entries in model.evaluate(split, max_queries=config.eval.max_queries).items():
                results[key] = results.get(key, {}) | entries
        if hosts.is_lead():
            write_json(workdir.results, results)
        # Every host takes part, since the examples run the model.
        report = render(model, results, workdir.logged_lines())
        if hosts.is_lead():
            workdir.report.write_text(report, "utf-8")
        if fits_all:
            saved = _fit_all(config, saved, results["training"]["best_epoch"], workdir)
            model = open_model(_save(saved, workdir))
    return Run(
        str(workdir) if workdir.is_mirrored else workdir.path, config, results, model, report
    )


def _save(saved: SavedModel, workdir: Workdir) -> SavedModel:
    if hosts.is_lead():
        workdir.path.mkdir(exist_ok=True)
        write_model(workdir.model, saved)
    workdir.share()
    write_tables(workdir.model, saved)
    workdir.share()
    return saved


def _fit_all(
    config: ConfigDict, measured: SavedModel, epochs: float, workdir: Workdir
) -> SavedModel:
    """Trains anew on every fact, for as long as was best. Thresholds and calibration carry over."""
    graph = measured.graph
    assert isinstance(graph, KnowledgeGraph)
    facts = without_repeats(graph.known, graph.num_entities, graph.num_relations)
    whole = KnowledgeGraph(
        graph.entities, graph.relations, facts, entity_types=graph.entity_types, name=graph.name
    )
    config = load_config(config, {"train.epochs": max(1, math.ceil(epochs))})
    logger.info("Fitting all %d facts for %d epochs.", len(facts), config.train.epochs)
    stages = _plan_graph(config, whole).stages
    # A longer first run may find another best epoch, which is another fit.
    weights = train_stages(
        stages, workdir.subfolder(f"final_fit_{config.train.epochs}"), config.seed
    )[0]
    return dataclasses.replace(measured, weights=stages[-1][0].finish(weights), graph=whole)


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
