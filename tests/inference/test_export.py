import dataclasses
import functools
import itertools
import json
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest

import kgjax
from kgjax import KgjaxError
from kgjax.data import Vocabulary
from kgjax.inference import Model
from kgjax.methods.embedding.scorer import build_model
from kgjax.models import EMBEDDING_MODELS
from kgjax.storage.model_folder import SavedModel

# No formula of three rows gives their scores.
DENSE = ("conve", "tucker")


def random_model(graph, method="complex", **settings):
    overrides = {f"model.{key}": value for key, value in ({"dim": 3} | settings).items()}
    config = kgjax.load_config(method, overrides | {"data.name": graph.name})
    model, rng = build_model(config, graph), np.random.default_rng(0)
    shapes = {
        "entities": (graph.num_entities, model.entity_width),
        "relations": (model.relation_rows, model.relation_width),
    }
    weights = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    return Model(SavedModel(config.to_dict(), weights, graph))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def graph(random_graph):
    return random_graph(num_entities=6, num_relations=2, num_triples=30)


@pytest.mark.parametrize(
    ("method", "settings"),
    [(method, {}) for method in EMBEDDING_MODELS if method not in DENSE]
    + [("complex", {"inverse_relations": False}), ("transh", {"norm": 2})],
)
def test_the_files_alone_give_the_models_scores(graph, tmp_path, method, settings):
    model = random_model(graph, method, **settings)
    kgjax.export(model, tmp_path)
    scoring = json.loads((tmp_path / "scoring.json").read_text())
    tables = {
        path.stem: pd.read_parquet(path).set_index("label")["vector"]
        for path in itertools.chain(
            tmp_path.glob("entities.parquet"), tmp_path.glob("*relations.parquet")
        )
    }
    for rows, query in (("tail_queries", {"head": "e2"}), ("head_queries", {"tail": "e2"})):
        answers = model.predict(relation="r1", **query)
        assert len(answers) == 6
        for answer in answers.to_dict("records"):
            vectors = eval(f"dict({scoring[rows]})", tables | answer)
            score = eval(scoring["score"], vectors | {"np": np})
            assert score == pytest.approx(answer["score"], rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(("method", "path"), [("conve", "projection/kernel"), ("tucker", "core")])
def test_dense_parameters_are_exported_by_their_paths(graph, tmp_path, method, path):
    config = kgjax.load_config(method, {"model.dim": 4, "data.name": graph.name})
    weights = build_model(config, graph).init(jax.random.key(0), graph.train[:1])["params"]
    kgjax.export(Model(SavedModel(config.to_dict(), jax.device_get(weights), graph)), tmp_path)
    expected = functools.reduce(dict.get, path.split("/"), weights)
    np.testing.assert_array_equal(np.load(tmp_path / "dense.npz")[path], expected)
    assert json.loads((tmp_path / "scoring.json").read_text())["score"] is None


def test_an_export_is_data_again(graph, tmp_path):
    rows = pd.DataFrame(graph.known)
    with_negatives = dataclasses.replace(kgjax.load_data(rows), test_negatives=[[0, 0, 0]])
    for name, data in (
        ("split", with_negatives),
        ("whole", kgjax.load_data(rows, valid_fraction=0, test_fraction=0)),
    ):
        kgjax.export(random_model(data), tmp_path / name)
        assert kgjax.load_data(tmp_path / name).fingerprint() == data.fingerprint()


def test_only_what_an_export_wrote_is_removed(graph, tmp_path):
    kgjax.export(random_model(graph), tmp_path)
    for name in ("left.parquet", "inverse_relations.npz"):
        (tmp_path / name).write_text("mine")
    kgjax.export(random_model(graph, "transe"), tmp_path)
    assert not (tmp_path / "inverse_relations.parquet").exists()
    for name in ("left.parquet", "inverse_relations.npz"):
        assert (tmp_path / name).read_text() == "mine"
    before = contents(tmp_path)
    with pytest.raises(KgjaxError, match=r"inverse_relations\.npz was added or changed"):
        kgjax.export(random_model(graph), tmp_path)
    assert contents(tmp_path) == before


def test_an_export_with_an_empty_mark_is_replaced(graph, tmp_path):
    kgjax.export(random_model(graph, "transe"), tmp_path)
    (tmp_path / "scoring.json").unlink()
    (tmp_path / ".kgjax-export").write_text("")
    (tmp_path / "left.npz").write_text("mine")
    kgjax.export(random_model(graph), tmp_path)
    assert np.load(tmp_path / "entities.npz")["vectors"].shape == (6, 6)
    assert (tmp_path / "left.npz").read_text() == "mine"


def test_a_model_does_not_export_over_its_data(graph, tmp_path):
    kgjax.export(random_model(graph), tmp_path)
    before = contents(tmp_path)
    with pytest.raises(KgjaxError, match="may be this model's data"):
        kgjax.export(random_model(kgjax.load_data(tmp_path / "train.parquet")), tmp_path)
    assert contents(tmp_path) == before


def test_a_failed_export_changes_nothing(graph, tmp_path, monkeypatch):
    def fail(*_arguments, **_options):
        raise OSError("full")

    kgjax.export(random_model(graph), tmp_path / "earlier")
    before = contents(tmp_path)
    monkeypatch.setattr(pd.DataFrame, "to_parquet", fail)
    for name in ("earlier", "new"):
        with pytest.raises(OSError, match="full"):
            kgjax.export(random_model(graph, "transe"), tmp_path / name)
    assert contents(tmp_path) == before and not (tmp_path / "new").exists()


def test_one_long_label_is_not_paid_for_by_all(graph, tmp_path, caplog):
    labels = ["x" * 50_000, *map(str, range(5_000))]
    model = random_model(dataclasses.replace(graph, entities=Vocabulary(labels)))
    tracemalloc.start()
    kgjax.export(model, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and "entities.npz has only the vectors" in caplog.text
    assert pd.read_parquet(tmp_path / "entities.parquet")["label"].tolist() == labels
