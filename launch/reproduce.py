"""Runs a paper's tables, and prints ours beside the published figures. The same command resumes.

usage: kgjax reproduce --paper=transe_mtp|akd_kgc|ermf [--table=NAME] --workdir=DIR
"""

from absl import flags
from kgjax.launch import common

import kgjax

_PAPER = flags.DEFINE_string("paper", None, "transe_mtp, akd_kgc or ermf.", required=True)
_TABLE = flags.DEFINE_string("table", None, "One of the paper's tables; by default all.")
_WORKDIR = flags.DEFINE_string("workdir", None, "The folder for all the runs.", required=True)
_SEEDS = flags.DEFINE_integer("seeds", 1, "How many runs each row is the mean of.", lower_bound=1)
_TRAIN = flags.DEFINE_bool("train", True, "--notrain only says what is left, and shows the rest.")


def main() -> None:
    import pandas as pd

    from kgjax.reports.output import write_table

    found = kgjax.reproduce(
        _PAPER.value, _TABLE.value, workdir=_WORKDIR.value, seeds=_SEEDS.value, train=_TRAIN.value
    )
    if common.OUTPUT.value:
        joined = pd.concat(found.tables, names=["table"]).reset_index("table")
        write_table(joined, common.OUTPUT.value)
        return
    for name, table in found.tables.items():
        print(f"{name}: {found.captions[name]}")
        write_table(table)
        print()


if __name__ == "__main__":
    common.run(main)
