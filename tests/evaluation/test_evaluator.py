import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

from kgjax.data import Slot
from kgjax.evaluation import Evaluator, Popularity, rank_answers
from kgjax.ops.answers import AnswerIndex


class PrefersLowIds:
    def __init__(self, graph):
        self.scores = -np.arange(graph.num_entities, dtype=np.float32)

    def score(self, triples, slot=Slot.TAIL):
        return self.scores[triples[:, 0]] + self.scores[triples[:, 2]]

    def complete(self, triples, slot):
        return jnp.tile(self.scores, (len(triples), 1))


def report(graph, **options):
    evaluator, scorer = Evaluator(graph, **options), PrefersLowIds(graph)
    return evaluator.report(scorer, "test", evaluator.fit_thresholds(scorer))


def test_validation_facts_are_filtered(make_graph):
    results = report(make_graph(train="x s x", valid="x r b", test="x r c"))
    tails = results["test_breakdown"]["side"]["tail"]
    assert (tails["mr"], tails["raw"]["mr"]) == (1, 2)
    assert results["test"]["mrr"] == pytest.approx((1 / 3 + 1) / 2)


def test_an_entity_only_in_test_is_ranked_and_counted(make_graph):
    results = report(make_graph(train="a r b", test="a r z"))
    assert results["test"]["queries"] == 2
    assert results["protocol"]["test"]["with_unseen_entity"] == 1


def test_breakdowns_name_their_groups(make_graph):
    groups = report(make_graph(train="a r b; a r c; a s b", test="a r d; c s d"))["test_breakdown"]
    mean_ranks = {
        by: {name: row["mr"] for name, row in rows.items()} for by, rows in groups.items()
    }
    assert mean_ranks == {
        "side": {"head": 2, "tail": 3},
        "relation": {"r": 1.5, "s": 3.5},
        "relation_type": {"one-to-many": 1.5, "one-to-one": 3.5},
        "side_and_relation_type": {"head one-to-many": 1, "tail one-to-many": 2}
        | {"head one-to-one": 3, "tail one-to-one": 4},
        "answer_degree": {"0": 3, "1": 3, "2-4": 1},
    }


def test_popularity_counts_training_facts_by_relation_and_slot(make_graph):
    graph = make_graph(train="a r c; b r c; a r b; c s a", test="c r c")
    assert Popularity(graph).complete(graph.test, Slot.TAIL).tolist() == [[0, 1, 2]]
    assert Popularity(graph).complete(graph.test, Slot.HEAD).tolist() == [[2, 1, 0]]


def test_a_model_worse_than_guessing_gets_a_warning(make_graph, caplog):
    results = report(make_graph(train="a r z; b r z; y r x; y r w", test="y r z"))
    assert results["baseline_test"]["mrr"] > results["test"]["mrr"]
    assert "does not beat guessing" in caplog.text


def test_given_negatives_are_classified_by_validation_thresholds(make_graph):
    graph = make_graph(
        train="a r a",
        valid="a r b",
        valid_negatives="a r e",
        test="a r c; a r f",
        test_negatives="d r d; e r e",
    )
    results = report(graph)
    assert (results["test"]["accuracy"], results["test"]["recall"]) == (0.75, 0.5)
    assert results["protocol"]["test"]["negatives"] == "given"


def test_thresholds_and_calibration_know_nothing_of_test(random_graph):
    graph = random_graph(num_entities=10, num_triples=300)
    without_test = dataclasses.replace(graph, test=graph.test[:0])
    for fit in (Evaluator.fit_thresholds, Evaluator.fit_calibration):
        fitted = [fit(Evaluator(each), PrefersLowIds(graph)) for each in (graph, without_test)]
        np.testing.assert_array_equal(*fitted)


def test_a_cap_on_queries_is_reported(random_graph):
    results = report(random_graph(), max_queries=10)
    assert results["test"]["queries"] == 10
    assert results["protocol"]["test"]["ranked_triples"] == 5
    assert results["protocol"]["test"]["triples"] == 20


@pytest.mark.parametrize("slot", [Slot.HEAD, Slot.TAIL])
@pytest.mark.parametrize("seed", range(3))
def test_the_baselines_shortcut_gives_the_ranks_of_its_scores(random_graph, slot, seed):
    graph = random_graph(num_triples=[40, 300, 1500][seed], seed=seed)
    popularity = Popularity(graph)
    for facts in (graph.known, graph.train, graph.train[:0]):
        known = AnswerIndex(facts, slot)
        plain = rank_answers(popularity.complete, graph.test, known, graph.num_entities)
        np.testing.assert_array_equal(popularity.rank(graph.test, known), plain)


def test_max_queries_also_caps_the_triples_that_are_classified(random_graph):
    graph, scored = random_graph(num_triples=1000), []

    class Counting(Popularity):
        def score(self, triples, slot=Slot.TAIL):
            scored.append(len(triples))
            return super().score(triples, slot)

    evaluator, scorer = Evaluator(graph, max_queries=10), Counting(graph)
    evaluator.report(scorer, "test", evaluator.fit_thresholds(scorer))
    assert scored == [10, 10]


def test_validation_is_filtered_by_test_facts_only_on_request(make_graph):
    graph = make_graph(train="a s a", valid="x r c", test="x r b")
    for asked, tail_rank in ((False, 3), (True, 2)):
        evaluator = Evaluator(graph, filter_valid_by_test=asked)
        assert evaluator.validate(PrefersLowIds(graph), "mrr", 0)["mr"] == (4 + tail_rank) / 2
