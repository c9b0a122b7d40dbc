import importlib
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from kgjax import KgjaxError
from kgjax.models.bert import pool
from kgjax.ops.packing import Sentence, pack
from kgjax.pretrained import hub, text
from kgjax.pretrained.text import load_text_encoder

PAIRS = [("A dog, domesticated from the wolf.", "hypernym"), ("Zürich", "is in"), ("x " * 20, "y")]


@pytest.mark.parametrize(
    "name",
    [
        "google/bert_uncased_L-2_H-128_A-2",
        "sentence-transformers/all-MiniLM-L6-v2",
        "google-bert/bert-base-uncased",
    ],
)
def test_packed_outputs_equal_pytorchs(needed, name):
    torch = needed(lambda: importlib.import_module("torch"), "the `reference` extra")
    import transformers

    folder, encoder = needed(lambda: hub.model_folder(name), name), load_text_encoder(name)
    pieces = [encoder.tokenize(pair, 64) for pair in PAIRS]
    tokens = pack([encoder.sentence(*pair) for pair in pieces], 48)
    assert len(tokens.ids) == 1
    bert = encoder.bert.clone(dtype="float32")
    with jax.default_matmul_precision("highest"):
        ours = jax.jit(bert.apply)({"params": encoder.weights}, tokens)

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    reference = transformers.BertModel.from_pretrained(folder).eval()
    for index, pair in enumerate(PAIRS):
        with torch.no_grad():
            theirs = reference(**tokenizer(*pair, return_tensors="pt")).last_hidden_state[0].numpy()
        np.testing.assert_allclose(ours[tokens.texts == index], theirs, atol=1e-4)
        np.testing.assert_allclose(pool(ours, tokens, None)[index], theirs.mean(0), atol=1e-4)
        np.testing.assert_allclose(pool(ours, tokens, 1)[index], theirs[1], atol=1e-4)


def test_the_accelerators_form_is_close_and_keeps_float32_gradients(tiny_bert):
    encoder = load_text_encoder(tiny_bert)
    tokens = pack([encoder.sentence(ids) for ids in encoder.tokenize(["one", "and two"], 16)], 16)

    def gradient(**fields):
        bert = encoder.bert.clone(**fields)
        first = jax.jit(jax.grad(lambda w: bert.apply({"params": w}, tokens)[..., 0].sum()))
        return first(encoder.weights)["layer_0"]["expand"]["kernel"]

    plain, fast = gradient(dtype="float32", remat=False), gradient(dtype="bfloat16", remat=True)
    assert fast.dtype == np.float32
    assert 0 < np.linalg.norm(plain - fast) < 0.05 * np.linalg.norm(plain)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=30))
def test_packing_keeps_every_text_whole(sizes):
    sentences = [Sentence([index + 1] * size, 1) for index, size in enumerate(sizes)]
    packed = pack(sentences, 12)
    for index, (start, size) in enumerate(zip(packed.starts, sizes, strict=True)):
        assert start % 12 + size <= 12
        assert packed.ids.ravel()[start : start + size].tolist() == [index + 1] * size
        assert packed.positions[packed.texts == index].tolist() == list(range(size))
    assert len(packed.ids) <= 2 * sum(sizes) / 12 + 1


def test_a_texts_vector_does_not_depend_on_its_company(tiny_bert, monkeypatch):
    monkeypatch.setattr(text, "_CPU_TOKENS", 32)
    monkeypatch.setattr(text, "_TEXTS_PER_PACKING", 7)
    encoder, texts = load_text_encoder(tiny_bert), [f"{'ab' * (n % 9)} {n}" for n in range(20)]
    together = encoder.encode(texts, 16)
    for index in (0, 8, 19):
        np.testing.assert_allclose(
            encoder.encode([texts[index]], 16)[0], together[index], atol=1e-5
        )

    monkeypatch.setattr(text, "_encode", None)
    np.testing.assert_array_equal(encoder.encode(texts, 16), together)


def test_special_tokens_in_a_text_are_only_letters(tiny_bert):
    encoder = load_text_encoder(tiny_bert)
    assert encoder.special("sep") not in encoder.tokenize(["a [SEP] b"], 16)[0]


def edit_config(**changes):
    def edit(folder):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | changes))

    return edit


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.0.output.dense.bias"]
    save_file(weights, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit_config(model_type="roberta"), "has model_type 'roberta'. Only BERT"),
        (edit_config(hidden_act="relu"), "has hidden_act 'relu'"),
        (edit_config(intermediate_size=99), "does not fit its config"),
        (drop_a_weight, "lacks the weight encoder.layer.0.output.dense.bias"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_text("x"), "is damaged"),
        (lambda folder: (folder / "config.json").unlink(), "Cannot load"),
        (lambda folder: (folder / "vocab.txt").unlink(), "vocab.txt|Cannot load"),
    ],
)
def test_a_model_that_cannot_be_used_is_named(tiny_bert, tmp_path, damage, message):
    damage(Path(shutil.copytree(tiny_bert, tmp_path / "bert")))
    with pytest.raises(KgjaxError, match=message):
        load_text_encoder(str(tmp_path / "bert"))
