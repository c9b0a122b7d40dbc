import json

import jax
import numpy as np
import pytest

import kgjax
from kgjax.methods.akd_kgc.texts import encode, make_reader
from kgjax.ops.packing import pack
from kgjax.pretrained.text import TextEncoder, load_text_encoder
from kgjax.pretrained.token_states import TokenStates, whitening


@pytest.fixture(scope="module")
def encoder(tiny_bert):
    """Of two layers."""
    one = load_text_encoder(tiny_bert)
    described = json.loads(one.description)
    described["bert"]["num_layers"] = 2
    second = jax.tree.map(lambda weight: weight[::-1], one.weights["layer_0"])
    return TextEncoder(json.dumps(described), one.weights | {"layer_1": second}, one.hardware)


@pytest.fixture(scope="module")
def reader(encoder, random_graph):
    def build(tune):
        settings = kgjax.load_config("akd_kgc", {"text.tune": tune, "text.max_tokens": 24}).text
        found = make_reader(settings, encoder, random_graph(), None)
        return found, dict.fromkeys(["query_bert", "candidate_bert"], found.pretrained())

    return build


@pytest.mark.parametrize("is_kept", [False, True])
def test_token_states_are_those_of_each_text_read_alone(encoder, is_kept):
    sentences = list(map(encoder.sentence, encoder.tokenize(["a", "zebra", "12 3"], 9)))
    states = TokenStates(encoder, sentences, num_layers=1)
    if is_kept:
        states.keep()
    found = states.at(np.array([[2], [0], [2]]), np.arange(8)[None])
    for row, text in zip(found, (2, 0, 2), strict=True):
        size, lower = len(sentences[text].ids), encoder.bert.clone(num_layers=1)
        alone = lower.apply({"params": encoder.weights}, pack([sentences[text]], size))[0]
        np.testing.assert_allclose(row[:size], alone, atol=3e-3)
        assert not row[size:].any()


def test_the_top_over_cached_layers_reads_a_candidate_as_the_whole_bert_does(reader):
    (top, top_weights), (full, full_weights) = reader("top"), reader("full")
    assert list(top_weights["query_bert"]) == ["layer_1"]
    np.testing.assert_allclose(
        top.entity_vectors(top_weights), full.entity_vectors(full_weights), atol=5e-3
    )


def test_the_top_reads_a_query_from_its_entity_and_its_relation(reader):
    top, weights = reader("top")
    inputs = top.queries(np.array([[3, 1, 0]]))
    (_, *relation), entity = (
        top._states.read(np.array([30 + 1]))[:-1],
        top._states.read(np.array([3]))[:-1],
    )
    np.testing.assert_allclose(
        inputs.lower_states[inputs.tokens.texts == 0], [*entity, *relation], atol=3e-3
    )
    assert encode(top.module, "queries", weights, inputs).shape == (1, top.width)


def test_whitening_survives_rounding_where_directions_tie():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(200, 4)))[0]
    states = np.vstack([axes, -axes]) * [50, 50, 10, 1]
    first, second = (whitening(states + 1e-6 * rng.normal(size=states.shape), 2) for _ in range(2))
    np.testing.assert_allclose(first, second, atol=1e-4)
