import dataclasses

import jax
import numpy as np
import pytest

import kgjax
from kgjax import KgjaxError
from kgjax.evaluation.alignment import PairEvaluator
from kgjax.methods import ermf
from kgjax.methods.ermf.inputs import JointGraph
from kgjax.methods.ermf.stage import ERMFStage
from kgjax.methods.ermf.steps import seed_loss
from kgjax.methods.ermf.translations import negatives
from kgjax.methods.ermf.weighing import Parts, weigh
from kgjax.ops.lookup import NO_ROW
from kgjax.ops.nearest import unit_rows
from kgjax.runtime import caches
from kgjax.runtime.hardware import Hardware

SMALL = {"model.dim": 16, "train.epochs": 16, "train.batch_size": 200, "train.learning_rate": 0.02}
SMALL |= {"negatives.refresh": 3, "eval.every": 4}


@pytest.fixture(scope="module")
def pair(twins):
    return twins(pictured=0.5)


@pytest.fixture(scope="module")
def build(pair, tiny_bert):
    def make(changes=None, preset=""):
        config = kgjax.load_config(
            f"ermf:{preset}", SMALL | {"text.encoder": tiny_bert} | (changes or {})
        )
        return ERMFStage(config, PairEvaluator(pair))

    return make


@pytest.fixture(scope="module")
def train(pair, tiny_bert):
    def run(workdir, changes=None):
        return kgjax.train(
            "ermf",
            pair,
            workdir=workdir,
            overrides=SMALL | {"text.encoder": tiny_bert} | (changes or {}),
        )

    return run


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("ermf"))


@pytest.mark.parametrize("preset", ["", "fb15k-db15k-paper"])
def test_every_parameter_gets_a_gradient(build, preset):
    stage = build({"loss.penalty": 0, "train.copy_attributes": False}, preset)
    state, inputs = jax.jit(stage.init)(jax.random.key(0)), stage.batch(0, 0).arrays
    gradient = jax.jit(jax.grad(seed_loss, 1), static_argnums=0)(
        stage.settings, state["weights"], inputs
    )
    assert not gradient.pop("relations").any()
    for path, leaf in jax.tree.leaves_with_path(gradient):
        assert leaf.any(), path
    before = np.array(state["weights"]["relations"])
    assert (stage.advance(state, inputs, 0, 1)[0]["weights"]["relations"] != before).all()


def test_an_embedding_does_not_depend_on_its_batch(build, run):
    stage, weights = build(), run.model.weights["params"]
    np.testing.assert_allclose(
        stage.fuse(weights, block=7)[0], run.model.weights["embeddings"], atol=1e-3
    )


def test_the_fingerprint_does_not_depend_on_how_the_encoder_rounds(build, monkeypatch):
    before = build()
    monkeypatch.setattr(caches, "cached_features", lambda _, compute: compute() * 1.0001 + 1e-3)
    after = build()
    assert (after.joint.names != before.joint.names).any()
    assert after.sources == before.sources


def test_only_training_seeds_are_swapped_or_copied(build, pair):
    joint = build({"train.copy_attributes": True}).joint
    border, (heads, _, tails) = len(pair.left), joint.triples.T
    crossing = joint.triples[(heads < border) != (tails < border)]
    assert len(crossing) and np.isin(crossing[:, ::2], joint.seeds).any(axis=1).all()
    ids = np.arange(joint.size)
    gained = joint.value_counts(ids) > build().joint.value_counts(ids)
    assert gained.any() and np.isin(ids[gained], joint.seeds).all()


def test_negatives_are_guided_and_never_facts(build, pair):
    stage = build({"negatives.uniform": 20})
    sampler, joint = stage.translations, stage.joint
    images = pair.left.images
    cosines = unit_rows(images.content) @ unit_rows(images.content).T
    expected = images.entities[np.argsort(-np.where(cosines < 0.4, cosines, -9))[:, :5]]
    assert (sampler.guides.visual[images.entities] == expected).all()

    neighbours = sampler.neighbours(
        unit_rows(np.random.default_rng(0).normal(size=(joint.size, 4)).astype(np.float32))
    )
    assert (neighbours != np.arange(joint.size)[:, None]).all()
    batch = jax.tree.map(lambda batches: batches[0], stage.batch(0, 0).arrays.facts)
    ids, is_neighbour = map(
        np.asarray, negatives(sampler.settings, sampler.guides, neighbours, batch)
    )
    facts, refused = set(map(tuple, joint.triples.tolist())), 0
    for row, (head, relation, tail) in enumerate(batch.triples.tolist()):
        replaced = head if batch.on_head[row] else tail
        assert is_neighbour[row] == (replaced not in joint.pictured)
        assert ids[row, -1] in {
            *(neighbours if is_neighbour[row] else sampler.guides.visual)[replaced],
            NO_ROW,
        }
        for drawn, kept in zip(batch.uniform[row], ids[row], strict=False):
            is_fact = (
                (drawn, relation, tail) if batch.on_head[row] else (head, relation, drawn)
            ) in facts
            assert kept == (NO_ROW if is_fact else drawn)
            refused += is_fact
    assert refused


@pytest.mark.parametrize(
    ("switch", "parameter"),
    [
        ("model.structure", "nodes"),
        ("model.relations", "entities"),
        ("model.images", "image_encoder"),
        ("model.attributes", "attribute_encoder"),
        ("fusion.soft_attention", "query_in"),
        ("fusion.cross_attention", "stand_in"),
        ("fusion.multi_layer", "top_in"),
        ("negatives.guided", "nothing"),
    ],
)
def test_each_ablation_leaves_its_part_out_and_exports(build, switch, parameter):
    stage = build({switch: False, "fusion.weighed_on": "seeds"})
    state = jax.eval_shape(stage.init, jax.random.key(0))
    assert parameter not in {*state["weights"], *state["weights"].get("fusion", ())}
    arguments = state, stage.batch(0, 0).arrays, 0, 1
    exported = jax.export.export(stage.steps.advance, platforms=["tpu", "cuda"])(*arguments)
    assert "custom_call @xla_buffer" not in exported.mlir_module()


def test_it_learns_and_masks_missing_pictures_after_reloading(run, pair):
    assert run.results["test"]["hits@1"] > 0.6
    model = kgjax.load_model(run.workdir)
    assert model.evaluate()["test"] == run.results["test"]
    assert model.pair.left.coverage() == pair.left.coverage()
    pictured = np.flatnonzero(model.weights["attention"]["images"][: len(pair.left)])
    assert pictured.tolist() == pair.left.images.entities.tolist()
    table = model.explain("l3", "r3")
    assert table["weight"][table["evidence"].str.startswith("modality")].sum() == pytest.approx(1)


def test_the_papers_recipe_steps_the_graph_encoder_for_each_batch(build):
    stage = build({"train.batch_size": 100}, "fb15k-db15k-paper")
    assert stage.steps_per_epoch == -(-len(stage.joint.triples) // 100) > 4
    assert len(stage.batch(0, 0).arrays.facts.triples) == 1


def test_csls_takes_half_of_each_sides_mean_cosine_with_its_nearest(build, run, pair):
    vectors, joint = run.model.weights["embeddings"], build().joint
    left, right = joint.open_sides
    cosines = vectors[left] @ vectors[right].T
    by_left, by_right = (np.sort(x)[:, -3:].mean(1) for x in (cosines, cosines.T))
    expected = cosines - by_left[:, None] / 2 - by_right[None] / 2
    scores = ermf.build_scorer(run.config, pair, run.model.weights, None)
    gaps = scores.left[left] @ scores.right[right - len(pair.left)].T - expected
    assert np.ptp(gaps) < 1e-5


def test_weighing_learns_which_modality_to_trust_and_ignores_the_test(twins, tiny_bert):
    pair = twins(400, seed_fraction=0.9)
    config = kgjax.load_config("ermf", {"text.encoder": tiny_bert, "model.attributes": False})
    rng, size = np.random.default_rng(0), sum(pair.shape)
    units, middle = rng.normal(size=(2, size, 2, 8)).astype(np.float32)
    links = np.concatenate([pair.train, pair.valid, pair.test])
    units[links[:, 1] + len(pair.left), 1] = units[links[:, 0], 1]
    parts = Parts(units / np.linalg.norm(units, axis=2, keepdims=True), middle / 4)

    def shares(pair, **options):
        joint = JointGraph(config, pair, Hardware())
        return weigh(parts, joint, **{"soft_attention": True, "csls": 3} | options)[1]

    noise, signal, _ = (found := shares(pair)).mean(0)
    assert signal > 1.3 * noise
    assert np.array_equal(shares(dataclasses.replace(pair, test=pair.test[:1])), found)
    for equal in (
        shares(pair, soft_attention=False),
        shares(dataclasses.replace(pair, valid=pair.valid[:9])),
    ):
        assert np.array_equal(equal[:, 0], equal[:, 1])


def test_a_resumed_run_equals_the_unbroken_one(run, train, tmp_path):
    train(tmp_path, {"train.max_steps": 14})
    assert np.array_equal(
        train(tmp_path).model.weights["embeddings"], run.model.weights["embeddings"]
    )


def test_the_matcher_takes_its_embeddings_only_from_the_same_split(run, pair, twins, tmp_path):
    only = {
        f"channels.{name}": False
        for name in ("neighbours", "values", "profiles", "names", "images")
    }
    only["channels.ermf"] = str(run.workdir)
    assert (
        kgjax.train(None, pair, workdir=tmp_path / "a", overrides=only).results["test"]["hits@1"]
        > 0.6
    )
    with pytest.raises(KgjaxError, match="the same split"):
        kgjax.train(
            None, twins(pictured=0.5, seed_fraction=0.3), workdir=tmp_path / "b", overrides=only
        )
