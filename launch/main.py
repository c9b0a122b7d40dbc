"""usage: kgjax COMMAND [--option=value ...]

  inspect   Describe a graph, and say which method suits it.
  train     Train a model on a graph or a pair of graphs, or resume one.
  sweep     Train a grid of settings, or search for the best.
  reproduce Run a paper's tables, beside its published figures.
  evaluate  Measure a trained model.
  compare   Put runs side by side, with intervals for their differences.
  predict   Complete a triple.
  discover  List the likeliest facts that the graph lacks.
  score     Say how likely given triples are.
  similar   List the entities nearest to one.
  align     List the entities of two files or graphs that are the same.
  explain   List the paths behind a triple, or what two entities share.
  rules     List the rules that a model has mined.
  export    Write the vectors and splits for other programs.

`kgjax COMMAND --help` lists a command's options."""

import importlib
import re
import sys

from kgjax.launch import common

_COMMANDS = re.findall(r"^  (\w+)", __doc__, re.MULTILINE)
# A file named inspect.py would hide the standard module from the launchers beside it.
_FILES = {"inspect": "inspect_data"}


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help", "help"):
        print(__doc__)
    elif command in _COMMANDS:
        del sys.argv[1]
        common.run(importlib.import_module(f"kgjax.launch.{_FILES.get(command, command)}").main)
    else:
        common.fail(f"There is no command {command!r}. Choose from {', '.join(_COMMANDS)}.")


if __name__ == "__main__":
    main()
