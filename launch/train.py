"""Trains a model and prints its metrics. The same command resumes an interrupted run.

usage: kgjax train --data=DATA --workdir=DIR [--config=NAME[:PRESET]|FILE.py] [--config.KEY=VALUE]
"""

from absl import flags
from kgjax.launch import common

import kgjax

_DATA = flags.DEFINE_string("data", None, "A benchmark's name, a file of triples or a folder.")
_WORKDIR = flags.DEFINE_string("workdir", None, "The folder for this run.", required=True)
_CONFIG = flags.DEFINE_string(
    "config",
    None,
    "complex (the default), akd_kgc, nbfnet, rotate, transe, transe_mtp or transh; for a pair, "
    "matcher (the default) or ermf; or a file.",
)


def main() -> None:
    from kgjax.reports.tables import metrics_table, write_table

    overrides = common.config_overrides()
    run = kgjax.train(_CONFIG.value, _DATA.value, workdir=_WORKDIR.value, overrides=overrides)
    write_table(metrics_table(run.results), common.OUTPUT.value)


if __name__ == "__main__":
    common.run(main)
