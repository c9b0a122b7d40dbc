import functools
import logging
from pathlib import Path

import nbformat
import pytest

from kgjax.pretrained import hub

NOTEBOOKS = sorted((Path(__file__).parents[1] / "colab").glob("*.ipynb"))
ENCODER = "google/bert_uncased_L-2_H-128_A-2"


def run_cells(notebook, **replaced):
    names = {"__name__": "__main__"}
    try:
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            source = cell.source.replace("SMALL = False", "SMALL = True")
            exec(functools.reduce(lambda x, y: x.replace(*y), replaced.values(), source), names)
    finally:
        logging.getLogger("kgjax").setLevel(logging.NOTSET)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_cell_runs_at_a_small_size(path, needed, no_plugins, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert "colab-badge.svg" in notebook.cells[0].source
    if ENCODER in path.read_text():
        needed(lambda: hub.model_folder(ENCODER), ENCODER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    run_cells(notebook)
    assert (reports := set(tmp_path.glob("runs/*/report.html")))
    if path.stem == "new_model":
        run_cells(notebook, size=("2 if SMALL", "1 if SMALL"), code=("* relation", "* -relation"))
        assert len(set(tmp_path.glob("runs/*/report.html"))) == 2 * len(reports)
