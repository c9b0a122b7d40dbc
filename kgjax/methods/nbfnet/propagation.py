"""Runs NBFNet on one graph, in planned parts that the devices share."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jraph
import numpy as np
from jaxtyping import Array, PyTree
from ml_collections import ConfigDict

from kgjax.configs import chosen
from kgjax.data import KnowledgeGraph, Triples
from kgjax.data.graph import invert
from kgjax.models.nbfnet import NBFNet, Reading
from kgjax.ops.graphs.cones import Cones, ConeWalker, Queries
from kgjax.ops.graphs.fact_graph import FactGraph
from kgjax.ops.graphs.plans import Plan, Planner, Request
from kgjax.ops.tiles import next_power_of_two, tiles
from kgjax.runtime import devices
from kgjax.runtime.hardware import Hardware

_MOST_QUERIES = {"ranking": 64, "scoring": 256}
# On a CPU, parts larger than this are slower: each call pays for touching fresh memory.
_CPU_TRAINING_BYTES, _CPU_FORWARD_BYTES = 2**30, 2**29
# But each part of a ranking by cones computes the whole background again, which costs more.
_CPU_RANKING_ALLOWANCE = 4.0
# The vectors that a row holds: through the backward pass, or only while its layer is at work.
_TRAINING_VECTORS, _FORWARD_VECTORS = 12, 4


class Propagation:
    """A model, the graph that its messages run over, and the plans that suit the two."""

    def __init__(self, config: ConfigDict, graph: KnowledgeGraph, hardware: Hardware):
        self._form, self._gigabytes = config.model.propagation, config.model.memory_gb
        fields = {name: config.model[name] for name in ("dim", "num_layers", "dependent", "fused")}
        fields |= {name: chosen(config, f"model.{name}") for name in ("message", "aggregator")}
        self.model = NBFNet(graph.num_relations, on_cpu=not hardware.is_accelerator, **fields)
        self.facts = FactGraph(graph.train, graph.num_entities, graph.num_relations)
        self._train, self._hardware = graph.train, hardware
        self.inference_planner = functools.cache(self._inference_planner)

    def walker(self) -> ConeWalker:
        model = self.model
        return ConeWalker(model.num_layers, 2 * model.num_relations * model.dependent)

    def planner(self, samples: list[Request], *, training: bool) -> Planner:
        device_bytes, form = self._hardware.device_bytes, self._form
        is_ranking = samples[0][1].candidates is None
        # An accelerator scores every node sooner than the host lists the cones of them all.
        if form == "auto" and self._hardware.is_accelerator and is_ranking:
            form = "dense"
        cpu_bytes = _CPU_TRAINING_BYTES if training else _CPU_FORWARD_BYTES
        budget = self._gigabytes * 2**30 or (device_bytes / 2 if device_bytes else cpu_bytes)
        vectors = _TRAINING_VECTORS if training else _FORWARD_VECTORS
        # The reference holds every message, and the fused forms only ids and chunks' totals.
        edge_vectors = 0.3 if self.model.is_fused else vectors
        most_rows = int(budget / (4 * self.model.dim * vectors))
        allowance = (
            _CPU_RANKING_ALLOWANCE if is_ranking and not (self._gigabytes or device_bytes) else 1
        )
        return Planner(self.walker(), samples, form, most_rows, edge_vectors / vectors, allowance)

    def _inference_planner(self, size: int, task: str) -> Planner:
        drawn = self._train[np.random.default_rng(0).integers(len(self._train), size=(4, size))]
        drawn[:, ::2] = invert(drawn[:, ::2], self.model.num_relations)
        samples = [(self.facts.whole, as_queries(triples, task)) for triples in drawn]
        return self.planner(samples, training=False)

    def largest_ranking(self) -> tuple[Plan, Triples]:
        """A plan like the largest that `answer` makes, and its queries."""
        planner = self.inference_planner(_MOST_QUERIES["ranking"], "ranking")
        triples = np.resize(self._train, (planner.part_size, 3))
        return planner.plan([(self.facts.whole, as_queries(triples, "ranking"))]), triples

    def answer(
        self, triples: Triples, task: str, run: Callable[[Plan, Triples], Array]
    ) -> np.ndarray:
        """A row for each tail query, from `run` on a plan of one part a device, and its queries.

        The task is `ranking`, with every entity as a candidate, or `scoring` of the tails.
        """
        rounded = len(triples) if task == "ranking" else next_power_of_two(len(triples))
        size = math.ceil(rounded / math.ceil(rounded / (_MOST_QUERIES[task] * jax.device_count())))
        planner = self.inference_planner(size, task)
        asked = triples * np.array([1, 1, task != "ranking"], np.int32)
        distinct, places = np.unique(asked, axis=0, return_inverse=True)
        running = (
            run(planner.plan([(self.facts.whole, as_queries(distinct[span], task))]), padded)
            for span, padded in tiles(distinct, planner.part_size * jax.device_count())
        )
        # Looking one part ahead lets the host plan it while the device works on the one before.
        ahead: Any = itertools.pairwise(itertools.chain(running, [None]))
        parts = [devices.to_host(part) for part, _ in ahead]
        return np.concatenate(parts)[places.ravel()]


def read_part(
    model: NBFNet, weights: PyTree, graph: jraph.GraphsTuple | None, part: Queries | Cones
) -> Reading:
    if isinstance(part, Cones):
        return model.apply({"params": weights}, part, method="read_cones")  # type: ignore
    return model.apply({"params": weights}, graph, part, method="read")  # type: ignore


def over_parts(
    model: NBFNet,
    weights: PyTree,
    plan: Plan,
    use: Callable[[Reading, PyTree, PyTree], PyTree],
    whole: PyTree = None,
    by_query: PyTree = None,
) -> PyTree:
    """`use(reading, whole, the part's rows of by_query)` for each part of a plan with one batch.

    The devices share the parts. The results have a row for each query, and for the padding.
    """
    graph, parts = jax.tree.map(lambda batches: batches[0], plan)
    by_part = jax.tree.map(
        lambda rows: rows.reshape(*parts.relations.shape, *rows.shape[1:]), by_query
    )

    def on_one_device(common: tuple, share: tuple) -> PyTree:
        weights, graph, whole = common
        return jax.lax.map(
            lambda one: use(read_part(model, weights, graph, one[0]), whole, one[1]), share
        )

    found = devices.map_shards(on_one_device, (weights, graph, whole), (parts, by_part))
    return jax.tree.map(lambda rows: rows.reshape(-1, *rows.shape[2:]), found)


def as_queries(triples: Triples, task: str) -> Queries:
    heads, relations, tails = triples.T
    return Queries(heads, relations, None if task == "ranking" else tails[:, None])
