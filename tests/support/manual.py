"""Runs a manual's examples. A block that is only a synopsis has no language, or `text`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import kgjax
from kgjax.pretrained import hub

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def examples(page):
    # .ci/run is what runs make.
    return [
        (kind, code)
        for kind, code in blocks(page)
        if kind in ("sh", "python") and not code.startswith("make")
    ]


def run(command, folder):
    first = {"PATH": Path(sys.executable).parent, "PYTHONPATH": folder}
    paths = {name: f"{path}{os.pathsep}{os.environ[name]}" for name, path in first.items()}
    environment = os.environ | paths | {"XLA_FLAGS": ""}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_examples(page, folder, needed):
    """Runs a page's examples in order, and returns what each block printed, by its code."""
    _write_facts(folder / "facts.tsv")
    if re.search(r"--config=(akd_kgc|ermf)", str(examples(page))):
        encoder = kgjax.load_config("akd_kgc").text.encoder
        needed(lambda: hub.model_folder(encoder), encoder)
    if page.name == "architecture.md":
        for name in ("kgjax", "configs", "launch"):
            shutil.copytree(ROOT / name, folder / "kgjax" / name.removeprefix("kgjax"))
    if page.name == "extending.md":
        _install_wheel(folder)
    printed = {}
    for kind, code in examples(page):
        if file := re.match(r"# (?:(at the end of) )?(\S+\.py)\n", code):
            path = folder / file[2].replace("configs/", "kgjax/configs/")
            path.parent.mkdir(exist_ok=True)
            path.write_text((path.read_text() if file[1] else "") + code)
        elif kind == "sh":
            printed[code] = run(["bash", "-ec", code], folder)
            assert "\t" in printed[code]
        else:
            printed[code] = run([sys.executable, "-c", code], folder)
            assert float(re.search(r"0\.\d+", printed[code])[0]) > 0.2
    return printed


def _install_wheel(folder):
    """Into the folder, which comes first on the examples' path."""
    with tempfile.TemporaryDirectory() as source:
        for name in ("kgjax", "configs", "launch"):
            shutil.copytree(ROOT / name, Path(source, name))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, source)
        pip = [sys.executable, "-m", "pip", "--quiet"]
        run([*pip, "wheel", "--no-deps", f"--wheel-dir={source}", source], folder)
        run(
            [*pip, "install", "--no-deps", f"--target={folder}", *Path(source).glob("*.whl")],
            folder,
        )
    assert str(folder) in run([sys.executable, "-c", "import kgjax; print(kgjax.__file__)"], folder)


def _write_facts(path):
    """The file that the examples speak of."""
    graph = kgjax.load_data("world")
    labels = [graph.vocabulary(slot).labels[graph.known[:, slot]] for slot in range(3)]
    path.write_text("\n".join("\t".join(row) for row in zip(*labels, strict=True)), "utf-8")
