"""Lists the paths of known facts behind a triple's score. It needs an nbfnet model.

usage: kgjax explain --workdir=DIR --head=HEAD --relation=RELATION --tail=TAIL
"""

from absl import flags
from kgjax.launch import common

import kgjax

_WORKDIR = flags.DEFINE_string("workdir", None, "A work folder or model folder.", required=True)
_TRIPLE = [
    flags.DEFINE_string(slot, None, "A label or display name.", required=True)
    for slot in ("head", "relation", "tail")
]
_DATA = flags.DEFINE_string("data", None, "Another whole graph to answer on.")
_TOP = flags.DEFINE_integer("top", 5, "How many paths to list (default 5).")


def main() -> None:
    from kgjax.reports.tables import write_table

    model = kgjax.load_model(_WORKDIR.value, _DATA.value)
    head, relation, tail = (flag.value for flag in _TRIPLE)
    paths = model.explain(head, relation, tail, top=_TOP.value)
    write_table(paths[["weight", "path"]], common.OUTPUT.value)


if __name__ == "__main__":
    common.run(main)
