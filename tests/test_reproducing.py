import itertools
import json
import logging

import numpy as np
import pytest
from kgjax.configs import akd_kgc, nbfnet, settings_of

import kgjax
from kgjax import KgjaxError, reproducing
from kgjax.evaluation.comparing import paired_difference
from kgjax.reproduction import papers
from kgjax.reproduction.runs import Job
from kgjax.reproduction.tables import Outcome, Row, Table, filled

ROWS = [row for tables in papers.PAPERS.values() for x in tables.values() for row in x.rows]
QUICK = "data.name=world,eval.max_queries=40,eval.fit_triples=20"


def test_every_row_names_settings_that_exist(tmp_path):
    for row in ROWS:
        job = Job(row.run, 0, tmp_path)
        assert job.settings["data.name"] and len(job.folder.name) < 240
        assert job.config.startswith("akd_kgc") == bool(job.teacher)
        assert not job.teacher or job.teacher.run in papers.TEACHER_MINUTES
    for table in (x for tables in papers.PAPERS.values() for x in tables.values()):
        assert len(filled(table, lambda _: [])) == len({row.label for row in table.rows})


def test_a_shared_teacher_is_the_one_that_a_preset_would_train():
    for name, teacher in akd_kgc.TEACHERS.items():
        own = akd_kgc.TEACHER.settings_in(akd_kgc.METHOD.preset(name))
        alone = nbfnet.METHOD.preset(teacher)
        assert {key for key in alone if own[key] != alone[key]} == {"eval.valid_queries"}


def test_each_step_of_the_ladder_changes_one_setting(tmp_path):
    steps = [Job(row.run, 0, tmp_path).settings for row in papers.PAPERS["ermf"]["ladder"].rows]
    changes = [{key for key in a if a[key] != b[key]} for a, b in itertools.pairwise(steps)]
    schedule = {"epochs", "graph_steps", "learning_rate", "patience", "seed_batch"}
    assert changes[0] == {"eval.every", *(f"train.{key}" for key in schedule)}
    assert [len(keys) for keys in changes[1:]] == [1] * 7
    assert steps[-1] == Job("ermf:fb15k-db15k", 0, tmp_path).settings


def test_a_table_puts_ours_beside_the_published_and_pairs_its_differences():
    rows = [Row("a", "a", 1, {"MRR": 0.25}), Row("b", "b", 1, against="a"), Row("c", "c", 1)]
    outcomes = {
        "a": [Outcome({"test": {"mrr": 0.5}}, np.full((2, 4), 2.0))],
        "b": [Outcome({"test": {"mrr": x}}, np.full((2, 4), 1 / x)) for x in (1.0, 0.5)],
        "c": [],
    }
    assert filled(Table("", {"MRR": "test.mrr"}, rows), outcomes.get).values.tolist() == [
        ["a", ".500 (.250)", "", "", "1"],
        ["b", ".750 ± .354", "a", "+.250 (+.250 to +.250)", "2"],
        ["c", "not measured", "", "", ""],
    ]


def test_a_paired_interval_holds_the_true_difference_19_times_in_20():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(300):
        first = rng.choice([1.0, 5.0], (1, 1, 400))
        second = np.where(rng.random(first.shape) < 0.2, 5.0, first)
        _, low, high = paired_difference(first, second, "hits@1")
        hits += low <= 0.1 <= high
        assert high - low < 0.08
    assert 0.91 < hits / 300 < 0.99


def test_it_says_how_long_shares_work_and_resumes(monkeypatch, tmp_path, tiny_bert, caplog):
    small = {"model.num_layers": 1, "model.dim": 8, "model.propagation": "dense"}
    quick = dict(text.split("=") for text in QUICK.split(",")) | {"train.max_steps": 1}
    teacher = settings_of(kgjax.load_config("nbfnet", small | quick))
    monkeypatch.setitem(nbfnet.METHOD.presets, "wn18rr-v1", teacher)
    student = small | {"text.tune": "adapters", "text.adapter": 8}
    monkeypatch.setitem(akd_kgc.METHOD.presets, "wn18rr-v1", student)
    whole = f"akd_kgc:wn18rr-v1,{QUICK},train.max_steps=1,text.encoder={tiny_bert}"
    rows = [
        Row("whole", whole, 20, {"MRR": 0.5}),
        Row("plain", f"{whole},loss.distill=false", 10, against="whole"),
        Row("large", "akd_kgc:wn18rr-paper", 1e4, needs="an accelerator"),
        Row("absent", f"complex,data.name={tmp_path}/absent", 1),
    ]
    monkeypatch.setitem(papers.PAPERS, "akd_kgc", {"t": Table("<b>", {"MRR": "test.mrr"}, rows)})
    monkeypatch.setattr(reproducing.Hardware, "detect", lambda: reproducing.Hardware())

    with caplog.at_level(logging.INFO, "kgjax"):
        found = kgjax.reproduce("akd_kgc", workdir=tmp_path)
    assert "3 runs to make: about 31 minutes" in caplog.text.partition("Training")[0]
    assert caplog.text.count("Resuming from step 1 of 1") == 1
    assert list(found.skipped) == [rows[2].run, rows[3].run]
    results = json.loads((Job(whole, 0, tmp_path).folder / "results.json").read_text())
    ours, _, *missing = found.tables["t"]["MRR"]
    assert ours == f"{results['test']['mrr']:.3f} (.500)"[1:] and missing == ["not measured"] * 2
    assert np.mean(1 / Job(whole, 0, tmp_path).outcome().ranks) == pytest.approx(
        results["test"]["mrr"]
    )
    assert " to " in found.tables["t"].iloc[1, 3]
    page = (tmp_path / "reproduction.html").read_text()
    assert ours in page and "needs an accelerator" in page and "<b>" not in page

    monkeypatch.delattr(reproducing.api, "train")
    assert kgjax.reproduce("akd_kgc", "t", workdir=tmp_path).tables["t"].equals(found.tables["t"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["bert"], "Choose from transe_mtp"), (["ermf", "3"], "Choose from alignment")],
)
def test_an_unknown_name_is_refused(arguments, message, tmp_path):
    with pytest.raises(KgjaxError, match=message):
        kgjax.reproduce(*arguments, workdir=tmp_path)
