"""Measures any function that scores candidates, as kgjax measures its own models."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from kgjax.data import Data, Slot, Triples
from kgjax.data.loading import load_graph
from kgjax.errors import KgjaxError
from kgjax.evaluation import Evaluator, Protocol
from kgjax.evaluation.scorer import Completions

ScoreFunction = Callable[[Triples, Slot], Any]


def evaluate(
    score: ScoreFunction,
    data: Data,
    split: str = "test",
    *,
    filter: str = "train,valid,test",
    ties: str = "mean",
    unseen: str = "rank",
    max_queries: int = 0,
) -> dict[str, Any]:
    """The entries of results.json for one split, and under `ranks` each query's rank.

    Args:
      score: takes ids of shape (queries, 3) and a slot, 0 for the head or 2 for the tail. That
        column is 0 throughout. It returns every entity's score there, of shape (queries, entities),
        as an array of NumPy, JAX or another library. Higher is better.
      data: anything that `load_data` takes. The ids are those of the graph that it returns.
      split: `valid` or `test`.
      filter: the splits whose facts are no rivals, or `none`.
      ties: the `mean`, the `best` or the `worst` rank of equal scores.
      unseen: `skip` leaves out the entities that are in no training fact.
      max_queries: ranks a fixed sample of so many queries; 0 takes all.

    Examples:
      >>> facts = {"train": [[0, 0, 1], [1, 0, 2]], "test": [[0, 0, 2]]}
      >>> later_is_better = lambda triples, slot: np.tile([0.0, 1.0, 2.0], (len(triples), 1))
      >>> evaluate(later_is_better, facts)["ranks"]["test"]["rank"].tolist()
      [2.0, 1.0]
    """
    graph, protocol = load_graph(data), Protocol(filter, ties, unseen)
    if split == "test" and graph.inductive:
        raise KgjaxError("This data tests on a graph of new entities. Pass its `inductive`.")
    evaluator = Evaluator(graph, max_queries, protocol=protocol)
    return evaluator.report(_Function(score, graph.num_entities), split, None, with_ranks=True)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class _Function:
    function: ScoreFunction
    num_entities: int

    def complete(self, triples: Triples, slot: Slot) -> Completions:
        """Only how each score compares with the answer's, which float32 cannot blur."""
        asked = np.where(np.arange(len(Slot)) == slot, 0, triples)
        scores: Float[np.ndarray, "queries entities"] = np.asarray(self.function(asked, slot))
        if scores.shape != (shape := (len(triples), self.num_entities)):
            raise KgjaxError(f"The function gave scores of shape {scores.shape}, not {shape}.")
        if np.isnan(scores).any():
            raise KgjaxError("The function gave a score of NaN, which has no rank.")
        answers = np.take_along_axis(scores, triples[:, [slot]], axis=1)
        return jnp.asarray((scores > answers).astype(np.float32) - (scores < answers))
