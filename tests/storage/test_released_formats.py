"""What a release stored must open in every later one. Never write these folders again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import kgjax

FORMAT_1 = Path(__file__).with_name("format_1")


def answers(model):
    if hasattr(model, "align"):
        return model.align(0)[["left", "right", "probability"]]
    return model.predict("e1", "r1", top=5)[["tail", "score", "probability"]]


@pytest.mark.parametrize("method", sorted(path.stem for path in FORMAT_1.glob("*.tsv")))
def test_a_saved_model_gives_the_answers_it_gave(method):
    model = kgjax.load_model(FORMAT_1 / method)
    expected = pd.read_csv(FORMAT_1 / f"{method}.tsv", sep="\t")
    pd.testing.assert_frame_equal(answers(model), expected, check_dtype=False, atol=1e-4)
    assert model.evaluate("test")["test"]["queries"] > 0


def test_a_work_folder_resumes(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "complex", tmp_path / "run")
    graph, log = kgjax.load_model(folder).graph, (folder / "metrics.jsonl").read_text()
    run = kgjax.train(folder / "config.json", graph, workdir=folder, overrides={"train.epochs": 4})
    assert run.results["training"]["epochs"] == 4
    assert (folder / "metrics.jsonl").read_text().startswith(log)
