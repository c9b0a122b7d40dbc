"""Measures a trained model: filtered and raw ranks, classification, and a popularity baseline.

usage: kgjax evaluate --workdir=DIR [--split=valid|test] [--data=DATA] [--by=GROUPS] [--ranks=FILE]
                      [--filter=SPLITS] [--ties=RULE] [--unseen=rank|skip]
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
_RANKS = flags.DEFINE_string("ranks", None, "A file for each query's rank.")
_PROTOCOL = (
    flags.DEFINE_string("filter", None, "The splits that filter, such as train,valid; or none."),
    flags.DEFINE_string("ties", None, "The mean, best or worst rank of equal scores."),
    flags.DEFINE_string("unseen", None, "rank or skip the entities that training lacks."),
)


def main() -> None:
    from kgjax.api import load_predictor
    from kgjax.reports.output import check_table_path, write_table
    from kgjax.reports.summaries import metrics_table

    if _RANKS.value:
        common.check_unused(_RANKS.value)
        check_table_path(_RANKS.value)
    options = {flag.name: flag.value for flag in _PROTOCOL if flag.value is not None}
    model = (load_predictor if options else kgjax.load_model)(_WORKDIR.value)
    options |= {"split": _SPLIT.value} if _SPLIT.value else {}
    results = model.evaluate(
        **options, data=_DATA.value, max_queries=_MAX_QUERIES.value, with_ranks=bool(_RANKS.value)
    )
    if _RANKS.value:
        if "ranks" not in results:
            common.fail("--ranks needs test links. Keep some with data.seed_fraction.")
        (ranks,) = results.pop("ranks").values()
        write_table(ranks, _RANKS.value)
    write_table(metrics_table(results, _BY.value), common.OUTPUT.value)


if __name__ == "__main__":
    common.run(main)
