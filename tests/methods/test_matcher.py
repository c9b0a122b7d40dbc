import dataclasses

import numpy as np
import pandas as pd
import pytest

import kgjax
from kgjax import KgjaxError
from kgjax.data import KnowledgeGraph, Side, Vocabulary
from kgjax.data.attributes import Attributes, read_attributes
from kgjax.ops.pairs.shared_features import untyped, value_mentions
from kgjax.reports.ntriples import same_as_lines

NO_NAMES = {"channels.names": False}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return kgjax.train(data="world-pair", workdir=tmp_path_factory.mktemp("pair"))


def test_it_is_the_default_for_a_pair_and_beats_names(world):
    assert world.config.method == "matcher"
    assert world.results["test"]["hits@1"] > world.results["baseline_test"]["hits@1"] + 0.05
    assert world.results["test_matching"]["precision"] > 0.9


def test_align_is_one_to_one_and_leaves_strangers_out(world):
    model = kgjax.load_model(world.workdir / "model")
    pairs = model.align(0)
    assert pairs["left"].is_unique and pairs["right"].is_unique
    assert pairs["probability"].is_monotonic_decreasing
    assert (pairs["probability"][pairs["known"].isin(["train", "valid"])] == 1).all()
    sure = model.align(0.9)
    assert 0.7 * len(model.pair.test) < (sure["known"] == "test").sum()
    assert (sure["known"] == "").mean() < 0.05


def test_explain_shows_what_two_entities_share(world):
    table = world.model.explain("Germany", "Allemagne", top=20)
    assert {"modality: names", "modality: neighbours", "modality: values"} < set(table["evidence"])
    assert ["-[spoken language]-> Danish", "-[langue parlée]-> danois"] in table[
        ["left", "right"]
    ].to_numpy().tolist()
    with pytest.raises(KgjaxError, match="Closest spellings: 'Allemagne'"):
        world.model.explain("Germany", "Alemagne")


def test_the_test_links_have_no_effect(twins, tmp_path):
    # Without test links, the validation links would be learned from and cross-validated.
    pair, overrides = twins(seed_fraction=0.4), NO_NAMES | {"eval.folds": 0}
    runs = [
        kgjax.train("matcher", own, workdir=tmp_path / str(len(own.test)), overrides=overrides)
        for own in (pair, dataclasses.replace(pair, test=[]))
    ]
    assert runs[0].results["test"]["hits@1"] > 0.95
    first, second = (run.model.align(0).drop(columns="known") for run in runs)
    pd.testing.assert_frame_equal(first, second)


def test_a_resumed_run_equals_the_unbroken_one(twins, tmp_path):
    def shares(folder, epochs):
        overrides = NO_NAMES | {"train.epochs": epochs, "channels.values": False}
        return kgjax.train(
            "matcher", twins(seed_fraction=0.1), workdir=tmp_path / folder, overrides=overrides
        ).model.weights["shares"]

    assert not np.array_equal(shares("a", 1), shares("b", 3))
    assert np.array_equal(shares("a", 3), shares("b", 3))


def test_values_agree_at_the_precision_that_both_have(twins):
    def side(side, *values):
        rows = pd.DataFrame(
            {"entity": side.graph.entities.labels, "attribute": "x", "value": values}
        )
        return dataclasses.replace(
            side, attributes=Attributes.of(read_attributes(rows), side.graph.entities)
        )

    pair = twins(4)
    left = side(pair.left, "1982-05-03", "1790", "52.5163", "Dark Red")
    right = side(pair.right, "May 1982", "1790-07-16", "52.52", "dark  red")
    first, second = untyped(*value_mentions(dataclasses.replace(pair, left=left, right=right)))
    np.testing.assert_allclose(
        (first @ second.T).toarray(), np.diag([2, 1, 3, 1]) * np.log(5), rtol=1e-6
    )


def test_pictures_alone_match_those_who_have_them(twins, tmp_path):
    off = {f"channels.{name}": False for name in ("neighbours", "values", "profiles", "names")}
    run = kgjax.train("matcher", twins(pictured=1.0), workdir=tmp_path, overrides=off)
    assert run.results["test"]["hits@1"] > 0.9
    with pytest.raises(KgjaxError, match="No channel"):
        kgjax.train("matcher", twins(), workdir=tmp_path, overrides=off)


def test_a_method_and_its_data_must_fit(twins, random_graph, tmp_path):
    with pytest.raises(KgjaxError, match="A pair needs matcher or ermf"):
        kgjax.train("complex", twins(), workdir=tmp_path)
    with pytest.raises(KgjaxError, match="aligns a pair"):
        kgjax.train("matcher", random_graph(), workdir=tmp_path)


def test_a_label_cannot_break_out_of_its_iri():
    pairs = pd.DataFrame({"left": ['<http://a.org/"x"> <y>'], "right": ["50% é"]})
    assert list(same_as_lines(pairs, right_base="http://b.org/")) == [
        "<http://a.org/%22x%22%3E%20%3Cy> <http://www.w3.org/2002/07/owl#sameAs> "
        "<http://b.org/50%25%20%C3%A9> .\n"
    ]


def test_long_codes_match_exactly_and_chance_spellings_are_not_trusted(twins, tmp_path):
    def side(side, labels):
        entities = Vocabulary(labels.astype(str))
        codes = 9780140440000 + 37 * np.arange(len(labels))
        rows = read_attributes(pd.DataFrame({"entity": entities.labels, "isbn": codes}))
        return Side(KnowledgeGraph(entities, Vocabulary([])), Attributes.of(rows, entities))

    pair, ids = twins(100), 1000 + np.arange(100)
    left, right = side(pair.left, ids), side(pair.right, np.random.default_rng(0).permutation(ids))
    pair = dataclasses.replace(pair, left=left, right=right, valid=[])
    assert kgjax.train(None, pair, workdir=tmp_path).results["test"]["hits@1"] == 1
