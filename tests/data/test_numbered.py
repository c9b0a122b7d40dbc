"""Data as researchers hold it: arrays of ids, dicts by split, and what PyKEEN saves."""

import numpy as np
import pandas as pd
import pytest

from kgjax import KgjaxError, load_data

IDS = {"train": [[0, 0, 11], [11, 1, 2], [2, 0, 0]], "valid": [[0, 1, 2]], "test": [[2, 1, 11]]}
LABELS = ["zebra", "NA", "007", 'a "b"\tc', *"defghijk"]


def save_as_pykeen(folder, triples, labels=LABELS):
    """As `TriplesFactory.to_path_binary` of PyKEEN 1.11 does."""
    folder.mkdir(parents=True)
    table = pd.DataFrame(triples, columns=["head", "relation", "tail"])
    table.to_csv(folder / "numeric_triples.tsv.gz", sep="\t", index=False)
    for kind, texts in {"entity": labels, "relation": ["r", "q"]}.items():
        rows = pd.DataFrame({"label": texts}).rename_axis("id")
        rows.to_csv(folder / f"{kind}_to_id.tsv.gz", sep="\t")
    (folder / "base.pth").write_bytes(b"not even a pickle")


def test_arrays_keep_their_ids():
    graph = load_data(
        {"Training": np.array(IDS["train"]), "dev": IDS["valid"], "test": IDS["test"]}
    )
    assert {split: graph.split(split).tolist() for split in IDS} == IDS
    assert graph.entities.labels.tolist() == list(map(str, range(12)))


def test_one_array_is_split_as_a_file_is():
    facts = np.random.default_rng(0).integers([30, 3, 30], size=(600, 3))
    graph = load_data(facts)
    assert len(graph.valid) and len(graph.test)
    assert sorted(graph.known.tolist()) == np.unique(facts, axis=0).tolist()


def test_a_dict_of_frames_is_read_as_a_folder_is(tmp_path):
    frames = {x: pd.DataFrame(ids, columns=["head", "relation", "tail"]) for x, ids in IDS.items()}
    for split, frame in frames.items():
        frame.to_csv(tmp_path / f"{split}.csv", index=False)
    assert load_data(frames).fingerprint() == load_data(tmp_path).fingerprint()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"test": IDS["test"]}, "needs train"),
        (IDS | {"holdout": IDS["test"]}, "This has train, valid, test, holdout"),
        (IDS | {"dev": IDS["test"]}, "each once"),
        (IDS | {"test": pd.DataFrame(IDS["test"])}, "all be DataFrames"),
        (np.zeros((3, 5), int), r"shape \[n, 3\]"),
        (np.array([["a", "r", "b"]]), "For labels, use a DataFrame"),
        (np.array([[0, 0, -1]]), "tail id -1"),
        (np.array([[0, 0, 10**9]]), "only 2 are used"),
    ],
)
def test_what_cannot_be_triples_is_refused(data, message):
    with pytest.raises(KgjaxError, match=message):
        load_data(data)


def test_pykeens_data_set_keeps_its_ids_and_labels(tmp_path):
    for name, triples in zip(("training", "validation", "testing"), IDS.values(), strict=True):
        save_as_pykeen(tmp_path / "set" / name, triples)
    graph = load_data(tmp_path / "set")
    assert {split: graph.split(split).tolist() for split in IDS} == IDS
    assert graph.entities.labels.tolist() == LABELS
    assert sorted(load_data(tmp_path / "set/training").known.tolist()) == sorted(IDS["train"])


def test_pykeens_splits_must_share_their_ids(tmp_path):
    save_as_pykeen(tmp_path / "training", IDS["train"])
    save_as_pykeen(tmp_path / "testing", IDS["test"], LABELS[::-1])
    with pytest.raises(KgjaxError, match="numbers its labels otherwise"):
        load_data(tmp_path)
