"""One whole run: train, save the best model, and measure it."""

import dataclasses
import html
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.config import DEFAULT_PAIR_CONFIG, query_cap, to_config
from kgjax.configs import Settings, declaration, flatten, nest
from kgjax.data import GraphPair, KnowledgeGraph
from kgjax.data.keys import without_repeats
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator, Protocol
from kgjax.evaluation.alignment import PairEvaluator
from kgjax.evaluation.chance_fitting import fit_chances
from kgjax.evaluation.comparing import by_side
from kgjax.inference import Model, open_model
from kgjax.methods import code_of, nesting, user_parts
from kgjax.methods.found_seeds import with_found_seeds
from kgjax.methods.planning import plan_training
from kgjax.methods.starting import Start
from kgjax.reports.page import render
from kgjax.runtime import hosts
from kgjax.runtime.caches import enable_compile_cache
from kgjax.runtime.hardware import Hardware
from kgjax.storage.files import write_json
from kgjax.storage.model_folder import MANIFEST, SavedModel, read_model, write_model, write_tables
from kgjax.storage.outputs import write_text
from kgjax.storage.run_record import RunRecord
from kgjax.storage.workdir import RANKS, Workdir
from kgjax.training.loop import Progress
from kgjax.training.plan import Plan, train_plan
from kgjax.training.stage import OnePass, Stage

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


class Setup(NamedTuple):
    """A run's data and settings as its method will use them, and its plan."""

    data: KnowledgeGraph | GraphPair
    settings: Settings
    plan: Plan
    # Gives the thresholds and both kinds of probability of the finished weights.
    fit: Callable[[PyTree], tuple]
    # Adds to the trained weights what the plan does not know of.
    complete: Callable[[PyTree], PyTree] = lambda weights: weights


def train_and_evaluate(
    run: RunRecord,
    data: KnowledgeGraph | GraphPair,
    workdir: Workdir,
    hardware: Hardware,
    start: Start | None = None,
    *,
    may_refit: bool = False,
) -> Run:
    """With `may_refit`, a run of the same settings on other data takes the folder over."""
    enable_compile_cache()
    run = dataclasses.replace(run, parts=user_parts.digests_of(run.settings))
    user_parts.forget_other_code(run.parts)
    if start:
        if isinstance(data, GraphPair):
            raise KgjaxError("--start_from serves one graph, and this data is a pair.")
        data = start.with_split(data, run.settings)
    data, settings, plan, fit, complete = set_up(run.settings, data, hardware, start)
    config = to_config(settings)
    run = dataclasses.replace(run, settings=settings).on(data, plan.fingerprint())
    run = run.without_paths(data.name)
    fits_all = settings.get("train.final_fit") and bool(len(data.valid) + len(data.test))
    with workdir.claim(run, plan.folders(), may_refit=may_refit):
        if run.parts and (workdir.model / MANIFEST).exists():
            # Its scores show changes that a digest cannot see, such as in a file that it reads.
            open_model(read_model(workdir.model), hardware)
        logger.info("Training %s on %r with %s.", config.method, data, _devices())
        weights, progress, _ = train_plan(plan, workdir, config.seed)
        saved = SavedModel(nest(run.settings), complete(weights), data, *fit(weights))
        saved = _witnessed(saved, plan)
        if hosts.is_lead():
            workdir.results.unlink(missing_ok=True)
        _save(saved, workdir.subfolder("held_out") if fits_all else workdir)

        model = open_model(saved, hardware)
        results = _training_record(plan.main_stage, progress)
        cap = config.eval.max_queries
        if isinstance(data, KnowledgeGraph):
            cap = query_cap(config, data.num_entities)
        for split in model.splits:
            for key, entries in model.evaluate(split, max_queries=cap, with_ranks=True).items():
                results[key] = results.get(key, {}) | entries
        if isinstance(model, Model):
            results["test_suggestions"] = model.check_probabilities(_fit_queries(config) // 4)
        else:
            results |= model.counts() | {"protocol": PairEvaluator(model.pair).protocol()}
            logger.info("%s", model.summary())
        ranks = results.pop("ranks", {}).get("test")
        if hosts.is_lead():
            if ranks is not None:
                np.save(workdir.path / RANKS, by_side(ranks))
            write_json(workdir.results, results)
        # Every host takes part, since the examples run the model.
        report = render(model, results, workdir.logged_lines())
        if hosts.is_lead():
            write_text(workdir.report, report)
        if fits_all:
            epochs, start = results["training"]["best_epoch"], start and start.for_final_fit()
            saved = _fit_all(settings, saved, epochs, workdir, hardware, start)
            model = open_model(_save(saved, workdir), hardware)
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
    settings: Settings,
    measured: SavedModel,
    epochs: float,
    workdir: Workdir,
    hardware: Hardware,
    start: Start | None,
) -> SavedModel:
    """Trains anew on every fact, for as long as was best. Thresholds and calibration carry over."""
    graph = measured.graph
    assert isinstance(graph, KnowledgeGraph)
    facts = without_repeats(graph.known, graph.num_entities, graph.num_relations)
    whole = KnowledgeGraph(
        graph.entities, graph.relations, facts, entity_types=graph.entity_types, name=graph.name
    )
    logger.info("Fitting all %d facts.", len(facts))
    epochs = max(1, math.ceil(epochs))
    if "train.epochs" in settings:
        settings = settings | {"train.epochs": epochs}
    # A longer first run may find another best epoch, which is another fit.
    folder = workdir.subfolder(f"final_fit_{epochs}")
    plan = _set_up_graph(settings, whole, hardware, start).plan
    trained = train_plan(plan, folder, settings["seed"])
    weights = nesting.with_validated(
        declaration(settings["method"]), trained.weights, measured.weights
    )
    return _witnessed(dataclasses.replace(measured, weights=weights, graph=whole), plan)


def _witnessed(saved: SavedModel, plan: Plan) -> SavedModel:
    """A pair's answers are all stored, so no later code can change them."""
    if isinstance(saved.graph, GraphPair) or not user_parts.digests_of(flatten(saved.config)):
        return saved
    witness = user_parts.witness_of(plan.build_scorer(saved.weights), saved.graph)
    return dataclasses.replace(saved, witness=witness)


def set_up(
    settings: Settings,
    data: KnowledgeGraph | GraphPair,
    hardware: Hardware,
    start: Start | None = None,
) -> Setup:
    if isinstance(data, GraphPair):
        return _set_up_pair(settings, data, hardware)
    return _set_up_graph(settings, data, hardware, start)


def _set_up_graph(
    settings: Settings, graph: KnowledgeGraph, hardware: Hardware, start: Start | None = None
) -> Setup:
    if not len(graph.train):
        raise KgjaxError("The data has no training triples.")
    method, config = declaration(settings["method"]), to_config(settings)
    if graph.inductive and not nesting.takes_new_graphs(method, config):
        logger.warning("%s cannot rank new entities, so inductive/ is left out.", method.name)
        graph = dataclasses.replace(graph, inductive=None)
    if not nesting.reads_text(method):
        graph = graph.without_descriptions()
    evaluator = Evaluator(
        graph,
        query_cap(config, graph.num_entities),
        config.eval.fit_triples,
        hardware=hardware,
        filter_valid_by_test=config.eval.filter_valid_by_test,
        protocol=Protocol.of(config.eval),
    )
    if start:
        plan, settings, fitted = start.plan_training(method, settings, evaluator)
        if fitted:
            return Setup(graph, settings, plan, lambda _: fitted)
    else:
        plan, settings = plan_training(method, settings, evaluator)

    def fit(weights: PyTree) -> tuple:
        scorer = plan.build_scorer(weights)
        chances = fit_chances(
            scorer,
            graph,
            _fit_queries(config),
            hardware,
            only_held_out_relations=bool(graph.draw and graph.draw.plan.relations),
        )
        return evaluator.fit_thresholds(scorer), evaluator.fit_calibration(scorer), chances

    return Setup(graph, settings, plan, fit)


def _fit_queries(config: ConfigDict) -> int:
    return min(config.eval.fit_queries, config.eval.max_queries or config.eval.fit_queries)


def _set_up_pair(settings: Settings, pair: GraphPair, hardware: Hardware) -> Setup:
    code, config = code_of(declaration(settings["method"])), to_config(settings)
    pair = code.prepare(config, pair, hardware)
    seeded, complete = pair, lambda weights: weights
    # A test measures what its share of the links can do, so that run gets no further seeds.
    if not (len(pair.train) and len(pair.test)) and config.method != DEFAULT_PAIR_CONFIG:
        seeded, complete = with_found_seeds(config, pair, hardware)
    stages = code.build_stages(config, PairEvaluator(seeded, config.eval.max_queries, hardware))
    return Setup(pair, settings, Plan(stages), lambda _: (), complete)


def _devices() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"


def _training_record(stage: Stage | OnePass, progress: Progress) -> dict[str, Any]:
    steps, size = (
        (1, 0) if isinstance(stage, OnePass) else (stage.steps_per_epoch, stage.examples_per_epoch)
    )
    examples = progress.timed_steps / steps * size
    return {
        "training": {
            "steps": progress.step,
            "epochs": progress.step / steps,
            "best_epoch": progress.kept_step / steps,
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
