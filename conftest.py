"""What the examples in the public docstrings take as given. Each is made only if one names it."""

import re

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory):
    import kgjax

    folder = tmp_path_factory.mktemp("example")
    overrides = {"model.dim": 8, "train.epochs": 2, "ranker.epochs": 1, "eval.max_queries": 100}
    return kgjax.train(data="world", workdir=folder, overrides=overrides).workdir


@pytest.fixture(autouse=True)
def _examples(request):
    if not isinstance(request.node, pytest.DoctestItem):
        return
    import kgjax

    makers = {
        "scratch": lambda: request.getfixturevalue("tmp_path"),
        "trained_folder": lambda: request.getfixturevalue("trained_folder"),
        "model": lambda: kgjax.load_model(request.getfixturevalue("trained_folder")),
        "aligner": lambda: kgjax.fit_aligner(
            pd.Series(["Alien", "The Third Man", "Heat"]),
            pd.Series(["Third Man, The", "Vertigo", "ALIEN"]),
        ),
    }
    test = request.node.dtest
    named = set(re.findall(r"(?<![\w.])\w+", "".join(example.source for example in test.examples)))
    test.globs |= {name: make() for name, make in makers.items() if name in named}
