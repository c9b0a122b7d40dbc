"""Measures a trained model: filtered and raw ranks, classification, and a popularity baseline.

usage: kgjax evaluate --workdir=DIR [--split=valid|test] [--data=DATA] [--by=GROUPS]
"""

from absl import flags
from kgjax.launch import common

import kgjax

_WORKDIR = flags.DEFINE_string("workdir", None, "A work folder or model folder.", required=True)
_SPLIT = flags.DEFINE_enum("split", None, ["valid", "test"], "What to measure on (default test).")
_DATA = flags.DEFINE_string("data", None, "Other data. Only nbfnet and akd_kgc take new entities.")
_MAX_QUERIES = flags.DEFINE_integer("max_queries", 0, "Rank only a sample.", lower_bound=0)
_BY = flags.DEFINE_enum(
    "by",
    None,
    ["side", "relation_type", "relation", "answer_degree", "answer_type"],
    "One row for each.",
)


def main() -> None:
    from kgjax.reports.output import write_table
    from kgjax.reports.summaries import metrics_table

    split = {"split": _SPLIT.value} if _SPLIT.value else {}
    results = kgjax.load_model(_WORKDIR.value).evaluate(
        **split, data=_DATA.value, max_queries=_MAX_QUERIES.value
    )
    write_table(metrics_table(results, _BY.value), common.OUTPUT.value)


if __name__ == "__main__":
    common.run(main)
