"""A run compiled for a card that is not there. Mostly the CPU's compiler stands in."""

import importlib.util

import jax
import pytest

import kgjax
from kgjax import KgjaxError
from kgjax.runtime import cards
from kgjax.runtime.hardware import Hardware
from kgjax.runtime.programs import written_bytes

COLUMNS = ["stage", "program", "state_bytes", "scratch_bytes", "written_bytes", "fits", "advice"]
has_compiler = importlib.util.find_spec("jax_cuda12_plugin") is not None

PROGRAM = """HloModule example

%filling (whole: f32[50,10], row: f32[1,10], at: s32[]) -> f32[50,10] {
  %whole = f32[50,10]{1,0} parameter(0)
  %row.1 = f32[1,10]{1,0} parameter(1)
  %inner = f32[1,10]{1,0} copy(%row.1)
  ROOT %filled = f32[50,10]{1,0} dynamic-update-slice(%whole, %inner, %at, %at)
}

%halving (x: f32[4]) -> (bf16[4], pred[3]) {
  ROOT %both = (bf16[4]{0}, pred[3]{0}) tuple(%x, %x)
}

%body (state: (s32[], f32[50,10])) -> (s32[], f32[50,10]) {
  %a = f32[50,10]{1,0} fusion(%state), kind=kLoop, calls=%filling
  ROOT %b = (bf16[4]{0}, pred[3]{0}) fusion(%a), kind=kLoop, calls=%halving
}

%test (state: (s32[], f32[50,10])) -> pred[] {
  ROOT %less = pred[] compare(%state, %state), direction=LT
}

ENTRY %main (x: f32[100]) -> f32[100] {
  %copied = f32[100]{0} copy(%x)
  %known = (s32[], f32[50,10]{1,0}) while(%x), condition=%test, body=%body, backend_config={"known_trip_count":{"n":"50"}}
  ROOT %unknown = (s32[], f32[50,10]{1,0}) while(%x), condition=%test, body=%body
}
"""  # noqa: E501


def test_a_loops_body_counts_for_every_trip():
    assert written_bytes(PROGRAM) == 400 + (50 + 1) * (40 + 8 + 3)


@pytest.fixture
def stand_in(monkeypatch):
    def use(size):
        sharding = jax.sharding.SingleDeviceSharding(jax.devices("cpu")[0])
        card = cards.Card(Hardware(True, 1, size, is_absent=True), sharding, {})
        monkeypatch.setattr(cards, "absent_card", lambda name: card)

    return use


@pytest.mark.parametrize(
    ("method", "stages"),
    [
        ("blend", ["embedding"] * 2 + ["rules", "ranker"]),
        ("akd_kgc", ["teacher"] * 2 + ["contrast"] * 2 + ["akd_kgc"] * 2),
        ("ermf", ["ermf"] * 2),
        ("matcher", ["matcher"]),
    ],
)
def test_each_stage_has_its_rows(
    method, stages, stand_in, random_graph, twins, tiny_bert, tmp_path
):
    stand_in(2**34)
    small = {"model.dim": 8, "model.num_layers": 1, "text.encoder": tiny_bert}
    small |= {"text.tune": "adapters", "text.adapter": 8}
    overrides = {key: x for key, x in small.items() if key in kgjax.load_config(method)}
    data = twins(40) if method in ("ermf", "matcher") else random_graph()
    table = kgjax.train(method, data, workdir=tmp_path / "run", overrides=overrides, dry_run="t4")
    assert list(table) == COLUMNS and table["stage"].tolist() == stages
    compiled = table.query("program != 'on the host'")
    assert compiled["program"].tolist() == ["training step", "ranking"] * (len(compiled) // 2)
    assert table["fits"].all() and (compiled[["state_bytes", "scratch_bytes"]] > 0).all(axis=None)
    assert not (tmp_path / "run").exists()


def test_it_names_a_batch_that_fits(stand_in):
    def step(**changes):
        overrides = {"model.dim": 8, "train.batch_size": 4096} | changes
        return kgjax.train("complex", "world", overrides=overrides, dry_run="t4").iloc[0]

    stand_in(2**34)
    whole = step()
    stand_in(int(whole["state_bytes"] + whole["scratch_bytes"]) // 3)
    found = step()
    assert not found["fits"]
    size = int(found["advice"].removeprefix("It fits with --config.train.batch_size=")[:-1])
    assert step(**{"train.batch_size": size})["fits"]
    assert not step(**{"train.batch_size": 2 * size})["fits"]
    stand_in(1000)
    assert step()["advice"].startswith("Lower model.dim")


def test_an_unknown_card_is_refused():
    with pytest.raises(KgjaxError, match="Choose from t4, l4, a100, h100"):
        kgjax.train("complex", "world", dry_run="v100")


@pytest.mark.skipif(has_compiler, reason="the compiler is installed")
def test_the_missing_extra_is_named():
    with pytest.raises(KgjaxError, match=r"kgjax\[dry-run\]"):
        kgjax.train("complex", "world", dry_run="t4")


@pytest.mark.skipif(not has_compiler, reason="needs the dry-run extra; see `make test-compiled`")
@pytest.mark.parametrize("card", cards.CARDS)
def test_a_small_run_compiles_for_each_card_after_jax_has_started(card):
    jax.devices()
    table = kgjax.train("transe", "world", overrides={"model.dim": 8}, dry_run=card)
    assert table["fits"].all() and (table["written_bytes"] > 0).all()
