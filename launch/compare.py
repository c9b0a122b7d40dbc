"""Compares finished runs: means over seeds, and each setting's difference from the first.

usage: kgjax compare --workdirs=DIR,DIR... [--format=text|markdown|latex]
"""

import logging

from absl import flags
from kgjax.launch import common

import kgjax

_WORKDIRS = flags.DEFINE_list("workdirs", None, "Work folders, or sweeps'.", required=True)
_FORMAT = flags.DEFINE_enum("format", "text", ["text", "markdown", "latex"], "The table's markup.")


def check_format(output: str) -> None:
    from kgjax.reports.output import check_table_path

    if _FORMAT.value == "text":
        check_table_path(output)


def main() -> None:
    from kgjax.reports.output import write_table
    from kgjax.storage.outputs import write_text

    found, output = kgjax.compare(_WORKDIRS.value), common.OUTPUT.value
    protocol = " ".join(f"{name}={value}" for name, value in found.protocol.items())
    logging.getLogger("kgjax").info("On the test data, with %s.", protocol)
    if _FORMAT.value == "text":
        write_table(found.table if output else found.cells, output)
        return
    text = found.markdown() if _FORMAT.value == "markdown" else found.latex()
    if output:
        write_text(output, text)
    else:
        print(text, end="")


if __name__ == "__main__":
    common.run(main)
