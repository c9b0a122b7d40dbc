"""A table of runs, and how it reads once some of them have results."""

import functools
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from kgjax.evaluation.comparing import paired_difference

NOT_MEASURED = "not measured"


class Row(NamedTuple):
    """
    Attributes:
      run: a config and its overrides, as `NAME:PRESET,KEY=VALUE`.
      minutes: about how long it takes on two CPU cores, once what it shares with others is there.
      published: the paper's figures, by the titles of the table's measures.
      against: the label of the row that it is compared with.
      needs: `an accelerator` or `images`, if it cannot run without.
    """

    label: str
    run: str
    minutes: float
    published: Mapping[str, float] = {}
    against: str = ""
    needs: str = ""


class Table(NamedTuple):
    """`measures` has each column's dotted key in results.json. Rows are compared by the first."""

    caption: str
    measures: Mapping[str, str]
    rows: Sequence[Row]


class Outcome(NamedTuple):
    """What one run left: its results.json, and the ranks of its test."""

    results: dict[str, Any]
    ranks: Float[np.ndarray, "sides facts"] | None = None


def filled(table: Table, outcomes_of: Callable[[str], Sequence[Outcome]]) -> pd.DataFrame:
    """Each cell is ours, and then the published figure in brackets."""
    outcomes = {row.label: outcomes_of(row.run) for row in table.rows}
    metric, lines = next(iter(table.measures.values())).rpartition(".")[2], []
    for row in table.rows:
        runs, line = outcomes[row.label], {"row": row.label}
        for index, (title, key) in enumerate(table.measures.items()):
            values = values_of([run.results for run in runs], key)
            ours = figure(values, with_spread=not index) or NOT_MEASURED * (not index)
            published = f"({figure([row.published[title]])})" if title in row.published else ""
            line[title] = f"{ours} {published}".strip()
        gap = _difference(runs, outcomes[row.against], metric) if row.against else ""
        line |= {"against": row.against, "difference, with its 95% interval": gap}
        lines.append(line | {"seeds": str(len(runs) or "")})
    cells = pd.DataFrame(lines)
    return cells.loc[:, (cells != "").any()]


def values_of(results: Sequence[Mapping[str, Any]], key: str) -> list[float]:
    """The value under a dotted key, from each of the results that have one."""
    found = (
        functools.reduce(lambda inner, name: inner.get(name, {}), key.split("."), each)
        for each in results
    )
    return [value for value in found if isinstance(value, int | float)]


def figure(values: Sequence[float], *, with_spread: bool = False) -> str:
    """The mean as papers write it.

    >>> figure([0.25, 0.35], with_spread=True), figure([251.4]), figure([])
    ('.300 ± .071', '251', '')
    """
    if not values:
        return ""
    if (mean := statistics.mean(values)) > 1:
        return f"{mean:.0f}"
    spread = f" ± {statistics.stdev(values):.3f}" if with_spread and len(values) > 1 else ""
    return f"{mean:.3f}{spread}".replace("0.", ".")


def _difference(runs: Sequence[Outcome], others: Sequence[Outcome], metric: str) -> str:
    ranks = [[run.ranks for run in each if run.ranks is not None] for each in (runs, others)]
    if not all(ranks):
        return ""
    gap = paired_difference(np.array(ranks[0]), np.array(ranks[1]), metric)
    return f"{gap.mean:+.3f} ({gap.low:+.3f} to {gap.high:+.3f})".replace("0.", ".")
