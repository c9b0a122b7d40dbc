"""What a release stored must open in every later one. Never write these folders again.

format_1/README.md says how they were made.
"""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from flax.traverse_util import flatten_dict

import kgjax

FORMAT_1 = Path(__file__).with_name("format_1")
RECORDS = {path.stem: json.loads(path.read_text()) for path in FORMAT_1.glob("records/*.json")}
MODELS = sorted(path.name for path in FORMAT_1.glob("models/*"))
# A loss that no training gives, so it is gone from a log if its stage starts again.
MARK = 7


def first_answers(model):
    if hasattr(model, "align"):
        return model.align(0)[["left", "right", "probability"]]
    return model.predict("e1", "r1", top=5)[["tail", "score", "probability"]]


@pytest.mark.parametrize("method", sorted(path.stem for path in FORMAT_1.glob("*.tsv")))
def test_a_saved_model_gives_the_answers_it_gave(method):
    model = kgjax.load_model(FORMAT_1 / method)
    expected = pd.read_csv(FORMAT_1 / f"{method}.tsv", sep="\t")
    pd.testing.assert_frame_equal(first_answers(model), expected, check_dtype=False, atol=1e-4)
    assert model.evaluate("test")["test"]["queries"] > 0


def test_a_work_folder_resumes(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "complex", tmp_path / "run")
    graph, log = kgjax.load_model(folder).graph, (folder / "metrics.jsonl").read_text()
    run = kgjax.train(folder / "config.json", graph, workdir=folder, overrides={"train.epochs": 4})
    assert run.results["training"]["epochs"] == 4
    assert (folder / "metrics.jsonl").read_text().startswith(log)


def answers(model, triples, **options):
    """By label, so that the order of near ties does not count."""
    if hasattr(model, "align"):
        rows = model.align(0.05).itertuples()
        return {f"{row.left} = {row.right}": row.probability for row in rows}
    found = {}
    facts = pd.DataFrame(triples, columns=["head", "relation", "tail"])
    for row in model.score(facts, **options).itertuples():
        fact = f"{row.head} {row.relation} {row.tail}"
        found[fact] = {"score": row.score, "probability": row.probability}
    for row in model.predict(*triples[0][:2], top=2000, **options).itertuples():
        if row.tail in {tail for *_, tail in triples}:
            found[f"? {row.tail}"] = {"score": row.score, "probability": row.probability}
    return found


def logs(folder):
    """The loss and the validation MRR of each logged step, by stage."""
    found = {}
    for path in folder.rglob("metrics.jsonl"):
        for number, line in enumerate(map(json.loads, path.read_text().splitlines())):
            values = {key: line[key] for key in ("step", "loss") if key in line}
            values |= {"valid": line["valid"]["mrr"]} if "valid" in line else {}
            found[f"{path.parent.relative_to(folder).as_posix()}:{number}"] = values
    return found


def measures(results):
    wanted = r"training\.(steps|best_epoch)|(valid|test)\.(mrr|queries)"
    return {k: v for k, v in flatten_dict(results, sep=".").items() if re.fullmatch(wanted, k)}


def assert_close(found, expected, tolerance):
    expected = pytest.approx(flatten_dict(expected, sep="/"), abs=tolerance, rel=tolerance)
    assert flatten_dict(found, sep="/") == expected


def call(command):
    """What a `train` or `sweep` command does, without the seconds that a new process takes."""
    _, verb, *arguments = command.split()
    flags = dict(argument.removeprefix("--").split("=", 1) for argument in arguments)
    overrides = {k.removeprefix("config."): v for k, v in flags.items() if k.startswith("config.")}
    options = {"space": flags["sweep"]} if verb == "sweep" else {}
    return getattr(kgjax, verb)(
        flags.get("config"), flags["data"], workdir=flags["workdir"], overrides=overrides, **options
    )


def mark_logs(folder):
    """Changes the first loss in each log, at the same length. Returns those lines' keys."""
    for path in folder.rglob("metrics.jsonl"):
        marked = re.sub(
            rb'(?<="loss": )[^,}]+',
            lambda loss: str(MARK).encode().ljust(len(loss[0])),
            path.read_bytes(),
            count=1,
        )
        path.write_bytes(marked)
    return [key for key, line in logs(folder).items() if line.get("loss") == MARK]


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """The folder that the commands were typed in."""
    shutil.copytree(FORMAT_1 / "inputs", tmp_path, dirs_exist_ok=True)
    shutil.copytree(FORMAT_1 / "models/nbfnet", tmp_path / "nbfnet")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_ends_as_recorded(folder, record):
    assert_close(logs(folder), record["logs"], 2e-3)
    assert_close(
        measures(json.loads((folder / "results.json").read_text())), record["results"], 2e-3
    )
    # A model that is trained again gives release 1's probabilities for release 1's base rate.
    found = answers(kgjax.load_model(folder), record["triples"], base_rate=0.5)
    assert_close(found, record["answers"], 5e-3)


def stopped_run(name, users_folder):
    """A copy of the work folder with its logs marked, and what release 1 made of that."""
    folder = shutil.copytree(FORMAT_1 / "stopped" / name, users_folder / "run")
    marked = mark_logs(folder)
    assert marked
    record = RECORDS[f"stopped_{name}"]
    lines = {key: record["logs"][key] | {"loss": MARK} for key in marked}
    return folder, record | {"logs": record["logs"] | lines}


@pytest.mark.parametrize("name", MODELS)
def test_a_trained_model_gives_the_scores_and_probabilities_it_gave(name):
    model, record = kgjax.load_model(FORMAT_1 / "models" / name), RECORDS[f"model_{name}"]
    assert_close(answers(model, record["triples"]), record["answers"], 1e-4)
    assert_close(measures(model.evaluate("test")), record["results"], 2e-3)


@pytest.mark.parametrize(
    "name",
    [
        "no_options",
        "world",
        "preset",
        "final_fit",
        "sharded_adagrad",
        "nbfnet",
        "akd_kgc_teacher",
        "akd_kgc_contrast",
        "akd_kgc_student",
        "akd_kgc_fine_tuned",
        "ermf",
        "matcher",
    ],
)
def test_the_command_that_made_a_stopped_run_continues_it(name, users_folder):
    folder, record = stopped_run(name, users_folder)
    if name == "world" and importlib.metadata.version("babel") != record["babel"]:
        pytest.skip(f"world has other facts than with Babel {record['babel']}")
    call(record["command"])
    assert_ends_as_recorded(folder, record)


def test_a_run_of_a_loss_that_has_been_mended_is_not_continued(users_folder):
    folder, record = stopped_run("ermf", users_folder)
    config = folder / "config.json"
    config.write_text(config.read_text().replace('"infonce"', '"contrastive"'))
    with pytest.raises(kgjax.KgjaxError, match="took one negative"):
        call(record["command"])


def test_the_command_line_continues_sharded_tables_on_several_devices(users_folder):
    folder, record = stopped_run("sharded_adam", users_folder)
    command = [sys.executable, "-m", "kgjax.launch.main", *record["command"].split()[1:]]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(record["devices"])}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_ends_as_recorded(folder, record)


def test_the_command_that_made_a_stopped_sweep_continues_it(users_folder):
    folder, record = stopped_run("sweep", users_folder)
    found = call(record["command"])
    assert found.best == record["best"]
    assert_close(dict(found.table[["folder", "valid_mrr"]].values), record["valid_mrr"], 2e-3)
    assert_close(logs(folder), record["logs"], 2e-3)


def test_a_sweeps_best_config_trains_the_model_that_it_named(users_folder):
    record = RECORDS["best_config"]
    call(record["command"])
    assert_ends_as_recorded(users_folder / "run", record)
