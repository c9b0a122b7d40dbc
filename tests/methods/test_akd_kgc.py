import dataclasses
import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from kgjax.configs import declaration, settings_of

import kgjax
from kgjax import KgjaxError
from kgjax.config import to_config
from kgjax.data import Slot, Vocabulary
from kgjax.evaluation import Evaluator
from kgjax.methods import akd_kgc
from kgjax.methods.akd_kgc.lessons import Lesson
from kgjax.methods.akd_kgc.steps import student_loss
from kgjax.methods.akd_kgc.trust import region
from kgjax.methods.nbfnet.scorer import NBFNetScorer
from kgjax.methods.nesting import with_validated
from kgjax.models.akd import Merger, PathFeatures, Pools, TextFeatures
from kgjax.runtime.hardware import Hardware
from kgjax.training.stage import Earlier

SMALL = {
    "model.dim": 8,
    "model.num_layers": 2,
    "model.propagation": "dense",
    "teacher.epochs": 2,
    "contrast.epochs": 2,
    "contrast.batch_size": 128,
    "text.adapter": 16,
    "text.max_tokens": 24,
    "student.hidden": 8,
    "negatives.uniform": 4,
    "train.epochs": 2,
    "train.epoch_size": 40,
    "train.batch_size": 16,
}
TUNED = {"text.fine_tune": True, "text.tokens": True, "text.pooling": "cls", "text.dropout": 0.1}
TUNED |= {"text.learning_rate": 1e-3, "contrast.epochs": 0, "student.shortcuts": False}
TUNED |= {"student.states": True, "student.width": 0}


@pytest.fixture(scope="module")
def graph(random_graph):
    plain = random_graph()
    descriptions = [f"about {index * 7}" if index % 5 else "" for index in range(30)]
    return dataclasses.replace(plain, entities=plain.entities.replace(descriptions=descriptions))


@pytest.fixture(scope="module")
def train(graph, tiny_bert):
    def run(workdir, changes=None, data=graph):
        overrides = SMALL | {"text.encoder": tiny_bert} | (changes or {})
        return kgjax.train("akd_kgc", data, workdir=workdir, overrides=overrides)

    return run


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("akd"))


@pytest.fixture(scope="module")
def student(graph, tiny_bert, run):
    def build(changes, **evaluating):
        own = {"text.encoder": tiny_bert, "teacher.path": str(run.workdir), "contrast.epochs": 0}
        settings = settings_of(kgjax.load_config("akd_kgc", SMALL | own | changes))
        evaluator = Evaluator(graph, **evaluating)
        config = to_config(akd_kgc.settle(settings, evaluator.hardware))
        (stage,) = akd_kgc.build_stages(config, evaluator)
        stage.start(Earlier({"teacher": run.model.weights["teacher"]}, None))
        return stage, stage.init(jax.random.key(0))

    return build


def same_weights(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first.model.weights, second.model.weights))


def test_the_split_first_layer_equals_the_papers_concatenation():
    rng = np.random.default_rng(0)
    query, values, relation, states = (rng.normal(size=s) for s in (6, (5, 6), 4, (5, 4)))
    degrees = np.arange(5.0)
    inputs = TextFeatures(query, values, None), PathFeatures(relation, states, None), 3.0, degrees
    merger = Merger(hidden=7, shortcuts=False)
    weights = merger.init(jax.random.key(0), *inputs)["params"]
    parts = {
        "query": np.tile(query, (5, 1)),
        "value": values,
        "difference": query - values,
        "product": query * values,
        "degree": np.log1p([[3, degree] for degree in degrees]),
        "state": states,
        "relation": np.tile(relation, (5, 1)),
    }
    hidden = np.hstack(list(parts.values())) @ np.vstack([weights[name] for name in parts])
    expected = np.maximum(hidden + weights["bias"], 0) @ weights["output"] + weights["offset"]
    np.testing.assert_allclose(merger.apply({"params": weights}, *inputs), expected, atol=1e-5)


def test_the_teacher_sees_no_edge_that_is_asked_about(student, graph):
    stage, _ = student({"text.held_out": 0})
    facts = set(map(tuple, graph.train.tolist()))
    facts |= {(t, r + graph.num_relations, h) for h, r, t in facts}
    for step in range(3):
        block, _ = stage.request(contest := stage.contest(0, step))
        count = block.n_edge.item()
        edges = set(zip(block.senders[:count], block.edges, block.receivers, strict=False))
        asked = set()
        for row, column in np.argwhere(contest.counts):
            (head, relation, _), tail = contest.triples[row], contest.candidates[column]
            assert contest.is_true[row, column] == ((head, relation, tail) in facts)
            asked |= {(head, relation, tail), (tail, (relation + 4) % 8, head)}
        assert edges == facts - asked != facts
        ends = stage.batch(0, step).arrays.inputs.candidates
        assert np.array_equal(ends.degrees, np.diff(block.nodes.spans)[ends.ids, 0])


def test_every_weight_but_the_teachers_gets_a_gradient(student):
    stage, state = student(TUNED)
    inputs = stage.batch(0, 0).arrays.inputs
    gradient = jax.jit(
        jax.grad(lambda weights: student_loss(stage.settings, weights, inputs).loss)
    )(state["weights"])
    assert not any(leaf.any() for leaf in jax.tree.leaves(gradient.pop("teacher")))
    for path, leaf in jax.tree.leaves_with_path(gradient):
        # A key's bias adds the same to every logit of a softmax.
        assert leaf.any() or "key" in str(path), path


def test_a_learned_token_stands_before_each_text(student, graph):
    reader = student(TUNED)[0].reader
    tokens, learned, _ = reader.queries(np.array([[3, 5, 0]]))
    assert learned[learned > 0].tolist() == [1 + 3, 1 + graph.num_entities + 5]
    assert set(tokens.ids[learned > 0]) == {reader.encoder.special("mask")}
    assert tokens.segments[learned > 0].tolist() == [0, 1]
    assert reader.relation_texts[5] == "inverse of r1"
    assert reader.entity_texts[:2] == ["e0", "about 7"]


@pytest.mark.parametrize("changes", [TUNED, {}], ids=["the paper's", "the default"])
def test_the_step_exports_for_accelerators(student, changes):
    stage, state = student(changes, hardware=Hardware(is_accelerator=True))
    arguments = state, stage.batch(0, 0).arrays.inputs, 0, 1
    exported = jax.export.export(stage.steps.advance, platforms=["tpu", "cuda"])(*arguments)
    assert "callback" not in exported.mlir_module()
    assert "query_bert" in state["weights"]["encoders"]


def test_a_run_records_what_learns_on_its_machine(run):
    assert run.config.text.tune == "adapters"


def test_distillation_alone_moves_the_encoders(student):
    stage, state = student({"student.path": False})
    inputs = stage.batch(0, 0).arrays.inputs._replace(teaching=stage.lessons.logits(Lesson(0, 0)))
    assert "encoders" in stage.settings.trained and inputs.text.rates["encoders"] > 0
    gradient = jax.jit(
        jax.grad(lambda weights: student_loss(stage.settings, weights, inputs).distillation_loss)
    )(state["weights"])["encoders"]
    for leaf in jax.tree.leaves([gradient[x] for x in ("pools", "query_out", "candidate_out")]):
        assert leaf.any()


def test_a_lesson_is_the_teachers_reading_without_the_asked_facts(student, run, monkeypatch):
    stage, _ = student({})
    teacher, contest = run.model.weights["teacher"], stage.contest(0, 1)
    model, facts = stage.propagation.model, stage.propagation.facts
    read = jax.jit(lambda block: model.apply({"params": teacher}, block, contest.queries))
    logits = stage.lessons.logits(Lesson(0, 1))
    np.testing.assert_allclose(logits, read(facts.without(contest.facts)), atol=2e-3)
    assert np.abs(logits - read(facts.whole)).max() > 2e-2

    monkeypatch.delattr(NBFNetScorer, "run")
    assert np.array_equal(student({"loss.tau": 1})[0].lessons.logits(Lesson(0, 1)), logits)


def test_a_pool_starts_as_a_mean_of_the_words_that_there_are():
    words = np.array([[[9.0], [1], [2], [4], [0]]])
    pools = Pools(count=2, num_roles=1)
    found = pools.init_with_output(jax.random.key(0), words, np.array([0]))[0]
    name = (9 + np.e**2 * (1 + 2) + 4) / (2 + 2 * np.e**2)
    np.testing.assert_allclose(found, [[name, 4]], rtol=1e-6)


def test_the_region_is_close_knit_and_never_shown_to_the_encoders(student, graph):
    world = kgjax.load_data("world")
    is_in = np.isin(world.train[:, ::2], region(world, 0.1))
    assert 0.08 < is_in.any(axis=1).mean() <= 0.1
    # A random set of entities in a tenth of the facts would hold both ends of one in 400.
    assert is_in.all(axis=1).mean() > 0.01
    assert not len(region(world, 0))

    stage, _ = student({"text.held_out": 0.5})
    assert len(strangers := region(graph, 0.5))
    for contest in (stage.contest(0, step) for step in range(5)):
        assert not np.isin([*contest.triples[:, 0], *contest.candidates], strangers).any()


def test_a_final_fit_keeps_the_trust_that_validation_chose():
    members = {"embedding": {}, "rules": {}}
    measured = members | {"ranker": 1, "akd_kgc": {"teacher": {}, "merger": 1, "trust": 1}}
    final = jax.tree.map(lambda _: 2, measured)
    kept = with_validated(declaration("blend+akd_kgc"), final, measured)
    assert kept == members | {"ranker": 1, "akd_kgc": {"teacher": {}, "merger": 2, "trust": 1}}


def test_a_new_head_gets_the_trust_for_new_entities(run, graph):
    saved = run.model._saved
    weights = saved.weights | {"trust": np.array([0.5, 0], np.float32)}
    labels = ["new", *graph.entities.labels[1:]]
    renamed = dataclasses.replace(
        graph, entities=Vocabulary(labels, descriptions=graph.entities.descriptions)
    )
    scorer = type(run.model)(dataclasses.replace(saved, weights=weights), renamed)._scorer
    student, members = scorer.complete_with_members(np.array([[0, 1, 0], [1, 1, 0]]), Slot.TAIL)
    assert (student == members["teacher"]).all(axis=1).tolist() == [True, False]


def test_one_command_trains_every_stage_and_logs_alpha(run):
    for stage in ("teacher", "contrast"):
        assert "mrr" in (run.workdir / stage / "metrics.jsonl").read_text()
    line = json.loads((run.workdir / "metrics.jsonl").read_text().splitlines()[1])
    assert 0 < line["alpha"] < 1
    assert min(line["student_cross_entropy"], line["teacher_cross_entropy"]) > 0


def test_teacher_test_is_what_nbfnet_scores_alone(run, graph, train, tmp_path):
    overrides = {key: value for key, value in SMALL.items() if key.startswith("model.")}
    alone = kgjax.train(
        "nbfnet", graph, workdir=tmp_path / "a", overrides=overrides | {"train.epochs": 2}
    )
    assert run.results["teacher_test"]["mrr"] == pytest.approx(alone.results["test"]["mrr"])
    assert alone.model.graph.entities.descriptions is None

    taught = train(tmp_path / "b", {"teacher.path": str(tmp_path / "a"), "model.dim": 99})
    assert same_weights(taught, run)
    assert str(tmp_path) not in (taught.workdir / "model/model.json").read_text()


@pytest.mark.parametrize("steps", [2, 5])
def test_a_run_resumes_in_any_stage(run, train, tmp_path, steps):
    train(tmp_path, {"train.max_steps": steps})
    assert same_weights(train(tmp_path), run)


def test_changed_descriptions_are_not_resumed(run, train, graph):
    with pytest.raises(KgjaxError, match="holds another run"):
        train(run.workdir, data=graph.without_descriptions())


def test_a_teacher_that_saw_the_test_facts_is_refused(run, train, graph, tmp_path):
    swapped = dataclasses.replace(graph, train=graph.train[5:], test=graph.train[:5])
    with pytest.raises(KgjaxError, match="trained on 5 of the facts that this run holds out"):
        train(tmp_path, {"teacher.path": str(run.workdir)}, swapped)
    with pytest.raises(KgjaxError, match="trained on 5 of the facts"):
        train(
            tmp_path,
            {"teacher.path": str(run.workdir)},
            dataclasses.replace(graph, inductive=swapped),
        )


@pytest.mark.parametrize(
    "changes",
    [
        {"model.propagation": "cone"},
        TUNED,
        {"student.description": False},
        {"student.path": False, "loss.distill": False},
    ],
    ids=["frozen", "fine-tuned", "without description", "without path"],
)
def test_a_saved_model_answers_without_its_encoder(run, train, tiny_bert, tmp_path, changes):
    encoder = shutil.copytree(tiny_bert, tmp_path / "bert")
    train(
        tmp_path / "a", changes | {"text.encoder": str(encoder), "teacher.path": str(run.workdir)}
    )
    shutil.rmtree(encoder)
    model = kgjax.load_model(tmp_path / "a/model")
    answers = model.predict(head="e1", relation="r2", top=30)
    np.testing.assert_allclose(model.score(answers)["score"], answers["score"], atol=1e-4)
    head, relation, tail = (model.graph.vocabulary(s).labels[model.graph.train[0, s]] for s in Slot)
    if changes.get("student.path", True):
        assert [(head, relation, tail)] in model.explain(head, relation, tail, top=50)[
            "facts"
        ].tolist()
    else:
        assert "does not read paths" in model.path_meaning


def test_an_entity_with_only_a_description_is_ranked_by_it(run, graph, tmp_path):
    labels = {
        slot.name.lower(): graph.vocabulary(slot).labels[graph.train[:, slot]] for slot in Slot
    }
    pd.DataFrame(labels).to_csv(tmp_path / "train.csv", index=False)
    (tmp_path / "entity_text.tsv").write_text("new\tzebra\ntwin\tzebra\nother\t1 2 3\n")
    model = kgjax.load_model(run.workdir, tmp_path)
    scores = model.predict(head="e1", relation="r0", top=99).set_index("tail")["score"]
    assert scores["new"] == pytest.approx(scores["twin"], abs=1e-5)
    assert abs(scores["new"] - scores["other"]) > 1e-3
    before = run.model.predict(head="e1", relation="r0", top=99).set_index("tail")["score"]
    assert len(scores) == len(before) + 3
    assert len(model.predict(head="new", relation="r0")) == 10
    assert model.graph.entities.texts()[model.graph.entities.id("e1")] == "about 7"


def test_a_teacher_alone_is_not_resumed_with_other_settings(run, train, tmp_path):
    shutil.copy(run.workdir / "config.json", tmp_path)
    shutil.copytree(run.workdir / "teacher", tmp_path / "teacher")
    with pytest.raises(KgjaxError, match="learning_rate was"):
        train(tmp_path, {"teacher.learning_rate": 0.5})
