"""Two files in, matches out: with no links, with some, and after a review."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import kgjax
from kgjax import KgjaxError
from kgjax.data.formats.links import is_filled_review, read_links
from kgjax.methods import matcher
from kgjax.reports.output import write_table


def catalogues(size=300, shared=200, seed=0):
    """Products in families of near twins. Left id `i` is right id `i + 1000`, if below `shared`."""
    rng, count = np.random.default_rng(seed), 2 * size - shared

    def words(number, length):
        return np.array(["".join(x) for x in rng.choice([*"abcdeghiklmnoprstu"], (number, length))])

    family = rng.integers(count // 3, size=count)
    brand, kind, series = (words(n, 6)[np.arange(count) % n][family] for n in (12, 20, count // 3))
    model = [
        f"{x}-{n}" for x, n in zip(words(count, 2), rng.integers(100, 999, count), strict=True)
    ]
    rows = pd.DataFrame({"brand": brand, "kind": kind, "series": series, "model": model})
    price = rng.integers(10, 900, count)
    left = pd.DataFrame(
        {
            "id": np.arange(count),
            "name": rows["brand"] + " " + rows["series"] + " " + rows["kind"] + " " + rows["model"],
            "price": price,
        }
    )
    # Another order and case, a dropped letter, and the model without its dash in another column.
    right = pd.DataFrame(
        {
            "Preis": np.where(rng.random(count) < 0.3, np.nan, price + rng.integers(3, size=count)),
            "Artikel": (rows["kind"] + ", " + rows["series"].str[1:]).str.upper(),
            "Text": "von " + rows["brand"] + ", Typ " + rows["model"].str.replace("-", ""),
            "id": np.arange(count) + 1000,
        }
    )
    return left[:size], pd.concat([right[:shared], right[size:]]).sample(frac=1, random_state=0)


def are_right(found):
    return found["right"].astype(int) - found["left"].astype(int) == 1000


def f1(found, shared=200):
    return 2 * are_right(found).sum() / (len(found) + shared)


@pytest.fixture(scope="module")
def unaided():
    return kgjax.fit_aligner(*catalogues())


def test_two_tables_match_with_no_links_and_no_common_column(unaided):
    found = unaided.align()
    assert f1(found) > 0.95
    assert found["left"].is_unique and found["right"].is_unique
    assert found["probability"].max() < 1
    assert unaided.counts()["seeds"]["text"] > 0


def test_the_schema_pairs_columns_by_their_values(unaided):
    pairs = unaided.schema()[["left", "right"]].to_numpy().tolist()
    assert sorted(pairs) == [["name", "Artikel"], ["name", "Text"], ["price", "Preis"]]


@pytest.mark.parametrize("shared", [0, 40])
def test_probabilities_hold_when_most_records_have_no_partner(shared):
    found = kgjax.align(*catalogues(400, shared), min_probability=0)
    sure = found[found["probability"] >= 0.9]
    assert are_right(sure).sum() >= 0.9 * len(sure)
    assert are_right(found[found["probability"] >= 0.5]).sum() >= 0.7 * shared


def test_a_few_easy_links_do_no_harm_and_are_all_returned(unaided):
    for count in (3, 40):
        given = unaided.align()[["left", "right"]].head(count)
        found = kgjax.align(*catalogues(), given)
        assert f1(found) > f1(unaided.align()) - 0.02
        assert len(given.merge(found[found["probability"] == 1])) == count


def test_many_to_one_links_are_returned_and_rejections_honoured(unaided):
    refused = unaided.align().query("right not in ('1000', '1001')").iloc[0]
    links = pd.DataFrame(
        [(0, 1000, "yes"), (250, 1000, "yes"), (refused["left"], refused["right"], "no")],
        columns=["left", "right", "match"],
    )
    model = kgjax.fit_aligner(*catalogues(), links)
    pairs = model.align(0)[["left", "right"]].to_numpy().tolist()
    assert sorted(pairs[:2]) == [["0", "1000"], ["250", "1000"]]
    for listed in (pairs, model.review(1000)[["left", "right"]].to_numpy().tolist()):
        assert [refused["left"], refused["right"]] not in listed


def test_reviews_add_up_in_the_work_folder(tmp_path):
    folder, decided = tmp_path / "run", []
    model = kgjax.fit_aligner(*catalogues(), workdir=folder)
    with pytest.raises(KgjaxError, match="no links to measure by"):
        model.evaluate()
    for _ in range(2):
        review = model.review(12)
        assert (review["match"] == "").all() and review["evidence"].str.contains("Text").all()
        assert (review["runner_up"] != review["right"]).all()
        review["match"] = np.where(are_right(review), "Yes", "no")
        review.loc[0, "match"] = ""
        write_table(review, str(tmp_path / "review.csv"))
        decided.append(review[1:])
        model = kgjax.fit_aligner(links=tmp_path / "review.csv", workdir=folder)
    rows, pair = pd.concat(decided), kgjax.load_model(folder).pair
    assert (len(pair.seeds), len(pair.rejected)) == (
        are_right(rows).sum(),
        (~are_right(rows)).sum(),
    )
    assert len(pair.seeds) + len(pair.rejected) == 22
    page = (folder / "report.html").read_text()
    assert all(title in page for title in ("Sure pairs", "Unmatched entities", "What corresponds"))
    with pytest.raises(KgjaxError, match="holds another run"):
        kgjax.align(*catalogues(seed=1), workdir=folder)


def test_a_filled_review_is_not_written_over(unaided, tmp_path):
    review, path = unaided.review(3), str(tmp_path / "review.csv")
    write_table(review, path)
    assert not is_filled_review(path)
    write_table(review.assign(match=["", "no", ""]), path)
    command = [sys.executable, "-m", "kgjax.launch.main", "align", "--review=3", f"--output={path}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "has been filled in" in done.stderr and is_filled_review(path)


def test_a_review_by_row_numbers_is_refused_once_the_rows_have_moved():
    left, right = (side.drop(columns="id") for side in catalogues(30, 20))
    review = kgjax.fit_aligner(left, right).review(3).assign(match="yes")
    assert len(kgjax.fit_aligner(left, right, review).pair.seeds) == 3
    with pytest.raises(KgjaxError, match="no longer the left record"):
        kgjax.fit_aligner(left[::-1].reset_index(drop=True), right, review)


@pytest.mark.parametrize(
    ("column", "cells", "outcome"),
    [
        ("approved", ["yes", "no", "maybe"], (1, 1)),
        ("status", ["Match", "no match", "match"], (2, 1)),
        ("match", ["x", "", "x"], (2, 0)),
        ("match", ["y", "x", "y"], "neither yes nor no"),
        ("approved", ["no", "no", "no"], "call it `match`"),
        ("valid", ["1", "0", "1"], "call it `match`"),
    ],
)
def test_no_rejection_is_taken_for_a_link(unaided, column, cells, outcome):
    links = pd.DataFrame({"left": [0, 1, 2], "right": [1000, 1001, 1002], column: cells})
    if isinstance(outcome, str):
        with pytest.raises(KgjaxError, match=outcome):
            read_links(links, *unaided.pair.sides)
    else:
        assert tuple(map(len, read_links(links, *unaided.pair.sides))) == outcome


def test_one_column_may_have_spaces_in_its_header(tmp_path):
    (path := tmp_path / "firms.csv").write_text("Company Name\nAcme Tools\nBolt and Sons\n")
    assert sorted(kgjax.align(path, path)["left_name"]) == ["Acme Tools", "Bolt and Sons"]


def test_ermf_with_a_few_links_learns_from_found_seeds_too(tiny_bert, tmp_path):
    overrides = {"text.encoder": tiny_bert, "model.dim": 8, "train.epochs": 1}
    links = pd.DataFrame({"left": range(5), "right": range(1000, 1005)})
    found = kgjax.align(*catalogues(), links, workdir=tmp_path, config="ermf", overrides=overrides)
    assert f1(found) > 0.9 and (found["probability"] == 1).sum() == 5


def test_cross_validation_does_not_flatter_links_that_the_data_contradicts(tmp_path):
    lefts = np.arange(30)
    links = pd.DataFrame({"left": lefts, "right": np.where(lefts < 20, lefts, 49 - lefts) + 1000})
    model = kgjax.fit_aligner(*catalogues(), links, workdir=tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert "test" not in results and results["matches"]["given"] == 30
    assert results["cross_validation"] == model.evaluate()["cross_validation"]
    assert results["cross_validation"]["recall"] == pytest.approx(20 / 30, abs=0.04)


def graphs(kept, size=200, facts=900):
    """Two samples of one random graph, with row numbers for ids. Left `i` is right `order[i]`."""
    rng = np.random.default_rng(0)
    rows, order = rng.integers([size, 4, size], size=(facts, 3)), rng.permutation(size)
    sides = []
    for ids in (np.arange(size), order):
        own = rows[rng.random(facts) < kept]
        sides.append(
            pd.DataFrame({"head": ids[own[:, 0]], "relation": own[:, 1], "tail": ids[own[:, 2]]})
        )
    return *sides, pd.DataFrame({"left": np.arange(size), "right": order})


@pytest.mark.parametrize(("kept", "least_sure"), [(0.9, 120), (0.3, 0)])
def test_graphs_of_row_numbers_match_by_structure_or_not_at_all(kept, least_sure):
    left, right, links = graphs(kept)
    sure = kgjax.align(left, right, links[:40], min_probability=0.9).query("known == ''")
    assert len(sure) >= least_sure
    assert len(sure.merge(links.astype(str))) >= 0.9 * len(sure)
    with pytest.raises(KgjaxError, match="row numbers do not count as names"):
        kgjax.align(left, right)


def test_the_schema_shows_relations_and_their_inverses():
    left, right, links = graphs(1.0)
    right = right.assign(head=right["tail"], tail=right["head"], relation=right["relation"] + 10)
    schema = kgjax.fit_aligner(left, right, links[:60]).schema()
    assert sorted(schema.iloc[:, :3].to_numpy().tolist()) == [
        ["inverse relation", str(number), str(number + 10)] for number in range(4)
    ]


def test_two_graphs_find_their_seeds_by_names_and_values():
    pair = kgjax.load_data("world-pair", seed_fraction=0)
    weights = matcher.match(kgjax.load_config("matcher"), pair, None)
    assert not len(pair.seeds) and set(weights["seeds"]) == {"text", "values"}
    sure = weights["matching"]["pairs"][weights["matching"]["probabilities"] >= 0.9]
    right = len({*map(tuple, sure)} & {*map(tuple, pair.test)})
    assert right > 0.95 * len(sure) and right > 0.8 * len(pair.test)


def test_names_in_two_scripts_go_through_the_encoder(tiny_bert):
    names = ["Moskva", "Kazan", "Tomsk", "Omsk"], ["Москва", "Казань", "Томск", "Омск"]
    left, right = (pd.DataFrame({"name": side}) for side in names)
    for other, expected in ((right, True), (left, False)):
        model = kgjax.fit_aligner(left, other, overrides={"text.encoder": tiny_bert})
        assert ("meaning" in model.weights["vectors"]) == expected


def test_ermf_starts_from_the_matchers_seeds(tiny_bert, tmp_path):
    overrides = {"text.encoder": tiny_bert, "model.dim": 8, "train.epochs": 1}
    overrides |= {"data.seed_fraction": 0, "model.attributes": False, "model.relations": False}
    run = kgjax.train("ermf", "world-pair", workdir=tmp_path, overrides=overrides)
    found = run.model.align()
    assert not len(run.model.pair.seeds) and found["probability"].max() < 1
    assert (found["known"] == "test").sum() > 700 and found["left"].is_unique
    assert len(run.model.review(3)) == 3


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [(["Alien"], ["alien"], 1), (["Alien", "Heat"], ["Vertigo", "Up"], 0), (["Up"] * 2, ["Up"], 0)],
)
def test_tiny_tables(left, right, expected):
    model = kgjax.fit_aligner(*(pd.DataFrame({"title": side}) for side in (left, right)))
    assert len(model.align()) == expected
    assert model.schema().empty and len(model.review(5)) <= len(right)


def test_the_command_aligns_rdf_with_a_table(tmp_path):
    (tmp_path / "a.ttl").write_text(
        '@prefix : <http://x.org/> . :q1 :name "Chez Panisse"; :phone "510/548-5525" .'
        ':q2 :name "Spago"; :phone "310/652-4025" .'
    )
    (tmp_path / "b.csv").write_text("id;place;tel\n1;SPAGO;310-652-4025\n2;Panisse;510-548-5525\n")
    command = ["align", "--left=a.ttl", "--right=b.csv", "--output=same.nt"]
    done = subprocess.run(
        [sys.executable, "-m", "kgjax.launch.main", *command], cwd=tmp_path, capture_output=True
    )
    assert b"2 seeds of its own: 2 by text" in done.stderr, done.stderr
    assert sorted(
        line.split()[::2] for line in (tmp_path / "same.nt").read_text().splitlines()
    ) == [
        ["<http://x.org/q1>", "<urn:right:2>"],
        ["<http://x.org/q2>", "<urn:right:1>"],
    ]


def test_one_link_between_bare_graphs_gives_a_run_with_a_report(tmp_path):
    left, right, links = graphs(0.9, size=30, facts=60)
    assert kgjax.align(left, right, links[:1], workdir=tmp_path)["known"][0] == "train"
    assert "1 given" in (tmp_path / "report.html").read_text()


def households(size=300, housemates=40, seed=0):
    """Row `i` is row `i + 1000`, but the first few on the right are housemates."""
    rng = np.random.default_rng(seed)

    def people():
        words = rng.choice([*"abcdeghiklmnoprstu"], (4, size, 7))
        columns = dict(zip(("first", "last", "street", "city"), words, strict=True))
        table = pd.DataFrame({name: list(map("".join, x)) for name, x in columns.items()})
        born = pd.to_datetime(rng.integers(12_000, size=size), unit="D").strftime("%Y-%m-%d")
        return table.assign(born=born, id=np.arange(size))

    left = people()
    right = left.assign(id=left["id"] + 1000)
    right.loc[: housemates - 1, ["first", "born"]] = people()[["first", "born"]]
    return left, right


def test_housemates_are_not_taken_for_each_other():
    found = kgjax.align(*households())
    assert sorted(found["left"].astype(int)) == list(range(40, 300))
    assert are_right(found).all() and (found["probability"] > 0.9).all()


@pytest.mark.parametrize("verdict", ["yes", "no"])
def test_a_few_verdicts_settle_all_pairs_that_differ_alike(verdict):
    left, right = households(housemates=0)
    right.loc[:39, ["street", "city"]] = households(seed=1)[0][["street", "city"]]
    model = kgjax.fit_aligner(left, right)
    moved = model.align().query("probability < 0.9")
    assert sorted(moved["left"].astype(int)) == list(range(40))
    found = kgjax.align(left, right, model.review(6).assign(match=verdict), min_probability=0)
    chances = found["probability"][found["left"].astype(int) < 40]
    assert (chances > 0.9).sum() == 40 if verdict == "yes" else chances.max() < 0.1


def test_a_record_that_is_listed_twice_still_has_a_partner():
    left, right = households(housemates=0)
    copies = right[:20].assign(id=right["id"] + 1000)
    found = kgjax.align(left, pd.concat([right, copies]))
    assert len(found) == 300 and are_right(found).all()
    assert found["probability"][found["left"].astype(int) < 20].between(0.7, 0.8).all()


def test_ids_count_once_the_text_shows_that_both_files_share_them():
    left, right = (table[["first", "last"]] for table in households(housemates=0))
    right = pd.concat([households(seed=1)[0][["first", "last"]][:60], right[60:]])
    codes = np.array([f"tt{x}" for x in np.random.default_rng(0).choice(10**7, 300, replace=False)])
    found = kgjax.align(left.assign(imdb_id=codes), right.assign(imdb_id=codes))
    assert len(found) == 300 and (found["left"] == found["right"]).all()
    # The same codes, dealt out anew, say nothing.
    found = kgjax.align(left.assign(imdb_id=codes), right.assign(imdb_id=codes[::-1]))
    assert len(found) == 240 and (found["left_name"] == found["right_name"]).all()


def test_a_series_is_a_table_of_names():
    left, right = pd.Series(["Rocky II", "Alien", "Heat"]), pd.Series(["alien", "Rocky 2", "Rocky"])
    assert sorted(kgjax.align(left, right)[["left", "right"]].to_numpy().tolist()) == [
        ["0", "1"],
        ["1", "0"],
    ]


def test_another_street_and_another_date_do_not_make_another_person():
    left, right = households(housemates=0)
    right.loc[:29, ["street", "born"]] = households(seed=1)[0][["street", "born"]]
    found = kgjax.align(*(table.rename(columns={"born": "moved_in"}) for table in (left, right)))
    assert len(found) == 300 and are_right(found).all()
