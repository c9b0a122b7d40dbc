"""The teacher's logits for the student's contests. It is frozen, so each is computed once."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Float, Float16

from kgjax.methods.akd_kgc.text_stages import Contest
from kgjax.methods.nbfnet.scorer import NBFNetScorer
from kgjax.ops.graphs.plans import Planner, Request
from kgjax.runtime import caches, devices

# Contests that the teacher takes together share its work on the background, but each then lacks
# the others' facts too. This much of the graph may be hidden at once.
_HIDDEN_SHARE, _MOST_QUERIES = 0.01, 512


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Lesson:
    seed: int
    number: int


class Lessons:
    """Keeps the logits in memory, and in the user's cache for other students of this teacher.

    Args:
      contest_of: the contest with a seed and a number.
    """

    def __init__(self, teacher: NBFNetScorer, contest_of: Callable[[int, int], Contest]):
        self._teacher, self._contest_of = teacher, contest_of
        self._facts = teacher.propagation.facts
        queries = min(_HIDDEN_SHARE * len(self._facts.whole.senders) / 2, _MOST_QUERIES)
        self._together = max(1, int(queries / len(contest_of(0, 0).triples)))
        self._block = functools.cache(self._teach)

    def logits(self, lesson: Lesson) -> Float[np.ndarray, "queries candidates"]:
        """On the graph without any fact that the contest asks about."""
        block, place = divmod(lesson.number, self._together)
        return np.split(self._block(lesson.seed, block), self._together)[place].astype(np.float32)

    def _teach(self, seed: int, block: int) -> Float16[np.ndarray, "queries candidates"]:
        graph, queries = request = self._request(seed, block)

        def compute() -> np.ndarray:
            logits = devices.to_host(self._teacher.run(self._planner.plan([request])))
            return logits[: len(queries.heads)].astype(np.float16)

        # Hosts run the teacher together, so none may skip it for what it has in its own cache.
        if jax.process_count() > 1:
            return compute()
        parts = self._fingerprint, graph.senders, graph.edges, graph.nodes.spans, *queries
        return caches.cached_features(caches.digest(parts), compute)  # type: ignore[arg-type]

    def _request(self, seed: int, block: int) -> Request:
        numbers = range(block * self._together, (block + 1) * self._together)
        contests = [self._contest_of(seed, number) for number in numbers]
        queries = jax.tree.map(lambda *ids: np.concatenate(ids), *(x.queries for x in contests))
        return self._facts.without(np.concatenate([x.facts for x in contests])), queries

    @functools.cached_property
    def _planner(self) -> Planner:
        samples = [self._request(0, block) for block in range(4)]
        return self._teacher.propagation.planner(samples, training=False)

    @functools.cached_property
    def _fingerprint(self) -> str:
        weights = map(devices.to_host, jax.tree.leaves(self._teacher.weights))
        return caches.digest([repr(self._teacher.propagation.model), *weights])
