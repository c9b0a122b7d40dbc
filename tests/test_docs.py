"""Runs the manual, and compares what it shows with what the commands print."""

import itertools
import re
import sys

import pytest
from manual import PAGES, ROOT, blocks, examples, run, run_examples

# The ranker's training magnifies a processor's rounding. Between AVX and AVX2, the README's scores
# moved by 0.4 and its probabilities by 0.006.
LEEWAY = {"score": 1.2, "probability": 0.05}


def cells(line):
    """A terminal gets padded columns and a pipe gets tabs. Numbers become floats."""
    texts = re.split(r"\t| {2,}", line.strip())
    return [float(text) if re.fullmatch(r"-?\d+\.\d+", text) else text for text in texts if text]


def roughly(cell, column):
    leeway = LEEWAY.get(column, 0.005)
    return pytest.approx(cell, rel=0.01, abs=leeway) if isinstance(cell, float) else cell


def assert_is_printed(shown, printed):
    """Each table that is shown was printed, up to another machine's rounding."""
    lines = [*map(cells, printed.splitlines())]
    for table in shown.strip().split("\n\n"):
        header = cells(table.splitlines()[0])
        rows = [[*map(roughly, cells(row), header)] for row in table.splitlines()]
        spans = (lines[start : start + len(rows)] for start in range(len(lines)))
        assert rows in spans, f"The manual shows\n{table}\nbut the commands print\n{printed}"


def shown_output(page):
    """A `text` block that comes next after an `sh` block is its output."""
    pairs = itertools.pairwise(blocks(page))
    return {
        code: shown for (first, code), (then, shown) in pairs if (first, then) == ("sh", "text")
    }


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, needed, benchmark_folder):
    if page.name == "reproduce-and-change.md":
        assert benchmark_folder("wn18") and benchmark_folder("fb15k")
    printed = run_examples(page, tmp_path, needed)
    if page.name == "extending.md":
        assert len((tmp_path / "idea.py").read_text().splitlines()) < 60
        assert "Gated loss.gamma=1.0" in "".join(printed.values())
    if page.name == "README.md":
        assert shown_output(page)
        for code, shown in shown_output(page).items():
            assert_is_printed(shown, printed[code])


@pytest.mark.parametrize("wrong", ["Peru   0.60  test", "Chile  0.50  test", "Peru   0.50"])
def test_output_that_was_not_printed_is_noticed(wrong):
    printed = "mrr\n0.3\ntail\tprobability\tknown\nPeru\t0.50012\ttest\n"
    assert_is_printed("tail  probability  known\nPeru   0.50  test\n", printed)
    with pytest.raises(AssertionError, match="The manual shows"):
        assert_is_printed(f"tail  probability  known\n{wrong}\n", printed)


def test_the_tables_are_those_of_the_kept_results():
    run([sys.executable, ROOT / "benchmarks/tables.py", "--check"], ROOT / "benchmarks")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        text = (page.parent / (file or page.name)).read_text()
        titles = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles)]
