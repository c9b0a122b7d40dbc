import os
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest

from kgjax.data import KnowledgeGraph, Vocabulary

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def benchmark_folder():
    """Finds a benchmark under $KGJAX_DATA. Without it a test skips, but fails in CI."""

    def find(name):
        root = os.environ.get("KGJAX_DATA")
        if root and (Path(root) / name).is_dir():
            return Path(root) / name
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs the {name} benchmark in $KGJAX_DATA")

    return find


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests' compiled programs out of the user's cache, in child processes too."""
    folder = str(tmp_path_factory.mktemp("compiled"))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(scope="session")
def make_graph():
    """Builds a graph from splits written as `a r b; c r d`."""

    def make(**splits):
        rows = {name: [row.split() for row in text.split(";")] for name, text in splits.items()}
        every = [row for split in rows.values() for row in split]
        entities = Vocabulary(sorted({label for row in every for label in row[::2]}))
        relations = Vocabulary(sorted({row[1] for row in every}), kind="relation")
        ids = {
            name: [[entities.id(h), relations.id(r), entities.id(t)] for h, r, t in split]
            for name, split in rows.items()
        }
        return KnowledgeGraph(entities, relations, **ids)

    return make


@pytest.fixture(scope="session")
def random_graph():
    """Builds a graph of distinct random facts, with a tenth each in valid and test."""

    def make(num_entities=30, num_relations=4, num_triples=200, seed=0):
        rng = np.random.default_rng(seed)
        shape = (num_entities, num_relations, num_entities)
        cells = rng.choice(np.prod(shape), num_triples, replace=False)
        triples, held = np.stack(np.unravel_index(cells, shape), axis=1), num_triples // 10
        return KnowledgeGraph(
            Vocabulary(f"e{index}" for index in range(num_entities)),
            Vocabulary((f"r{index}" for index in range(num_relations)), kind="relation"),
            train=triples[2 * held :],
            valid=triples[:held],
            test=triples[held : 2 * held],
        )

    return make
