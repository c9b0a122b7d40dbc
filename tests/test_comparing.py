"""Protocols, the public evaluator, and runs side by side."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kgjax
from kgjax import KgjaxError
from kgjax.evaluation.comparing import paired_difference
from kgjax.reports.markup import as_latex, as_markdown

SMALL = {"model.dim": 8, "train.epochs": 2}
FORMAT_1 = Path(__file__).parent / "storage/format_1"
PROTOCOLS = list(
    itertools.product(
        ["train,valid,test", "train", "none"], ["mean", "best", "worst"], ["rank", "skip"]
    )
)


@pytest.fixture(scope="module")
def facts():
    """Entities from 12 on are in no training fact."""
    rng = np.random.default_rng(0)
    sizes = {"train": (60, 12), "valid": (20, 15), "test": (30, 15)}
    return {x: rng.integers([top, 2, top], size=(n, 3)) for x, (n, top) in sizes.items()}


@pytest.mark.parametrize(("splits", "ties", "unseen"), PROTOCOLS)
def test_each_protocol_gives_the_ranks_of_a_plain_loop(facts, splits, ties, unseen):
    table = np.random.default_rng(1).integers(4, size=(15, 2, 15)).astype(float)
    count = 12 if unseen == "skip" else 15
    known = {tuple(x) for name in facts if name in splits for x in facts[name].tolist()}
    expected = []
    for slot, triple in itertools.product((0, 2), facts["test"].tolist()):
        if max(triple[::2]) < count:
            rivals = {(*triple[:slot], x, *triple[slot + 1 :]) for x in range(count)}
            scores = np.array([table[x] for x in rivals - known - {tuple(triple)}])
            best, worst = (
                1 + np.sum(x(scores, table[*triple])) for x in (np.greater, np.greater_equal)
            )
            expected.append({"best": best, "worst": worst, "mean": (best + worst) / 2}[ties])

    def score(triples, slot):
        assert not triples[:, slot].any()
        heads, relations, tails = triples.T
        return table[heads, relations] if slot else table[:, relations, tails].T

    found = kgjax.evaluate(score, facts, filter=splits, ties=ties, unseen=unseen)
    assert found["ranks"]["test"]["rank"].tolist() == expected
    assert [found["protocol"][x] for x in ("filter", "ties", "unseen")] == [splits, ties, unseen]


def test_scores_that_only_float64_tells_apart_do_not_tie(facts):
    def mr(scores):
        found = kgjax.evaluate(lambda triples, _: np.tile(scores, (len(triples), 1)), facts)
        return found["test"]["mr"]

    assert mr(1 + 1e-12 * np.arange(15)) == mr(np.append(-np.inf, np.arange(14)))
    with pytest.raises(KgjaxError, match="NaN"):
        mr(np.full(15, np.nan))
    with pytest.raises(KgjaxError, match="shape"):
        mr(np.ones(14))


@pytest.fixture(scope="module")
def runs(random_graph, tmp_path_factory):
    def train(**changes):
        folder = tmp_path_factory.mktemp("run")
        return kgjax.train("distmult", random_graph(), workdir=folder, overrides=SMALL | changes)

    rates = {"slow": 0.001, "fast": 0.3}
    found = {x: [train(seed=n, **{"train.learning_rate": rates[x]}) for n in (0, 1)] for x in rates}
    return found | {"optimistic": train(**{"eval.ties": "best"})}


def test_seeds_are_pooled_and_differences_are_from_the_first(runs):
    found = kgjax.compare([runs["slow"][0], *runs["fast"], runs["slow"][1].workdir])
    slow, fast = ([run.results["test"]["mrr"] for run in runs[x]] for x in ("slow", "fast"))
    table = found.table
    assert table["setting"].tolist() == [f"distmult train.learning_rate={x}" for x in (0.001, 0.3)]
    assert table["mrr"].tolist() == pytest.approx([np.mean(slow), np.mean(fast)])
    assert table["mrr_sd"][1] == pytest.approx(np.std(fast, ddof=1))
    assert table["difference"][1] == pytest.approx(np.mean(fast) - np.mean(slow))
    assert table["low"][1] < table["difference"][1] < table["high"][1]
    assert r"train.learning\_rate" in found.latex() and len(found.markdown().splitlines()) == 4


def test_runs_of_other_protocols_or_data_are_refused(runs, random_graph, tmp_path):
    other = kgjax.train(
        "distmult", random_graph(num_triples=150), workdir=tmp_path / "b", overrides=SMALL
    )
    with pytest.raises(KgjaxError, match="ties is mean in one and best in the other"):
        kgjax.compare([runs["slow"][0], runs["optimistic"]])
    with pytest.raises(KgjaxError, match="their data or its split is different"):
        kgjax.compare([runs["slow"][0], other])
    with pytest.raises(KgjaxError, match="same settings and seed"):
        kgjax.compare([runs["slow"][0], shutil.copytree(runs["slow"][0].workdir, tmp_path / "a")])
    with pytest.raises(KgjaxError, match="holds no trained model"):
        kgjax.compare([tmp_path])


def test_runs_of_release_1_are_ranked_again():
    folders = [FORMAT_1 / name for name in ("complex", "nbfnet")]
    stored = [kgjax.load_model(x).evaluate()["test"]["mrr"] for x in folders]
    assert kgjax.compare(folders).table["mrr"].tolist() == pytest.approx(stored, abs=1e-3)


def test_a_models_ranks_are_listed_under_any_protocol(runs):
    run = runs["optimistic"]
    ranks = run.model.evaluate(with_ranks=True)["ranks"]["test"]
    assert list(ranks) == ["head", "relation", "tail", "side", "rank"]
    assert (1 / ranks["rank"]).mean() == pytest.approx(run.results["test"]["mrr"])
    unfiltered = run.model.evaluate(filter="none")
    assert unfiltered["test"]["mrr"] == run.results["test_raw"]["mrr"]
    assert unfiltered["protocol"]["ties"] == "best"


def test_seeds_that_disagree_widen_the_interval():
    steady = np.full((3, 1, 500), 2.0)
    assert paired_difference(steady / 2, steady, "mrr") == (0.5, 0.5, 0.5)
    # The runs' MRRs are 1, 1 and 1/4, and t is 4.303 with two degrees of freedom.
    found = paired_difference(steady * [[[0.5]], [[0.5]], [[2]]], steady, "mrr")
    assert found == pytest.approx((0.25, 0.25 - 4.303 / 4, 0.25 + 4.303 / 4), abs=1e-3)


def test_text_stays_text_in_markup():
    table = pd.DataFrame({"setting": ["a|<b> \\input{x} 5%\n& $y_1$"]})
    assert as_markdown(table).splitlines()[2] == r"| a\|\<b\> \\input{x} 5% \& \$y\_1\$ |"
    assert r"\textbackslash{}input\{x\} 5\% \& \$y\_1\$ \\" in as_latex(table)
