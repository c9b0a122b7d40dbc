"""NBFNet at work on one graph."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float, PyTree

from kgjax.data import Slot, Triples
from kgjax.data.graph import invert
from kgjax.evaluation.scorer import complete_relations
from kgjax.methods.nbfnet.propagation import Propagation, as_queries, over_parts
from kgjax.models.nbfnet import Logits, NBFNet, Reading
from kgjax.ops.graphs.aggregation import Probes
from kgjax.ops.graphs.cones import Cones
from kgjax.ops.graphs.paths import Path, best_paths
from kgjax.ops.graphs.plans import Plan

_LEAST_PADDED = 4096


class PropagatingScorer:
    """A scorer that runs NBFNet over the graph's training facts, and makes logits of that."""

    path_meaning = "A path's weight is how sensitive the score is to it."

    def __init__(self, propagation: Propagation, weights: PyTree):
        self.propagation, self.weights, self._model = propagation, weights, propagation.model

    def score(self, triples: Triples, slot: Slot = Slot.TAIL) -> Float[np.ndarray, " triples"]:
        if not len(triples):
            return np.empty(0, np.float32)
        return self._logits(self._orient(triples, slot), "scoring")[:, 0]

    def complete(self, triples: Triples, slot: Slot) -> Float[Array, "triples candidates"]:
        if slot != Slot.RELATION:
            return jnp.asarray(self._logits(self._orient(triples, slot), "ranking"))
        return complete_relations(self, triples, self._model.num_relations)

    def vectors(self) -> dict[str, Array]:
        return {"relations": self.weights["queries"]}

    def _paths(self, triple: Triples, top: int, score: Partial) -> list[Path]:
        propagation = self.propagation
        walk = propagation.walker().walk(propagation.facts.whole, as_queries(triple, "scoring"))
        # Small cones all take one shape, and so one compilation.
        cones = walk.padded(np.maximum(walk.sizes, _LEAST_PADDED))
        gradients = _edge_gradients(self._model, self.weights, cones, score)
        return best_paths(walk, jax.device_get(gradients), top)

    def _orient(self, triples: Triples, slot: Slot) -> Triples:
        return invert(triples, self._model.num_relations) if slot == Slot.HEAD else triples

    def _logits(self, triples: Triples, task: str) -> Float[np.ndarray, "triples candidates"]:
        raise NotImplementedError


class NBFNetScorer(PropagatingScorer):
    def paths(self, triple: Triples, top: int) -> list[Path]:
        """The paths whose edges' weights move the score of one triple most."""
        return self._paths(triple, top, Partial(_first_logit))

    def run(self, plan: Plan) -> Logits:
        """The logits of a plan with one batch, and some rows of padding."""
        return self.program(plan)()

    def program(self, plan: Plan) -> functools.partial:
        return functools.partial(_run, self._model, self.weights, plan)

    def _logits(self, triples: Triples, task: str) -> Float[np.ndarray, "triples candidates"]:
        return self.propagation.answer(triples, task, lambda plan, _: self.run(plan))


@functools.partial(jax.jit, static_argnums=0)
def _run(model: NBFNet, weights: PyTree, plan: Plan) -> Logits:
    with jax.default_matmul_precision("highest"):
        return over_parts(model, weights, plan, lambda reading, *_: reading.logits)


def _first_logit(reading: Reading) -> Array:
    return reading.logits[0, 0]


@functools.partial(jax.jit, static_argnums=0)
def _edge_gradients(model: NBFNet, weights: PyTree, cones: Cones, score: Partial) -> list[Probes]:
    def probed(probes: list[Probes]) -> Array:
        return score(model.apply({"params": weights}, cones, probes, method="read_cones"))

    return jax.grad(probed)([jnp.zeros(len(block.senders)) for block in cones.blocks])
