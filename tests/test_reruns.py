"""A rerun takes from its work folder what it does not name. These need no training."""

import dataclasses

import pytest
from kgjax.configs import Rerun

import kgjax
from kgjax import KgjaxError
from kgjax.reruns import requested_run


def command(source=None, overrides=None, after=None):
    run = requested_run(source, overrides or {}, after, "complex")
    return run.without_paths(run.settings["data.name"] or "facts.tsv")


def refusals(earlier, *arguments):
    return earlier.differences(command(*arguments, after=earlier), [Rerun.MAY_CHANGE])


def test_the_method_the_split_and_the_settings_are_inherited():
    earlier = command("rotate", {"model.dim": 8, "data.split_seed": 3, "train.epochs": 4})
    for source in (None, "rotate"):
        assert command(source, after=earlier).settings == earlier.settings | {"train.epochs": 100}


def test_what_a_command_names_is_refused_by_name():
    earlier = command("akd_kgc", {"teacher.epochs": 3})
    assert refusals(earlier, None, {"teacher.epochs": 3, "train.epochs": 9}) == []
    assert refusals(earlier, None, {"teacher.epochs": 4}) == ["teacher.epochs was 3 and is now 4"]
    assert refusals(earlier, "nbfnet") == ["method was 'akd_kgc' and is now 'nbfnet'"]


def test_a_config_dict_names_all_its_keys():
    earlier = command("complex", {"model.dim": 8})
    assert refusals(earlier, kgjax.load_config("complex")) == ["model.dim was 8 and is now 128"]


def test_a_key_newer_than_the_run_is_not_named_by_its_default():
    earlier = dataclasses.replace(command("complex", {"seed": 1}), added_keys=("seed",))
    assert refusals(earlier, kgjax.load_config("complex")) == []
    assert refusals(earlier, kgjax.load_config("complex", {"seed": 2})) == [
        "seed was 1 and is now 2"
    ]
    assert refusals(earlier, None, {"seed": 0}) == ["seed was 1 and is now 0"]


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_runs_own_preset_takes_the_stored_values_and_another_is_refused(is_recorded):
    # The margin stands for a value that a later release has changed in the preset.
    earlier = command("transe_mtp:wn18", {"loss.margin": 9})
    earlier = earlier if is_recorded else dataclasses.replace(earlier, preset=None)
    assert command("transe_mtp:wn18", after=earlier).settings == earlier.settings
    assert "model.dim was 50 and is now 192" in refusals(earlier, "transe_mtp:wn18-tuned")


def test_a_preset_is_not_taken_for_the_runs_because_it_names_the_same_data():
    earlier = command("matcher", {"data.name": "fb15k-db15k"})
    earlier = dataclasses.replace(earlier, preset=None)
    assert refusals(earlier, "matcher:fb15k-db15k") == [
        "channels.names was True and is now False",
        "data.seed_fraction was -1.0 and is now 0.2",
    ]


def test_a_config_that_lacks_keys_gets_todays_defaults(tmp_path):
    (tmp_path / "mine.json").write_text('{"method": "transe", "model": {"dim": 8}}')
    expected = command("transe", {"model.dim": 8}).settings
    assert command(tmp_path / "mine.json").settings == expected
    spelled_out = kgjax.load_config("transe", {"model.dim": 8}).unlock()
    del spelled_out.data["exact_split"]
    assert command(spelled_out).settings == expected


def test_a_rerun_cannot_drop_the_entities_names(random_graph):
    graph, run = random_graph(), command()
    named = dataclasses.replace(graph, entities=graph.entities.replace(names=["x"] * 30))
    assert "now have none" in run.on(named).differences(run.on(graph))[0]
    assert not run.on(graph).differences(run.on(named))


def test_a_rerun_may_name_the_columns_that_were_read():
    assert refusals(command(), None, {"data.columns": "a,b,c"}) == []
    assert refusals(command(None, {"data.columns": "c,b,a"}), None, {"data.columns": "a,b,c"})


def test_a_preset_says_how_far_to_go_when_the_command_does_not():
    earlier = command("transe:wn18", {"train.epochs": 5})
    for run in (earlier, dataclasses.replace(earlier, preset=None)):
        assert command(after=run).settings["train.epochs"] == 1000


def test_a_name_is_inherited_but_never_a_path(tmp_path):
    by_name = command("ermf", {"text.encoder": "some/bert", "data.name": "world-pair"})
    assert command(after=by_name).settings == by_name.settings
    assert command("akd_kgc", {"teacher.path": "gs://secret/a"}).settings["teacher.path"] == "a"
    by_path = command("ermf", {"text.encoder": str(tmp_path)})
    with pytest.raises(KgjaxError, match=r"give --config\.text\.encoder again"):
        command(after=by_path)
    rerun = requested_run(None, {"text.encoder": str(tmp_path)}, by_path, "complex")
    assert rerun.settings["data.name"] == ""


def test_a_bare_command_continues_a_run(random_graph, tmp_path):
    def train(config, folder, **overrides):
        return kgjax.train(config, random_graph(), workdir=tmp_path / folder, overrides=overrides)

    train("transe", "a", **{"model.dim": 4, "seed": 5, "train.epochs": 1})
    continued = train(None, "a", **{"train.epochs": 2})
    whole = train("transe", "b", **{"model.dim": 4, "seed": 5, "train.epochs": 2})
    assert (continued.model.weights["entities"] == whole.model.weights["entities"]).all()
