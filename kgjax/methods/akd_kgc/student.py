"""What AKD-KGC's student sees of a query and its candidates, and the logits that it gives."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree
from ml_collections import ConfigDict

from kgjax.errors import KgjaxError
from kgjax.models.akd import Merger, PathFeatures, TextFeatures
from kgjax.models.nbfnet import Logits, Reading
from kgjax.ops import AnyArray
from kgjax.ops.vectors import unit

_ENTITIES_FOR_ONE_QUERY_AT_A_TIME = 2048


class Ends(NamedTuple):
    """The heads of some queries with their e_q, or some candidates with their e_v."""

    ids: Int[AnyArray, " entities"]
    degrees: Float[AnyArray, " entities"]
    # None until the encoders have run.
    vectors: Float[AnyArray, "entities width"] | None

    def take(self, rows: AnyArray) -> "Ends":
        return Ends(*(jnp.asarray(column)[rows] for column in self))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Student:
    """The merger, with the ablations' choice of what it sees.

    Attributes:
      width: what e_q and e_v are projected to for the merger's MLP; 0 leaves them whole.
      sees_states: whether the path features are the teacher's states, or only its logits.
    """

    merger: Merger
    uses_text: bool
    uses_paths: bool
    width: int
    sees_states: bool

    @classmethod
    def of(cls, settings: ConfigDict) -> "Student":
        if not (settings.description or settings.path):
            raise KgjaxError("The student needs student.description or student.path.")
        merger = Merger(settings.hidden, settings.shortcuts, settings.cosine_weight)
        width = settings.width * settings.description
        return cls(merger, settings.description, settings.path, width, settings.states)

    def init(self, key: jax.Array, text_width: int, dim: int) -> PyTree:
        width, one = self.width or text_width, jnp.zeros(1)
        text = TextFeatures(jnp.zeros(width), jnp.zeros((1, width)), one, one > 0)
        paths = PathFeatures(jnp.zeros(dim), jnp.zeros((1, dim)), one)
        weights = self.merger.init(key, *self._seen(text, paths), one[0], one)["params"]
        if self.width:
            weights["projection"] = jax.random.normal(key, (text_width, width))
        return weights

    def logits(self, weights: PyTree, reading: Reading, heads: Ends, candidates: Ends) -> Logits:
        """Every query against the same candidates."""
        queries, values = jnp.asarray(heads.vectors), jnp.asarray(candidates.vectors)
        cosines = (units := unit(queries)) @ (unit_values := unit(values)).T
        if self.width:
            queries, values = units @ weights["projection"], unit_values @ weights["projection"]

        def one(parts: tuple) -> Array:
            query, cosines, relation, rows, logits, head, degree = parts
            text = TextFeatures(query, values, cosines, jnp.asarray(candidates.ids == head))
            paths = PathFeatures(relation, reading.states[rows], logits)
            seen = self._seen(text, paths)
            return self.merger.apply({"params": weights}, *seen, degree, candidates.degrees)  # type: ignore

        each = queries, cosines, reading.queries, reading.rows, reading.logits, *heads[:2]
        is_large = len(values) >= _ENTITIES_FOR_ONE_QUERY_AT_A_TIME
        return jax.lax.map(one, each) if is_large else jax.vmap(one)(each)

    def _seen(self, text: TextFeatures, paths: PathFeatures) -> tuple:
        if self.sees_states:
            text = text._replace(is_head=None)
        else:
            paths = paths._replace(candidates=paths.logits[:, None])
        return text if self.uses_text else None, paths if self.uses_paths else None


def reading_of(logits: Logits, queries: Float[Array, "queries dim"]) -> Reading:
    """The teacher's reading for a student that sees no states."""
    return Reading(logits, queries, jnp.zeros((1, 1)), jnp.zeros(logits.shape, jnp.int32))


def node_degrees(block: PyTree) -> Float[np.ndarray, " nodes"]:
    return np.diff(block.nodes.spans)[:, 0].astype(np.float32)
