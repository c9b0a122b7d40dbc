"""`gs://` addresses, with a folder standing in for the bucket. No socket is opened."""

import json

import fsspec
import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

import kgjax
from kgjax import KgjaxError
from kgjax.runtime.remote import Mirror

SMALL = {"model.dim": 4, "train.epochs": 4, "train.checkpoint_every": 1, "eval.every": 2}
DATA, RUN = "gs://bucket/facts.csv", "gs://bucket/run"


@pytest.fixture
def bucket(tmp_path, monkeypatch, random_graph):
    store = DirFileSystem(str(tmp_path), LocalFileSystem(auto_mkdir=True))
    monkeypatch.setattr(fsspec, "filesystem", lambda scheme, **_: {"gs": store}[scheme])
    (tmp_path / "bucket").mkdir()
    facts = pd.DataFrame(random_graph().known, columns=["head", "relation", "tail"])
    facts.to_csv(tmp_path / "bucket/facts.csv", index=False)
    return tmp_path / "bucket"


@pytest.mark.parametrize("sharded", [False, True])
def test_a_run_in_a_bucket_resumes_past_a_broken_upload(bucket, tmp_path, sharded):
    settings = SMALL | {"train.shard_tables": sharded}
    kgjax.train("complex", DATA, workdir=RUN, overrides=settings | {"train.epochs": 3})
    (bucket / "run/checkpoints/3/_CHECKPOINT_METADATA").unlink()
    assert kgjax.train("complex", DATA, workdir=RUN, overrides=settings).workdir == RUN

    local = kgjax.train("complex", bucket / "facts.csv", workdir=tmp_path / "a", overrides=settings)
    for address in (RUN, f"{RUN}/model/"):
        assert np.array_equal(
            kgjax.load_model(address).weights["entities"], local.model.weights["entities"]
        )
    assert (bucket / "run/metrics.jsonl").read_text() == (
        local.workdir / "metrics.jsonl"
    ).read_text()
    assert json.loads((bucket / "run/results.json").read_text())["test"] == local.results["test"]
    assert {path.parent.name for path in bucket.glob("run/checkpoints/*/_CHECK*")} == {"3", "4"}
    with pytest.raises(KgjaxError, match="gs://bucket/run holds another run"):
        kgjax.train("complex", DATA, workdir=RUN, overrides=settings | {"model.dim": 5})


def test_a_missing_object_is_named(bucket):
    with pytest.raises(KgjaxError, match="There is nothing at gs://bucket/other"):
        kgjax.load_data("gs://bucket/other")


def test_each_host_deletes_its_own_uploads_and_no_others(bucket):
    (bucket / "run").mkdir()
    (bucket / "run/theirs").write_text("x")
    mirror = Mirror(RUN)
    (mirror.pull() / "mine").write_text("y")
    mirror.push(is_owner=False)
    assert (bucket / "run/mine").exists()
    for name in ("mine", "theirs"):
        (mirror.local / name).unlink()
    mirror.push(is_owner=False)
    assert [path.name for path in (bucket / "run").iterdir()] == ["theirs"]
