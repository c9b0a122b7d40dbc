import logging
from pathlib import Path

import nbformat
import pytest

from kgjax.models import EMBEDDING_MODELS
from kgjax.pretrained import hub

NOTEBOOKS = sorted((Path(__file__).parents[1] / "colab").glob("*.ipynb"))
ENCODER = "google/bert_uncased_L-2_H-128_A-2"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_cell_runs_at_a_small_size(path, needed, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert "colab-badge.svg" in notebook.cells[0].source
    if ENCODER in path.read_text():
        needed(lambda: hub.model_folder(ENCODER), ENCODER)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    names = {"__name__": "__main__"}
    try:
        for cell in notebook.cells:
            if cell.cell_type == "code":
                exec(cell.source.replace("SMALL = False", "SMALL = True"), names)
    finally:
        logging.getLogger("kgjax").setLevel(logging.NOTSET)
        EMBEDDING_MODELS.pop("distmult", None)
    assert any(tmp_path.glob("runs/*/report.html"))
