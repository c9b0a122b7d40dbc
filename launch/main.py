"""usage: kgjax COMMAND [--option=value ...]

  train     Train a model on a graph, or resume one.
  evaluate  Measure a trained model.
  predict   Complete a triple.
  score     Say how likely given triples are.
  explain   List the paths behind a triple's score, or what two entities share.
  align     List the entities of two graphs that are the same.

`kgjax COMMAND --help` lists a command's options."""

import importlib
import sys

from kgjax.launch import common

_COMMANDS = ("train", "evaluate", "predict", "score", "explain", "align")


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help", "help"):
        print(__doc__)
    elif command in _COMMANDS:
        del sys.argv[1]
        common.run(importlib.import_module(f"kgjax.launch.{command}").main)
    else:
        common.fail(f"There is no command {command!r}. Choose from {', '.join(_COMMANDS)}.")


if __name__ == "__main__":
    main()
