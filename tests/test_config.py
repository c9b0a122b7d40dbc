import importlib

import pytest
from kgjax.configs import config_names

from kgjax import KgjaxError, load_config
from kgjax.config import is_for_pairs
from kgjax.evaluation import Evaluator
from kgjax.methods import find_method


@pytest.mark.parametrize("name", config_names())
def test_every_preset_builds_and_names_its_data(name, random_graph, tiny_bert):
    evaluator = Evaluator(random_graph())
    for preset in ["", *importlib.import_module(f"kgjax.configs.{name}").PRESETS]:
        config = load_config(f"{name}:{preset}")
        assert config.is_locked
        assert config.data.name == preset.removesuffix("-tuned").removesuffix("-paper")
        if is_for_pairs(config):
            continue
        if "text" in config:
            config.text.encoder = tiny_bert
        *_, (stage, _) = find_method(config.method).build_stages(config, evaluator)
        assert stage.name == name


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
        ("transx", {}, "Choose from akd_kgc, complex, "),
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
