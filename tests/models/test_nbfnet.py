import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgjax.models import NBFNet
from kgjax.ops.graphs.cones import ConeWalker, Queries
from kgjax.ops.graphs.fact_graph import FactGraph

NODES, RELATIONS, LAYERS = 24, 2, 3
# One size for all plans keeps each form to one compilation.
SIZES = np.array([5 * 2 * NODES] * (LAYERS + 1) + [5 * 2 * 50] * LAYERS)


def awkward_facts(rng):
    """Sparse, with a hub, a self-loop, parallel edges and isolated nodes."""
    facts = rng.integers([NODES - 2, RELATIONS, NODES - 2], size=(25, 3), dtype=np.int32)
    facts[:6, 2] = 0
    facts[6, 2] = facts[6, 0]
    facts[7] = facts[8, 0], 1 - facts[8, 1], facts[8, 2]
    return facts


@functools.cache
def initial_weights(model):
    graph, zero = FactGraph(np.zeros((1, 3), int), 1, RELATIONS).whole, np.zeros(1, int)
    return jax.device_get(model.init(jax.random.key(0), graph, Queries(zero, zero, None)))


@functools.partial(jax.jit, static_argnums=(0, 1))
def with_gradient(model, method, variables, *inputs):
    logits, pull_back = jax.vjp(lambda v: model.apply(v, *inputs, method=method), variables)
    return logits, pull_back(
        jnp.cos(jnp.arange(logits.size, dtype=logits.dtype)).reshape(logits.shape)
    )


@pytest.mark.parametrize(
    ("fields", "dtype", "rank_all"),
    [
        ({}, "float64", False),
        ({"dim": 32}, "float32", True),
        ({"dependent": True}, "float64", True),
        ({"dependent": True}, "float32", False),
        ({"message": "transe", "aggregator": "max"}, "float32", False),
        ({"aggregator": "sum"}, "float64", False),
    ],
    ids=str,
)
@settings(max_examples=15)
@given(seed=st.integers(0, 9999), removal=st.sampled_from([None, "own", "one hop"]))
def test_cone_dense_and_fused_forms_agree(fields, dtype, rank_all, seed, removal):
    rng = np.random.default_rng(seed)
    facts = awkward_facts(rng)
    graph = FactGraph(facts, NODES, RELATIONS)
    block = graph.without(facts[5:9], any_relation=removal == "one hop") if removal else graph.whole
    heads, relations = np.append(facts[5:9, 0], NODES - 1), rng.integers(2 * RELATIONS, size=5)
    queries = Queries(heads, relations, None if rank_all else rng.integers(NODES, size=(5, 3)))
    fused = NBFNet(RELATIONS, num_layers=LAYERS, **{"dim": 4} | fields)
    cones = ConeWalker(LAYERS, 2 * RELATIONS * fused.dependent).walk(block, queries).padded(SIZES)
    variables = jax.tree.map(lambda leaf: leaf.astype(dtype), initial_weights(fused))

    with jax.enable_x64(dtype == "float64"):
        reference = with_gradient(fused.clone(fused=False), None, variables, block, queries)
        others = [
            with_gradient(fused, None, variables, block, queries),
            with_gradient(fused, "on_cones", variables, cones),
        ]
    tolerance = 1e-9 if dtype == "float64" else 2e-3
    for other in others:
        for ours, expected in zip(jax.tree.leaves(other), jax.tree.leaves(reference), strict=True):
            scale = max(1, np.abs(np.asarray(expected)).max())
            np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance * scale)


def test_the_model_equals_its_equations_written_out():
    facts, head, relation = awkward_facts(np.random.default_rng(0)), 3, 1
    model = NBFNet(RELATIONS, dim=4, num_layers=2)
    weights = jax.tree.map(np.float64, initial_weights(model)["params"])
    edges = [*facts, *((t, r + RELATIONS, h) for h, r, t in facts)]
    query = weights["queries"][relation]
    states = boundary = np.outer(np.arange(NODES) == head, query)
    logs = np.log([1 + sum(v == node for *_, v in edges) for node in range(NODES)])
    for layer in (weights["layers_0"], weights["layers_1"]):
        updated = []
        for node, s in enumerate(logs / logs.mean()):
            sent = [states[u] * layer["relations"][r] for u, r, v in edges if v == node]
            m = np.array([boundary[node], *sent])
            four = np.concatenate(
                [m.mean(0), m.max(0), m.min(0), np.maximum(m.var(0), 1e-6) ** 0.5]
            )
            features = np.concatenate([states[node], four, four * s, four / max(s, 0.01)])
            matrix = np.vstack([layer["own"], *layer["summary"]])
            x = features @ matrix + layer["bias"]
            updated.append(states[node] + np.maximum(0, (x - x.mean()) / (x.var() + 1e-5) ** 0.5))
        states = np.array(updated)
    hidden = np.hstack([states, np.tile(query, (NODES, 1))]) @ weights["hidden"]["kernel"]
    expected = (
        np.maximum(0, hidden + weights["hidden"]["bias"]) @ weights["output"] + weights["offset"]
    )

    queries = Queries(np.array([head]), np.array([relation]), None)
    logits = model.apply(initial_weights(model), FactGraph(facts, NODES, RELATIONS).whole, queries)
    np.testing.assert_allclose(logits[0], expected, atol=1e-4)


def test_a_cone_holds_only_the_rows_that_matter():
    chain = FactGraph(np.array([[i, 0, i + 1] for i in range(99)]), 100, 1).whole
    queries = Queries(np.array([10, 90]), np.zeros(2, int), np.array([[12, 50], [50, 50]]))
    # Both queries share the background of node 50: three rows, then one. Node 12 adds as many.
    assert ConeWalker(2).walk(chain, queries).sizes[:3].tolist() == [6, 2, 2]


@pytest.mark.parametrize("form", ["dense", "cone"])
def test_nodes_that_look_alike_tie_exactly(form):
    star = FactGraph(np.array([[0, 0, leaf] for leaf in range(1, 1002)]), 1002, RELATIONS).whole
    model, queries = (
        NBFNet(RELATIONS, num_layers=2),
        Queries(np.zeros(1, int), np.zeros(1, int), None),
    )
    inputs = (star, queries) if form == "dense" else (ConeWalker(2).walk(star, queries).padded(),)
    apply = functools.partial(model.apply, method=None if form == "dense" else "on_cones")
    assert len(np.unique(jax.jit(apply)(initial_weights(model), *inputs)[0, 1:])) == 1


def test_probes_change_no_logit_and_have_the_references_gradients():
    facts = np.array([[i, i % 2, i + 1] for i in range(6)])
    query = Queries(np.array([1]), np.array([0]), np.array([[3]]))
    cones = ConeWalker(3).walk(FactGraph(facts, 7, RELATIONS).whole, query).padded()
    models = [NBFNet(RELATIONS, num_layers=3, fused=fused) for fused in (True, False)]
    variables = initial_weights(models[0])
    probes = [np.full(len(block.senders), 7, np.float32) for block in cones.blocks]

    def logit(model, probes):
        return model.apply(variables, cones, probes, method="on_cones")[0, 0]

    probed = jax.jit(jax.value_and_grad(logit, 1), static_argnums=0)
    (value, ours), (_, expected) = (probed(model, probes) for model in models)
    np.testing.assert_allclose(value, logit(models[0], None), atol=1e-5)
    assert all(np.abs(layer).max() > 1e-4 for layer in ours)
    np.testing.assert_allclose(np.concatenate(ours), np.concatenate(expected), atol=1e-4)
