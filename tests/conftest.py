import json
import os
import string
from pathlib import Path

import hypothesis
import jax
import jax.experimental
import jax.export
import numpy as np
import pandas as pd
import platformdirs
import pytest
import shape_checks

# Before anything imports the modules that it checks.
shape_checks.check_signatures()
shape_checks.excuse_optax()

from kgjax import KgjaxError
from kgjax.data import KnowledgeGraph, Vocabulary
from kgjax.data.attributes import read_attributes
from kgjax.data.formats.sides import make_side
from kgjax.data.pairs import split_links
from kgjax.data.splits.holdout import SplitPlan

# jax 0.7 has it only under `experimental`.
if not hasattr(jax, "enable_x64"):
    jax.enable_x64 = jax.experimental.enable_x64

# pyproject.toml puts this on our own path. Child processes need its guard on buckets too.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).with_name("support")), os.environ.get("PYTHONPATH")])
)

# Most tests spend their time compiling programs for tiny inputs, and this makes that six times as
# quick. The manual's examples run without it, as users' commands do.
_QUICK_COMPILING = "--xla_backend_optimization_level=0"
# XLA stops at a flag that it does not know.
if jax.__version_info__ < (0, 11):
    _QUICK_COMPILING += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _QUICK_COMPILING)

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")

# The tests whose shapes and promotions are checked.
CHECKED = (
    "tests/test_shape_checks.py",
    "tests/ops/",
    "tests/models/",
    "tests/objectives/",
    "tests/evaluation/",
    "tests/pretrained/",
    "tests/training/",
    "tests/storage/test_released_formats.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    shape_checks.switch(on=item.nodeid.startswith(CHECKED))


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
    """Keeps compiled programs and features out of the user's cache, in child processes too."""
    folder = str(tmp_path_factory.mktemp("compiled"))
    os.environ.setdefault("HF_HOME", str(platformdirs.user_cache_path("huggingface")))
    os.environ["XDG_CACHE_HOME"] = folder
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


@pytest.fixture(scope="session")
def needed():
    """Gives what `get` returns. If that fails a test skips, but fails in CI."""

    def attempt(get, what):
        try:
            return get()
        except (ImportError, KgjaxError):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")

    return attempt


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A folder with a random one-layer BERT whose word pieces are single characters."""
    from safetensors.numpy import save_file

    folder, rng, width = tmp_path_factory.mktemp("bert"), np.random.default_rng(0), 16
    letters = string.ascii_lowercase + string.digits + ",[]"
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{x}" for x in letters)]
    (folder / "vocab.txt").write_text("\n".join(words))
    sizes = {"hidden_size": width, "intermediate_size": width, "max_position_embeddings": 128}
    sizes |= {"vocab_size": len(words), "num_hidden_layers": 1, "num_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"} | sizes))
    tables = {"word": len(words), "position": 128, "token_type": 2}
    weights = {
        f"embeddings.{name}_embeddings.weight": rng.normal(size=(rows, width))
        for name, rows in tables.items()
    }
    layer = "encoder.layer.0."
    dense = [f"attention.self.{name}" for name in ("query", "key", "value")]
    for name in [*dense, "attention.output.dense", "intermediate.dense", "output.dense"]:
        weights[f"{layer}{name}.weight"] = rng.normal(size=(width, width)) / 4
        weights[f"{layer}{name}.bias"] = np.zeros(width)
    for name in ["embeddings", f"{layer}attention.output", f"{layer}output"]:
        weights[f"{name}.LayerNorm.weight"] = np.ones(width)
        weights[f"{name}.LayerNorm.bias"] = np.zeros(width)
    save_file({k: v.astype(np.float16) for k, v in weights.items()}, folder / "model.safetensors")
    return str(folder)


@pytest.fixture(scope="session")
def twins():
    """Builds two noisy copies of a random graph. Left entity `l7` is right entity `r7`."""

    def make(size=120, *, pictured=0.0, seed_fraction=0.5):
        rng = np.random.default_rng(0)
        facts = np.column_stack(
            [
                np.arange(5 * size) % size,
                rng.integers(3, size=5 * size),
                rng.integers(size, size=5 * size),
            ]
        )
        years, looks = rng.integers(1800, 2000, size), rng.normal(size=(size, 12))

        def side(mark):
            labels = np.array([f"{mark}{number}" for number in range(size)], object)
            own = facts[(rng.random(len(facts)) < 0.8) | (np.arange(len(facts)) < size)]
            triples = pd.DataFrame(
                {
                    "head": labels[own[:, 0]],
                    "relation": [f"{mark} says {r}" for r in own[:, 1]],
                    "tail": labels[own[:, 2]],
                }
            )
            values = pd.DataFrame({"entity": labels, "attribute": f"{mark} year", "value": years})
            shown = rng.random(size) < pictured
            pictures = labels[shown], np.float32(looks + 0.3 * rng.normal(size=looks.shape))[shown]
            return make_side(
                triples,
                read_attributes(values[rng.random(size) < 0.7]),
                mark,
                {},
                pictures if pictured else None,
            )

        links = np.repeat(np.arange(size, dtype=np.int32)[:, None], 2, axis=1)
        return split_links(
            side("l"), side("r"), links, SplitPlan(0, 0.25, 0, seed_fraction), "twins"
        )

    return make


@pytest.fixture
def no_plugins(monkeypatch):
    """Starts as a new process does, with nothing registered."""
    from kgjax.plugins import registry

    monkeypatch.setattr(registry, "_parts", {})
    registry._load_installed.cache_clear()
