"""A method together with its members, and theirs in turn."""

from collections.abc import Iterator

from jaxtyping import PyTree
from ml_collections import ConfigDict

from kgjax.configs import Method
from kgjax.data import KnowledgeGraph
from kgjax.evaluation import Scorer
from kgjax.methods import code_of
from kgjax.runtime.hardware import Hardware


def members_of(method: Method, config: ConfigDict) -> Iterator[tuple[str, Method, ConfigDict]]:
    """Each member's name and declaration, and its config as if it ran alone."""
    for member in method.members:
        settings = member.settings_in(method.settings_of(config))
        yield member.name, member.method, member.method.to_config(settings)


def is_inductive(method: Method, config: ConfigDict) -> bool:
    """Whether its weights apply to a graph of other entities."""
    return code_of(method).is_inductive(config) and all(
        is_inductive(member, member_config)
        for _, member, member_config in members_of(method, config)
    )


def takes_new_graphs(method: Method, config: ConfigDict) -> bool:
    """Whether it answers on a graph with other entities, once its weights are `carried_over`."""
    return is_inductive(method, config) or (
        method.carries_members
        and all(
            hasattr(code_of(member), "carry_over") or takes_new_graphs(member, member_config)
            for _, member, member_config in members_of(method, config)
        )
    )


def carried_over(
    method: Method,
    config: ConfigDict,
    weights: PyTree,
    trained: KnowledgeGraph,
    graph: KnowledgeGraph,
) -> PyTree:
    """The weights in the ids of another graph, which numbers its relations as the first does."""
    if carry_over := getattr(code_of(method), "carry_over", None):
        weights = carry_over(config, weights, trained, graph)
    return weights | {
        name: carried_over(member, member_config, weights[name], trained, graph)
        for name, member, member_config in members_of(method, config)
    }


def with_validated(method: Method, weights: PyTree, measured: PyTree) -> PyTree:
    """The weights of a fit with no validation facts, and what another fit learned from such."""
    kept = {name: measured[name] for name in method.validated if name in measured}
    return (
        weights
        | kept
        | {
            member.name: with_validated(member.method, weights[member.name], measured[member.name])
            for member in method.members
        }
    )


def leader_of(method: Method, config: ConfigDict, weights: PyTree) -> tuple[ConfigDict, PyTree]:
    """The config and weights of the member that owns the top-level keys, or else the method's."""
    for member, (name, _, member_config) in zip(
        method.members, members_of(method, config), strict=True
    ):
        if member.leads:
            return member_config, weights[name]
    return config, weights


def reads_text(method: Method) -> bool:
    return method.reads_text or any(reads_text(member.method) for member in method.members)


def build_scorer(
    method: Method, config: ConfigDict, graph: KnowledgeGraph, hardware: Hardware, weights: PyTree
) -> Scorer:
    members = {
        name: build_scorer(member, member_config, graph, hardware, weights[name])
        for name, member, member_config in members_of(method, config)
    }
    return code_of(method).build_scorer(config, graph, weights, hardware, **members)
