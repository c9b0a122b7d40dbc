"""From a config to the plan that trains it. A member with a `path` is taken from that model."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from kgjax.configs import Member, Method, Settings, declaration, flatten
from kgjax.data import KnowledgeGraph, Slot
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator
from kgjax.methods import code_of, nesting
from kgjax.methods.user_parts import check_witness
from kgjax.ops.answers import AnswerIndex
from kgjax.storage.model_folder import read_model
from kgjax.training.plan import Plan


class _Model(NamedTuple):
    method: Method
    settings: Settings
    weights: PyTree


def plan_training(
    method: Method, settings: Settings, evaluator: Evaluator
) -> tuple[Plan, Settings]:
    """The plan, and the settings with the architecture of each member that is already trained."""
    members = {}
    if settle := getattr(code_of(method), "settle", None):
        settings = settle(settings, evaluator.hardware)
    for member in method.members:
        inner = member.settings_in(settings)
        if path := settings[member.path_key]:
            members[member.name], inner = _adopt(member, inner, path, evaluator)
        else:
            members[member.name], inner = plan_training(member.method, inner, evaluator)
        settings = settings | member.nested(inner)
    stages = code_of(method).build_stages(method.to_config(settings), evaluator)
    leader = next((x.name for x in method.members if x.leads and members[x.name].stages), "")
    build_scorer = _scorer_builder(method, settings, evaluator)
    return Plan(stages, members, build_scorer, leader=leader), settings


def _scorer_builder(method: Method, settings: Settings, evaluator: Evaluator) -> functools.partial:
    config, graph = method.to_config(settings), evaluator.graph
    return functools.partial(nesting.build_scorer, method, config, graph, evaluator.hardware)


def _adopt(
    member: Member, settings: Settings, path: str, evaluator: Evaluator
) -> tuple[Plan, Settings]:
    saved, method, graph = read_model(path), member.method, evaluator.graph
    whole = _Model(declaration(saved.config["method"]), flatten(saved.config), saved.weights)
    if not (found := _find(method.name, whole)) or not isinstance(saved.graph, KnowledgeGraph):
        raise KgjaxError(
            f"{member.path_key} needs a model of {method.name}, or one that has it as a member, "
            f"and {path} is {whole.method.name}."
        )
    if saved.witness is not None:
        config = whole.method.to_config(whole.settings)
        check_witness(
            saved,
            nesting.build_scorer(
                whole.method, config, saved.graph, evaluator.hardware, saved.weights
            ),
        )
    keys = [*method.architecture_keys, *method.options(found.settings, method.architecture_keys)]
    settings = settings | {key: found.settings[key] for key in keys}
    is_inductive = nesting.is_inductive(method, method.to_config(settings))
    for kind in ("relations",) if is_inductive else ("relations", "entities"):
        if not np.array_equal(getattr(saved.graph, kind).labels, getattr(graph, kind).labels):
            raise KgjaxError(
                f"The {member.name} in {path} was trained on other {kind} than the data has."
            )
    if leaks := sum(_leaks(saved.graph, tested) for tested in (graph, graph.inductive) if tested):
        raise KgjaxError(
            f"The {member.name} in {path} was trained on {leaks:,} of the facts that this run "
            "holds out. Use the same data and split for both."
        )
    return Plan([], {}, _scorer_builder(method, settings, evaluator), found.weights), settings


def _find(name: str, model: _Model) -> _Model | None:
    """The model itself if it is of that method, or else the first such among its members."""
    if model.method.name == name:
        return model
    members = (
        _Model(member.method, member.settings_in(model.settings), model.weights[member.name])
        for member in model.method.members
    )
    return next(filter(None, (_find(name, member) for member in members)), None)


def _leaks(taught: KnowledgeGraph, graph: KnowledgeGraph) -> int:
    seen, held_out = taught.renumber(taught.train, graph), np.concatenate([graph.valid, graph.test])
    was_taught, is_shown = (
        AnswerIndex(facts, Slot.TAIL).contains(held_out)
        for facts in (seen[(seen >= 0).all(axis=1)], graph.train)
    )
    return int((was_taught & ~is_shown).sum())
