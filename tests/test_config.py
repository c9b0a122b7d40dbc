import re
from pathlib import Path

import pytest
from kgjax.configs import ALIGNMENT, config_names, declaration, settings_of
from kgjax.configs._manual import help_text, manual_page

from kgjax import KgjaxError, load_config
from kgjax.config import query_cap
from kgjax.evaluation import Evaluator
from kgjax.methods.planning import plan_training


@pytest.mark.parametrize("name", config_names())
def test_every_preset_builds_and_names_its_data(name, random_graph, tiny_bert):
    evaluator = Evaluator(random_graph())
    method = declaration(name)
    for preset in ["", *method.presets]:
        config = load_config(f"{name}:{preset}")
        assert config.is_locked
        assert config.data.name == re.sub("-(tuned|paper|short)$", "", preset)
        if method.task is ALIGNMENT:
            continue
        if "text" in config:
            config.text.encoder = tiny_bert
        plan, _ = plan_training(method, settings_of(config), evaluator)
        assert plan.stages[-1].name == {"blend": "ranker"}.get(name, name)


@pytest.mark.parametrize(
    ("queries", "scores", "cap"), [(0, 0, 0), (30, 0, 30), (0, 5000, 50), (30, 5000, 30), (0, 9, 2)]
)
def test_the_lower_cap_on_queries_counts(queries, scores, cap):
    config = load_config("blend", {"eval.max_queries": queries, "eval.max_scores": scores})
    assert query_cap(config, num_entities=100) == cap


def test_overrides_take_the_type_of_their_key():
    overrides = {"model.dim": "12", "loss.margin": 2, "model.unit_ball": "False"}
    config = load_config("transe", overrides)
    assert (config.model.dim, config.loss.margin, config.model.unit_ball) == (12, 2.0, False)


def test_a_config_file_can_build_on_a_named_one(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "import kgjax\ndef get_config(preset='7'):\n"
        "    return kgjax.load_config('rotate', {'seed': preset})\n"
    )
    assert (load_config(path).seed, load_config(f"{path}:8").seed) == (7, 8)


def test_the_callers_config_is_not_changed():
    config = load_config()
    assert load_config(config, {"seed": 3}).seed == 3
    assert config.seed == 0


@pytest.mark.parametrize(
    ("source", "overrides", "message"),
    [
        ("transx", {}, "Choose from akd_kgc, blend, complex, "),
        ("transe:wn19", {}, "no preset 'wn19'. Choose from wn18"),
        ("missing.py", {}, "no config file"),
        ("transe", {"train.epoch": 1}, "Did you mean one of: train.epochs"),
        ("transe", {"train.epochs": "1.5"}, "must be a whole number"),
        ("transe", {"train.batch_size": 0}, "must be above 0"),
        ("transe", {"train.learning_rate": "nan"}, "must be above 0"),
        ("transe", {"method": "rotate"}, "--config=rotate"),
        ("transe", {"seed": -1}, "must be at least 0"),
        ("transe", {"model.norm": 3}, "Choose from 1, 2"),
        ("transe", {"model.dim": 10**9}, "must be at most"),
    ],
)
def test_mistakes_are_named(source, overrides, message):
    with pytest.raises(KgjaxError, match=message):
        load_config(source, overrides)


def test_a_short_name_sets_its_key_as_a_flag_and_as_a_field():
    config = load_config("akd_kgc", {"teacher.batch_size": "9", "teacher.train.decay": 0.5})
    config.teacher.epochs, config.teacher.negatives = 7, 5
    teacher = load_config(config).teacher
    assert (teacher.train.batch_size, teacher.decay) == (9, 0.5)
    assert (teacher.train.epochs, teacher.negatives.count) == (7, 5)
    with pytest.raises(KgjaxError, match="given twice"):
        load_config("akd_kgc", {"teacher.epochs": 1, "teacher.train.epochs": 2})


def test_a_members_keys_keep_their_bounds():
    with pytest.raises(KgjaxError, match=r"teacher\.train\.decay must be at most 1"):
        load_config("akd_kgc", {"teacher.decay": 2})


def test_the_manual_and_the_help_list_the_declared_keys():
    assert (Path(__file__).parents[1] / "docs/keys.md").read_text("utf-8") == manual_page()
    assert "  train.batch_size=128\n      examples a step (above 0)\n" in help_text(
        declaration("nbfnet"), "wn18rr"
    )
    assert all(
        key.meaning for name in config_names() for key in declaration(name).all_keys.values()
    )
