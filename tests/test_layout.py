import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TABLE = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
PARTS = re.findall(r"`(?:kgjax/)?(\w+)(?:/|\.py)`", " ".join(TABLE))


def part_of(path):
    return (
        path.relative_to(ROOT).as_posix().removeprefix("kgjax/").split("/")[0].removesuffix(".py")
    )


SOURCES = [
    path
    for folder in ("kgjax", "configs", "launch")
    for path in (ROOT / folder).rglob("*.py")
    if part_of(path) != "__init__"
]


def test_the_manual_lists_every_part():
    assert sorted(PARTS) == sorted(set(map(part_of, SOURCES)))


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_only_from_those_above_it(part):
    imported = {
        node.module.split(".")[1]
        for path in SOURCES
        if part_of(path) == part
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("kgjax.")
    }
    assert imported <= set(PARTS[: PARTS.index(part) + 1])
