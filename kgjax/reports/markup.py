"""A table of text as Markdown or LaTeX, in which a user's text stays text."""

import re

import pandas as pd

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "±": r"$\pm$",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


def as_markdown(table: pd.DataFrame) -> str:
    r"""
    >>> as_markdown(pd.DataFrame({"row": ["a|b"], "MRR": [".5"]})).splitlines()
    ['| row | MRR |', '| --- | --: |', '| a\\|b | .5 |']
    """
    header, *rows = (
        [re.sub(r"[\\`*_<>\[\]|&~$]", r"\\\g<0>", x) for x in row] for row in _rows(table)
    )
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def as_latex(table: pd.DataFrame) -> str:
    """A `tabular` with the rules of the booktabs package."""
    escapes = str.maketrans(_LATEX)
    header, *rows = (" & ".join(x.translate(escapes) for x in row) + r" \\" for row in _rows(table))
    begin = r"\begin{tabular}{l" + "r" * (table.shape[1] - 1) + "}"
    lines = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _rows(table: pd.DataFrame) -> list[list[str]]:
    rows = [table.columns, *table.to_numpy()]
    return [[" ".join(str(cell).split()) for cell in row] for row in rows]
