"""Runs the manual. A block that is only a synopsis has no language, or `text`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kgjax
from kgjax.pretrained import hub

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    # .ci/run is what runs make.
    return [
        (kind, code) for kind, code in blocks if kind in ("sh", "python") and code[:4] != "make"
    ]


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(folder)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def users_folder(tmp_path):
    """With `facts.tsv`, the file that the examples speak of."""
    graph = kgjax.load_data("world")
    labels = [graph.vocabulary(slot).labels[graph.known[:, slot]] for slot in range(3)]
    rows = ("\t".join(row) for row in zip(*labels, strict=True))
    (tmp_path / "facts.tsv").write_text("\n".join(rows), "utf-8")
    return tmp_path


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, users_folder, needed):
    if page.name in ("akd-kgc.md", "ermf.md"):
        encoder = kgjax.load_config("akd_kgc").text.encoder
        needed(lambda: hub.model_folder(encoder), encoder)
    if page.name == "architecture.md":
        for name in ("kgjax", "configs", "launch"):
            shutil.copytree(ROOT / name, users_folder / "kgjax" / name.removeprefix("kgjax"))
    for kind, code in examples(page):
        if file := re.match(r"# (?:(at the end of) )?(\S+\.py)\n", code):
            path = users_folder / file[2].replace("configs/", "kgjax/configs/")
            path.write_text((path.read_text() if file[1] else "") + code)
        elif kind == "sh":
            assert "\t" in run(["bash", "-ec", code], users_folder)
        else:
            printed = run([sys.executable, "-c", code], users_folder)
            assert float(re.search(r"0\.\d+", printed)[0]) > 0.2


def test_the_tables_are_those_of_the_kept_results():
    run([sys.executable, ROOT / "benchmarks/tables.py", "--check"], ROOT / "benchmarks")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        text = (page.parent / (file or page.name)).read_text()
        titles = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles)]
