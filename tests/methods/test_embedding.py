import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kgjax
from kgjax.data import Slot
from kgjax.evaluation import Evaluator
from kgjax.methods.embedding.stage import EmbeddingStage
from kgjax.methods.embedding.steps import init, is_fusable, plain_steps
from kgjax.models import EMBEDDING_MODELS
from kgjax.ops.lookup import NO_ROW
from kgjax.runtime.hardware import Hardware

SMALL = {"model.dim": 8, "model.init_scale": 0.3, "train.batch_size": 64}


def build(graph, name, settings=None):
    return EmbeddingStage(kgjax.load_config(name, SMALL | (settings or {})), Evaluator(graph))


def train(stage, epochs):
    state, losses = stage.init(jax.random.key(0)), []
    for epoch in range(epochs):
        steps, inputs = stage.batch(0, epoch * stage.steps_per_epoch)
        state, step_losses = stage.advance(state, inputs, 0, len(steps))
        losses.append(float(step_losses["loss"].sum()))
    return state, losses


@pytest.mark.parametrize("name", ["transe:wn18", "transe_mtp:wn18", "transh:wn18"])
@pytest.mark.parametrize(("count", "cap"), [(1, 1.0), (3, 0.0), (2, 5.0)])
def test_the_fused_kernel_takes_the_plain_steps(random_graph, name, count, cap):
    settings = {"negatives.count": count, "train.relation_cap": cap, "loss.margin": 0.5}
    stage = build(random_graph(num_entities=12, num_triples=400), name, settings)
    assert is_fusable(stage.settings)
    steps, inputs = stage.batch(0, 0)
    assert len(steps) == 5
    plain = jax.jit(plain_steps, static_argnums=0)(
        stage.settings, stage.init(jax.random.key(0)), inputs, 1, 5
    )
    fused = stage.advance(stage.init(jax.random.key(0)), inputs, 1, 5)
    for ours, reference in zip(jax.tree.leaves(fused), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(ours, reference, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("facts", "slot"),
    [
        ("a r b", Slot.TAIL),
        ("a r b; c r b", Slot.TAIL),
        ("a r b; a r c", Slot.HEAD),
        ("a r b; a r d; c r b; c r d", Slot.RELATION),
    ],
    ids=["one-to-one", "many-to-one", "one-to-many", "many-to-many"],
)
def test_mtp_adds_to_transes_gradient_a_term_for_the_predicted_slot(make_graph, facts, slot):
    graph = make_graph(train=facts, test="x s y")
    settings = {"model.unit_ball": False, "loss.margin": 99.0, "train.relation_cap": 0.0}
    transe, mtp = (build(graph, name, settings) for name in ("transe:wn18", "transe_mtp:wn18"))
    inputs = mtp.batch(0, 0).arrays
    slots, replacements = inputs.negatives
    assert (slots[..., 1] == slot).all()
    usual = inputs._replace(
        negatives=type(inputs.negatives)(slots[..., :1], replacements[:, :, :1])
    )

    def step(stage, inputs):
        return stage.advance(stage.init(jax.random.key(0)), inputs, 0, 1)[0]["weights"]

    def principle_term(weights):
        def distances(triples):
            head, tail = weights["entities"][triples[:, 0]], weights["entities"][triples[:, 2]]
            return jnp.abs(head + weights["relations"][triples[:, 1]] - tail).sum()

        corrupted = inputs.triples[0].copy()
        corrupted[:, slot] = replacements[0, :, 1, 0]
        return distances(inputs.triples[0]) - distances(corrupted)

    expected = jax.grad(principle_term)(mtp.init(jax.random.key(0))["weights"])
    assert any(gradient.any() for gradient in expected.values())
    with_term, without = step(mtp, inputs), step(transe, usual)
    for table, gradient in expected.items():
        np.testing.assert_allclose((without[table] - with_term[table]) / 0.01, gradient, atol=1e-4)


def test_shared_mtp_weights_the_predicted_slot(make_graph):
    graph = make_graph(train="a 1n b; a 1n c; a nn c; a nn d; b nn c; b nn d")
    stage = build(graph, "transe_mtp", {"loss.principle_weight": 0.5})
    assert stage.batch(0, 0).arrays.slot_weights.tolist() == [[1.5, 0, 1], [1, 0.5, 1]]


REGIMES = [
    ("unif", "margin", "adagrad"),
    ("bern", "self_adversarial", "adam"),
    ("principle", "softmax", "sgd"),
    ("shared", "self_adversarial", "adagrad"),
    ("all", "softmax", "adam"),
    ("sampled", "softmax", "adagrad"),
]


@pytest.mark.parametrize(
    ("name", "regime"), [*itertools.product(["complex", "rotate", "transe_mtp", "transh"], REGIMES)]
)
def test_every_model_learns_under_every_regime(random_graph, name, regime):
    settings = dict(zip(("negatives.kind", "loss.kind", "train.optimizer"), regime, strict=True))
    stage = build(
        random_graph(),
        name,
        settings | {"negatives.count": 8, "train.learning_rate": 0.03, "loss.relation_weight": 0},
    )
    _, losses = train(stage, epochs=30)
    assert losses[-1] < 0.95 * losses[0]


def test_one_versus_all_is_the_cross_entropy_of_the_ranking_scores(random_graph):
    graph = random_graph(num_triples=50)
    settings = {"negatives.kind": "all", "loss.penalty": 0.0, "loss.relation_weight": 0.0}
    stage = build(graph, "complex", settings | {"train.batch_size": 80})
    variables, expected = {"params": stage.init(jax.random.key(0))["weights"]}, 0
    for slot in (Slot.HEAD, Slot.TAIL):
        scores = stage.settings.model.apply(
            variables, jnp.asarray(graph.train), slot, method="complete"
        )
        expected -= jax.nn.log_softmax(scores)[np.arange(40), graph.train[:, slot]].sum()
    assert train(stage, epochs=1)[1] == pytest.approx([float(expected)], rel=1e-5)


@pytest.mark.parametrize("name", ["complex", "transh"])
def test_scoring_a_query_once_takes_the_step_of_scoring_it_for_each_answer(random_graph, name):
    graph = random_graph(num_entities=12, num_triples=300)
    settings = {"negatives.kind": "all", "loss.penalty": 0.1, "loss.relation_weight": 0.5}
    settings |= {"loss.temperature": 0.7, "train.optimizer": "sgd", "train.learning_rate": 0.01}
    once, plain = (build(graph, name, settings | {"train.answers_together": n}) for n in (3, 1))
    steps, inputs = once.batch(0, 0)
    assert (inputs.triples == NO_ROW).any()
    assert once.settings.objective.queries < inputs.triples.shape[1] / 2
    ours, reference = (
        stage.advance(stage.init(jax.random.key(0)), inputs, 0, len(steps))
        for stage in (once, plain)
    )
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), ours, reference
    )


@pytest.mark.parametrize(("count", "tolerance"), [(300, 1e-5), (200, 0.01)])
def test_the_sampled_softmax_estimates_one_versus_all(random_graph, count, tolerance):
    graph = random_graph(num_entities=300, num_triples=4000)
    # Skewed tails make the weights matter.
    graph.train[::2, Slot.TAIL] %= 5
    settings = {"train.learning_rate": 1e-9, "model.init_scale": 0.6, "negatives.count": count}
    exact, sampled = (
        train(build(graph, "complex", settings | {"negatives.kind": kind}), epochs=1)[1]
        for kind in ("all", "sampled")
    )
    assert sampled == pytest.approx(exact, rel=tolerance)


@pytest.mark.parametrize(("size", "objective"), [(30, "OneVersusAll"), (50_001, "SampledSoftmax")])
def test_the_default_samples_negatives_only_on_a_large_graph(random_graph, size, objective):
    assert type(build(random_graph(size), "complex").settings.objective).__name__ == objective


def test_the_default_scores_a_query_once_where_that_saves_much(random_graph):
    graph = random_graph(num_entities=5000, num_triples=8000)
    graph.train[:, Slot.HEAD] %= 50
    assert type(build(graph, "complex").settings.objective).__name__ == "QueriesVersusAll"


def test_an_epoch_visits_each_triple_once_in_a_new_order(random_graph, monkeypatch):
    monkeypatch.setattr("kgjax.methods.embedding.stage._IDS_PER_BATCH", 200)
    graph = random_graph()
    stage, step, seen = build(graph, "transe:wn18", {"train.batch_size": 24}), 0, []
    while step < 2 * stage.steps_per_epoch:
        steps, inputs = stage.batch(0, step)
        np.testing.assert_array_equal(stage.batch(0, steps[-1]).arrays.triples, inputs.triples)
        seen += [row for row in inputs.triples.reshape(-1, 3).tolist() if row[0] != NO_ROW]
        step = steps.stop
    assert sorted(seen[:160]) == sorted(seen[160:]) == sorted(graph.train.tolist())
    assert seen[:160] != seen[160:]


@pytest.mark.parametrize(
    ("name", "settings"),
    [("transe:wn18", {}), ("transe", {}), ("complex", {"negatives.kind": "shared"})],
)
def test_a_sampled_step_needs_no_memory_that_grows_with_the_table(random_graph, name, settings):
    stage = build(random_graph(), name, {"negatives.count": 4} | settings)
    inputs = stage.batch(0, 0).arrays

    def scratch_bytes(num_entities):
        model = stage.settings.model.clone(num_entities=num_entities)
        state = jax.eval_shape(
            functools.partial(init, dataclasses.replace(stage.settings, model=model)),
            jax.random.key(0),
        )
        return (
            jax.jit(stage.advance, donate_argnums=0)
            .lower(state, inputs, 0, 1)
            .compile()
            .memory_analysis()
            .temp_size_in_bytes
        )

    assert scratch_bytes(5_000_000) == scratch_bytes(50_000)


@pytest.mark.parametrize("name", [*EMBEDDING_MODELS, "transe_mtp:wn18"])
def test_steps_export_for_accelerators_without_callbacks(random_graph, name):
    stage = build(random_graph(), name)
    arguments = jax.eval_shape(stage.init, jax.random.key(0)), stage.batch(0, 0).arrays, 0, 1
    exported = jax.export.export(jax.jit(stage.advance), platforms=["tpu", "cuda"])(*arguments)
    assert "custom_call @xla_buffer" not in exported.mlir_module()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"negatives.kind": "hard"}, "Choose from unif, bern, principle, shared, sampled, all"),
        ({"negatives.kind": "all", "loss.kind": "margin"}, "needs loss.kind=softmax"),
        ({"negatives.kind": "unif", "loss.relation_weight": 1}, "needs negatives.kind shared"),
        ({"train.optimizer": "lion"}, "Choose from sgd, adagrad, adam"),
    ],
)
def test_settings_that_cannot_work_are_named(random_graph, settings, message):
    with pytest.raises(kgjax.KgjaxError, match=message):
        build(random_graph(), "transe", settings)


def test_an_accelerator_learns_as_well_from_negatives_that_it_draws_itself():
    graph, found = kgjax.load_data("world"), []
    config = kgjax.load_config("transe_mtp:wn18", {"model.dim": 16})
    for hardware in (Hardware(), Hardware(is_accelerator=True)):
        stage = EmbeddingStage(config, Evaluator(graph, hardware=hardware))
        state = stage.init(jax.random.key(0))
        for epoch in range(40):
            steps, arrays = stage.batch(0, epoch * stage.steps_per_epoch)
            assert (arrays.triples is None) == hardware.is_accelerator
            state, totals = stage.advance(state, stage.place(arrays), 0, len(steps))
        found.append(float(totals["loss"].sum()))
    assert found[1] == pytest.approx(found[0], rel=0.1)
