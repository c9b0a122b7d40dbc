"""How far to trust the text beside the teacher.

The encoders learn the training facts by heart, so on those the text looks better than it is. Its
weight is therefore chosen on facts that they have not seen: on validation facts, and for wholly
new entities on a region of the graph that the encoders are never shown.
"""

import collections

import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from kgjax.data import KnowledgeGraph, Slot, Triples
from kgjax.data.graph import with_inverses
from kgjax.data.keys import Ids
from kgjax.evaluation import Evaluator
from kgjax.evaluation.ranking import rank_metrics, rank_together
from kgjax.evaluation.scorer import Completions
from kgjax.methods.akd_kgc.scorer import StudentScorer, trusted
from kgjax.ops.answers import AnswerIndex
from kgjax.ops.graphs.cones import Queries
from kgjax.ops.graphs.fact_graph import FactGraph
from kgjax.ops.graphs.plans import Request

_TRUSTS = (1.0, 0.0, *(2 ** (half / 2) for half in (-6, -4, -3, -2, -1, 1, 2, 3)))
_MOST_FACTS, _MOST_QUERIES, _LEAST_QUERIES = 2000, 512, 32
# The region's facts are hidden from the teacher in so many parts, so that most of it stays.
_PARTS = 16


def is_fitted(student: ConfigDict) -> bool:
    """Only a student that adds its text to the teacher's logit has a trust."""
    return student.trust and student.shortcuts and student.description and student.path


def validate_trusts(
    evaluator: Evaluator, scorer: StudentScorer, max_queries: int
) -> dict[float, dict[str, float]]:
    """The validation metrics under each of a few trusts, from one pass of the teacher."""

    def complete(triples: Triples, slot: Slot) -> dict[str, Completions]:
        student, members = scorer.complete_with_members(triples, slot)
        return _under_each_trust(student, members["teacher"])

    ranks = evaluator.rank_each(
        complete, evaluator.sample("valid", max_queries), "valid", len(_TRUSTS)
    )
    return {trust: rank_metrics(ranks[str(trust)].filtered) for trust in _TRUSTS}


def region(graph: KnowledgeGraph, share: float) -> Ids:
    """Entities near one another that are in at most that share of the facts; none if too few."""
    block = FactGraph(graph.train, graph.num_entities, graph.num_relations).whole
    spans, room = block.nodes.spans, min(share * len(graph.train), _MOST_FACTS)
    # One hub would take all the room.
    most_edges, found = room / 8, np.zeros(graph.num_entities, bool)
    for start in np.random.default_rng(0).permutation(graph.train[:, 0])[: int(room)].tolist():
        waiting = collections.deque([start])
        while waiting:
            neighbours = block.senders[slice(*spans[entity := waiting.popleft()])]
            if found[entity] or len(neighbours) > most_edges:
                continue
            if len(strangers := neighbours[~found[neighbours]]) <= room:
                found[entity], room = True, room - len(strangers)
                waiting.extend(strangers.tolist())
    is_enough = 2 * found[graph.train[:, ::2]].all(axis=1).sum() >= _LEAST_QUERIES
    return np.flatnonzero(found & is_enough).astype(np.int32)


def trust_among(strangers: Ids, graph: KnowledgeGraph, scorer: StudentScorer) -> float | None:
    """The trust that ranks the facts among these entities best, if there are enough of them."""
    inside = graph.train[np.isin(graph.train[:, ::2], strangers).all(axis=1)]
    inside = with_inverses(inside, graph.num_relations)
    size = min(len(inside), _MOST_QUERIES) // _PARTS
    if size * _PARTS < _LEAST_QUERIES:
        return None
    parts = np.split(np.random.default_rng(0).permutation(inside)[: size * _PARTS], _PARTS)

    def request(triples: Triples) -> Request:
        candidates = np.broadcast_to(strangers, (len(triples), len(strangers)))
        queries = Queries(triples[:, Slot.HEAD], triples[:, Slot.RELATION], candidates)
        return scorer.propagation.facts.without(triples), queries

    planner = scorer.propagation.planner(list(map(request, parts[:4])), training=False)

    def renumbered(triples: Triples) -> Triples:
        """Tails count among the strangers alone."""
        return np.column_stack([triples[:, :2], strangers.searchsorted(triples[:, 2])]).astype(
            np.int32
        )

    def complete(triples: Triples, slot: Slot) -> dict[str, Completions]:
        asked = np.column_stack([triples[:, :2], strangers[triples[:, 2]]])
        logits = scorer.on_plan(planner.plan([request(asked)]), asked, strangers)
        return _under_each_trust(*jnp.asarray(logits))

    known = AnswerIndex(renumbered(inside), Slot.TAIL)
    ranks = [rank_together(complete, renumbered(x), known, len(strangers), size) for x in parts]
    return max(_TRUSTS, key=lambda x: sum((1 / each[str(x)].filtered).sum() for each in ranks))


def _under_each_trust(student: Completions, teacher: Completions) -> dict[str, Completions]:
    return {str(trust): trusted(student, teacher, trust) for trust in _TRUSTS}
