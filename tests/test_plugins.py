"""A user's own parts: named in a config, and kept with the results that they made."""

import json
import shutil
import sys
import types

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from kgjax.configs import COMPLETION, Key, Method

import kgjax
from kgjax import KgjaxError, plugins
from kgjax.models import EMBEDDING_MODELS, DistMult
from kgjax.training.stage import OnePass

pytestmark = pytest.mark.usefixtures("no_plugins")

SMALL = {"model.dim": 8, "train.epochs": 2}
IDEA = """
import flax.linen as nn
import jax.numpy as jnp
from kgjax.models import EmbeddingModel

SIGN = 1.0

def squash(rows):
    return jnp.tanh(rows)

class Gated(EmbeddingModel):
    shift: float = 0.0
    sizes: tuple = (4,)
    cap: float | None = None

    def setup(self):
        super().setup()
        self.layers = [nn.Dense(size) for size in (*self.sizes, self.dim)]

    def score(self, head, relation, tail):
        gate = self.dropout(relation, 0.1)
        for layer in self.layers:
            gate = squash(layer(gate))
        return SIGN * (head * gate * tail).sum(-1) + self.shift

def hinge(positive, negatives, *, where, gap=1.0):
    return jnp.where(where, nn.relu(gap - positive[..., None] + negatives), 0).mean(-1)
"""
HARMLESS = {
    "def squash(rows):\n": 'def squash(rows):\n    """Bounded."""\n\n    # A comment.\n',
    "gate": "filtered",
    "class Gated(EmbeddingModel):": 'class Gated(EmbeddingModel):\n    """A docstring."""\n',
}


@pytest.fixture(scope="module")
def graph(random_graph):
    return random_graph()


@pytest.fixture(scope="module")
def trained(graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("idea")
    train_idea(folder, graph, IDEA)
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def train_idea(folder, graph, source, **changes):
    (file := folder / "idea.py").write_text(source)
    overrides = SMALL | {"loss.kind": f"{file}:hinge", "loss.gap": "2"} | changes
    return kgjax.train(f"{file}:Gated", graph, workdir=folder / "run", overrides=overrides)


def load_idea(folder, source):
    (folder / "idea.py").write_text(source)
    kgjax.load_plugins(folder / "idea.py")
    return kgjax.load_model(folder / "run")


def test_a_run_stores_bare_names_and_options(folder):
    stored = (folder / "run/config.json").read_text()
    config = json.loads(stored)["config"]
    assert (config["method"], config["loss"]["kind"], config["loss"]["gap"]) == (
        "Gated",
        "hinge",
        2,
    )
    assert "idea.py" not in stored + (folder / "run/model/model.json").read_text()


def test_dense_layers_learn_and_answers_have_no_dropout(folder):
    model = load_idea(folder, IDEA)
    assert np.abs(model.weights["layers_0"]["bias"]).min() > 0
    first, again = (model.predict(head="e1", relation="r1") for _ in range(2))
    assert first.equals(again)
    assert set(model.embeddings()) == {"entities", "relations"}


def test_a_resumed_run_with_dropout_equals_an_unbroken_one(folder, graph, tmp_path):
    resumed = train_idea(folder, graph, IDEA, **{"train.epochs": 4})
    unbroken = train_idea(tmp_path, graph, IDEA, **{"train.epochs": 4})
    jax.tree.map(np.testing.assert_array_equal, resumed.model.weights, unbroken.model.weights)


def test_a_harmless_edit_locks_nobody_out(folder, graph):
    source = IDEA
    for old, new in HARMLESS.items():
        source = source.replace(old, new)
    before = load_idea(folder, IDEA).evaluate()["test"]
    assert train_idea(folder, graph, source).results["test"] == before


@pytest.mark.parametrize(
    ("old", "new"),
    [("SIGN = 1.0", "SIGN = -1.0"), ("jnp.tanh", "jnp.cos"), ("self.dim)]", "3, self.dim)]")],
)
def test_weights_never_meet_other_code(folder, graph, old, new):
    with pytest.raises(KgjaxError, match="code behind this Gated model has changed"):
        load_idea(folder, IDEA.replace(old, new))
    with pytest.raises(KgjaxError, match="the code of Gated has changed"):
        train_idea(folder, graph, IDEA.replace(old, new))


def test_a_changed_loss_stops_a_rerun_but_not_the_model(folder, graph):
    source = IDEA.replace(".mean(-1)", ".sum(-1)")
    assert len(load_idea(folder, source).predict(head="e1", relation="r1", top=3)) == 3
    with pytest.raises(KgjaxError, match="the code of hinge has changed"):
        train_idea(folder, graph, source)


def test_a_sweep_refuses_to_show_trials_of_other_code(graph, tmp_path):
    def sweep(source):
        (file := tmp_path / "idea.py").write_text(source)
        space = {"loss.kind": [f"{file}:hinge"]}
        return kgjax.sweep("distmult", graph, workdir=tmp_path / "s", space=space, overrides=SMALL)

    assert sweep(IDEA).table.equals(sweep("# A note.\n" + IDEA).table)
    assert "idea.py" not in (tmp_path / "s/trials.journal").read_text()
    shutil.rmtree(tmp_path / "s/trials")
    with pytest.raises(KgjaxError, match="trials of other code: hinge has changed"):
        sweep(IDEA.replace(".mean(-1)", ".sum(-1)"))


@pytest.mark.parametrize("file", ["model/model.json", "config.json"])
def test_a_folder_cannot_have_code_run(folder, graph, file):
    mark, path = folder / "ran", folder / "run" / file
    (trap := folder / "trap.py").write_text(f"open({str(mark)!r}, 'w')\ndef hinge(): pass")
    with pytest.raises(KgjaxError, match=r"no method named 'Gated'.*--plugins"):
        kgjax.load_model(folder / "run")
    kgjax.load_plugins(folder / "idea.py")
    path.write_text(path.read_text().replace('"kind": "hinge"', f'"kind": "{trap}:hinge"'))
    kgjax.load_model(folder / "run")
    with pytest.raises(KgjaxError, match=r"loss\.kind is"):
        kgjax.load_config(path)
    if file == "config.json":
        with pytest.raises(KgjaxError, match=r"loss\.kind is"):
            kgjax.train(data=graph, workdir=folder / "run")
    assert not mark.exists()


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [
        ("sizes", "(3, 5)", (3, 5)),
        ("sizes", "7", (7,)),
        ("sizes", [2, 2], (2, 2)),
        ("shift", "-0.5", -0.5),
        ("shift", None, None),
        ("cap", "None", None),
        ("cap", "-2.5", -2.5),
    ],
)
def test_a_users_keys_survive_overrides_and_json(folder, key, given, value):
    config = kgjax.load_config(f"{folder}/idea.py:Gated", {f"model.{key}": given})
    assert config.model[key] == value
    (folder / "best.json").write_text(json.dumps({"kgjax_format": 2} | config.to_dict()))
    assert kgjax.load_config(folder / "best.json").to_dict() == config.to_dict()


def test_a_part_may_not_take_the_name_of_a_choice():
    def margin(positive, negatives, where):
        return positive

    with pytest.raises(KgjaxError, match="a margin of its own"):
        kgjax.load_config("complex", {"loss.kind": margin})
    with pytest.raises(KgjaxError, match=r"Choose from margin.*--plugins"):
        kgjax.load_config("complex", {"loss.kind": "unheard_of"})


def test_a_registered_model_reloads_its_own_config(graph, tmp_path, monkeypatch):
    class Scaled(DistMult):
        factor: float = 1.0

    monkeypatch.setitem(EMBEDDING_MODELS, "scaled", Scaled)
    config = kgjax.load_config("complex", SMALL).unlock()
    config.method, config.model.factor = "scaled", -2.0
    kgjax.train(config, graph, workdir=tmp_path)
    assert kgjax.load_config(tmp_path / "config.json").model.factor == -2


def test_a_new_model_learns_on_complexs_config(benchmark_folder, tmp_path):
    config = kgjax.load_config("complex", {"model.dim": 32, "train.epochs": 10})
    config.method = "distmult"
    assert (
        kgjax.train(config, benchmark_folder("umls"), workdir=tmp_path).results["test"]["mrr"] > 0.5
    )


def test_a_sampler_draws_the_negatives_but_never_a_fact(graph, tmp_path):
    from kgjax.evaluation import Evaluator
    from kgjax.methods.embedding.stage import EmbeddingStage
    from kgjax.ops.lookup import NO_ROW

    def answer_then_zero(rng, triples, slot, count, examples, *, other=0):
        return np.column_stack([triples[:, slot], np.full(len(triples), other)])

    overrides = {"negatives.kind": answer_then_zero, "negatives.count": 2, "negatives.other": 5}
    config = kgjax.load_config("transe", SMALL | overrides)
    drawn = EmbeddingStage(config, Evaluator(graph)).batch(0, 0).arrays.negatives.replacements
    assert set(np.unique(drawn[..., 0])) == {NO_ROW}
    assert set(np.unique(drawn[..., 1])) == {5, NO_ROW}
    with pytest.raises(KgjaxError, match="An id from the sampler"):
        kgjax.train(config, graph, workdir=tmp_path, overrides={"negatives.other": 10**6})


def test_nbfnets_own_parts_written_by_a_user_give_its_logits(graph):
    from kgjax.methods.nbfnet.propagation import Propagation
    from kgjax.ops.graphs.cones import Queries
    from kgjax.runtime.hardware import Hardware

    def added(states, relations):
        return states + relations

    def total(messages, receivers, rows):
        return jraph.segment_sum(messages, receivers, rows)

    queries, logits, weights = Queries(np.arange(3), np.arange(3), None), [], None
    for message, aggregator in (("transe", "sum"), (added, total)):
        parts = {"model.message": message, "model.aggregator": aggregator, "model.num_layers": 2}
        found = Propagation(kgjax.load_config("nbfnet", parts), graph, Hardware())
        weights = weights or found.model.init(jax.random.key(0), found.facts.whole, queries)
        logits.append(found.model.apply(weights, found.facts.whole, queries))
    np.testing.assert_allclose(*logits, atol=1e-4)


def test_a_members_parts_and_their_options_reach_it(graph, tiny_bert, tmp_path):
    def scaled(states, relations, *, factor=1.0):
        assert factor == 0.5
        return factor * states * relations

    def constant(student_error, teacher_error, *, alpha=0.5):
        return alpha

    overrides = {"model.message": scaled, "model.factor": 0.5, "model.num_layers": 1}
    overrides |= {"loss.weighting": constant, "loss.alpha": 0.25, "text.encoder": tiny_bert}
    overrides |= {"model.dim": 8, "contrast.epochs": 0, "teacher.epochs": 1, "train.epochs": 1}
    run = kgjax.train("akd_kgc", graph, workdir=tmp_path, overrides=overrides)
    lines = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert [line["alpha"] for line in lines if "alpha" in line] == [pytest.approx(0.25)]
    assert kgjax.load_model(tmp_path).evaluate()["test"] == run.results["test"]


def test_ermf_trains_a_users_fusion(twins, tiny_bert, tmp_path):
    def projected(units, has, *, width=4):
        return nn.Dense(width, name="mine")(units.sum(1))

    overrides = SMALL | {"fusion.kind": projected, "fusion.width": 6, "text.encoder": tiny_bert}
    weights = kgjax.train("ermf", twins(40), workdir=tmp_path, overrides=overrides).model.weights
    assert weights["embeddings"].shape[1] == 6
    assert np.abs(weights["params"]["fusion"]["mine"]["bias"]).min() > 0


class Counting:
    """A whole method, whose arrays are NumPy's."""

    def __init__(self, counts):
        self.counts = counts

    def complete(self, triples, slot):
        if slot == 1:
            return self.counts[:, triples[:, 2]].T
        return self.counts[triples[:, 1]]

    def score(self, triples, slot=2):
        return self.counts[triples[:, 1], triples[:, slot]]

    def vectors(self):
        return {"entities": self.counts.T}

    @staticmethod
    def is_inductive(config):
        return False

    @staticmethod
    def build_stages(config, evaluator):
        graph = evaluator.graph
        counts = np.full((graph.num_relations, graph.num_entities), config.model.prior, np.float32)
        np.add.at(counts, (graph.train[:, 1], graph.train[:, 2]), 1)
        return [OnePass("count", lambda earlier: {"counts": counts})]

    @staticmethod
    def build_scorer(config, graph, weights, hardware):
        return Counting(weights["counts"])


@pytest.mark.parametrize("config", ["counting", "blend+counting"])
def test_a_whole_method_runs_alone_and_in_the_blend(config, graph, tmp_path):
    kgjax.register(Method("counting", COMPLETION, {"model.prior": Key(0.5)}, code=Counting))
    run = kgjax.train(config, graph, workdir=tmp_path, overrides=SMALL if "+" in config else {})
    assert "counting" in json.loads((tmp_path / "config.json").read_text())["parts"]
    assert ("counting_test" in run.results) == ("+" in config)
    model = kgjax.load_model(tmp_path)
    assert (
        len(model.predict(head="e1", relation="r1", top=3)) == len(model.similar("e1", top=3)) == 3
    )


def test_an_installed_package_needs_no_naming(tmp_path, monkeypatch):
    (tmp_path / "lab_parts.py").write_text(IDEA)
    (about := tmp_path / "lab_parts-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: lab_parts\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[kgjax.plugins]\nlab = lab_parts\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert kgjax.load_config("Gated", {"loss.kind": "hinge"}).loss.gap == 1


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("def f(x): return x + 1", "def f(y):\n    # note\n    return (y\n + 1)", True),
        ("def f(x): return x + 1", "def f(x): return x - 1", False),
        ("def f(x, k=1): return x + k", "def f(x, k=2): return x + k", False),
        ("def f(x, y): return x - y", "def f(x, y): return y - x", False),
        ("K = {'a': 1}\ndef f(x): return K['a']", "K = {'a': 2}\ndef f(x): return K['a']", False),
        ("K = 1\ndef f(x): return x", "K = 2\ndef f(x): return x", True),
        ("K = np.ones(2)\ndef f(): return K", "K = np.zeros(2)\ndef f(): return K", False),
        ("g = jnp.sin\ndef f(x): return g(x)", "g = jnp.cos\ndef f(x): return g(x)", False),
        ("f = (lambda k: lambda: k)(1)", "f = (lambda k: lambda: k)(2)", False),
        ("def f(x): return clip(x, min=0)", "def f(x): return clip(x, max=0)", False),
        ("a, b = abs, min\nf = lambda: a(b(a))", "a, b = abs, min\nf = lambda: a(b(b))", False),
        ("K = Box(a=1)\nf = lambda: K.a", "K = Box(a=2)\nf = lambda: K.a", False),
        ("g = normal(1.0)\nf = lambda: g", "g = normal(2.0)\nf = lambda: g", False),
        ("f = jax.vmap(lambda x: x, 0)", "f = jax.vmap(lambda x: x, 1)", False),
        ("def f(a, z): return lambda: a - z", "def f(z, a): return lambda: z - a", True),
        ("def f(a, z): return lambda: a - z", "def f(a, z): return lambda: z - a", False),
        ("def f(): return [1 for _ in f]", "def f(): return [2 for _ in f]", False),
        (
            "g = jax.jit(lambda: 1)\nf = lambda: g()",
            "g = jax.jit(lambda: 2)\nf = lambda: g()",
            False,
        ),
    ],
)
def test_a_digest_follows_what_code_does(first, second, is_same):
    def digest(source):
        names = {"__name__": "mine", "np": np, "jnp": jnp, "jax": jax}
        exec(
            source,
            names := names | {"Box": types.SimpleNamespace, "normal": nn.initializers.normal},
        )
        return plugins.code_digest(names["f"])

    assert (digest(first) == digest(second)) == is_same


@pytest.mark.parametrize(
    "source", ["import lab.tools\nf = lambda: lab.tools.g()", "def f():\n from lab.tools import g"]
)
def test_a_digest_follows_helpers_in_other_modules(source, tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "idea.py").write_text(source + "\nf.__name__ = 'f'")
    digests = set()
    for body in ("1", "1  # one", "2"):
        (tmp_path / "lab/tools.py").write_text(f"def g(): return {body}" + " " * len(digests))
        digests.add(plugins.code_digest(kgjax.load_plugins(tmp_path / "idea.py")["f"]))
        del sys.modules["lab"], sys.modules["lab.tools"]
    assert len(digests) == 2


def test_a_new_score_is_not_ranked_by_old_shortcuts(graph, tmp_path):
    class Shifted(DistMult):
        inverse_relations: bool = False

        def score(self, head, relation, tail):
            return -jnp.abs(head + relation - tail).sum(-1)

    class Stale(Shifted):
        def score_tails(self, head, relation, tails):
            return head @ tails.T

    assert not kgjax.load_config(Shifted).model.inverse_relations
    model, rows = Shifted(2, 1, 2), jnp.array([[1.0, 2.0], [3.0, 5.0]])
    assert model.score_tails(rows[:1], rows[:1], rows).tolist() == [[-3, -2]]
    with pytest.raises(KgjaxError, match="score_tails gives other scores"):
        kgjax.train(Stale, graph, workdir=tmp_path, overrides=SMALL)


def test_a_short_command_goes_on_and_a_second_file_replaces_nothing(folder, graph):
    (other := folder / "other.py").write_text(IDEA.replace("SIGN = 1.0", "SIGN = -1.0"))
    overrides = {"loss.kind": f"{other}:hinge", "train.epochs": 2}
    run = kgjax.train(f"{folder}/idea.py:Gated", graph, workdir=folder / "run", overrides=overrides)
    assert (run.config.model.dim, run.config.loss.gap) == (8, 2)
    space = {"loss.kind": [f"{folder}/idea.py:hinge", f"{other}:hinge"]}
    other.write_text(IDEA.replace(".mean(-1)", ".sum(-1)"))
    with pytest.raises(KgjaxError, match="two parts called hinge"):
        kgjax.sweep("distmult", graph, workdir=folder / "sweep", space=space)
