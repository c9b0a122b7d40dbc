"""Several CPU devices, and several processes on loopback."""

import json
import os
import pickle
import runpy
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kgjax

HERE = Path(__file__).parent
TRAIN = [sys.executable, "-m", "kgjax.launch.main", "train", "--data=world", "--config=complex"]


def start(command, devices=1):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    environment = {key: value for key, value in environment.items() if "proxy" not in key.lower()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, command)), env=environment, **pipes)


def start_two(command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--num_processes=2"]
    return [start([*command, *cluster, f"--process_id={index}"]) for index in (0, 1)]


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output


def losses(folder):
    return pd.read_json(folder / "metrics.jsonl", lines=True)["loss"].dropna().tolist()


def results(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.fixture(scope="module")
def runs(tmp_path_factory, random_graph, twins, tiny_bert):
    folder = tmp_path_factory.mktemp("devices")
    (folder / "graphs").write_bytes(pickle.dumps((random_graph(), twins(pictured=0.5))))
    script = [sys.executable, HERE / "every_method.py"]
    for process in [
        start([*script, folder / str(n), folder / "graphs", tiny_bert], n) for n in (1, 4)
    ]:
        finish(process)
    return folder


@pytest.mark.parametrize("name", runpy.run_path(str(HERE / "every_method.py"))["RUNS"])
def test_four_devices_give_one_devices_losses_and_ranks(runs, name):
    one, four = runs / "1" / name, runs / "4" / name
    assert results(four)["speed"]["devices"] == 4
    assert losses(four) == pytest.approx(losses(one), rel=1e-4)
    assert results(four)["test"]["mr"] == pytest.approx(results(one)["test"]["mr"])


def test_a_sharded_table_is_saved_in_shares_and_opens_on_one_device(runs):
    shares = sorted((runs / "4/complex/model/rows/entities").iterdir())
    assert sorted(len(np.load(path)) for path in shares) == [6, 8, 8, 8]
    four, one = (kgjax.load_model(runs / count / "complex") for count in "41")
    np.testing.assert_allclose(four.weights["entities"], one.weights["entities"], atol=1e-4)
    assert four.evaluate()["test"] == results(runs / "4/complex")["test"]
    assert len(four.predict(head="e1", relation="r1", top=99)) == 30
    shares[1].unlink()
    with pytest.raises(kgjax.KgjaxError, match="incomplete or damaged"):
        kgjax.load_model(runs / "4/complex")


def test_no_device_holds_or_receives_a_table_of_ten_million_rows():
    found = json.loads(finish(start([sys.executable, HERE / "sharded_step.py"], 4)))
    share = 10_000_000 // 4 * 64 * 4
    # The step also has Adagrad's sums.
    assert found["step"]["argument_bytes"] == pytest.approx(2 * share, rel=0.01)
    assert found["ranking"]["argument_bytes"] == pytest.approx(share, rel=0.01)
    assert found["step"]["scratch_bytes"] < share / 10
    for program in found.values():
        assert program["largest_transfer"] < 1_000_000
        assert not program["has_callback"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_two_processes_are_killed_and_resume_as_one(tmp_path, ending):
    settings = {"model.dim": 8, "train.epochs": 30, "train.patience": 0, "eval.every": 10}
    settings |= {"train.checkpoint_every": 20, "train.shard_tables": ending == signal.SIGKILL}
    train = [
        *TRAIN,
        f"--workdir={tmp_path / 'cut'}",
        *(f"--config.{k}={v}" for k, v in settings.items()),
    ]
    hosts = start_two(train)
    deadline = time.monotonic() + 300
    while not (tmp_path / "cut/checkpoints/40").exists() and time.monotonic() < deadline:
        if any(host.poll() is not None for host in hosts):
            break
        time.sleep(0.01)
    # Only the second is told to stop, but both must.
    for host in hosts[ending == signal.SIGTERM :]:
        host.send_signal(ending)
    for host in hosts:
        finish(host, 143 if ending == signal.SIGTERM else -ending)
    assert not (tmp_path / "cut/results.json").exists()

    resumed = kgjax.train("complex", "world", workdir=tmp_path / "cut", overrides=settings)
    whole = kgjax.train("complex", "world", workdir=tmp_path / "whole", overrides=settings)
    assert losses(resumed.workdir) == pytest.approx(losses(whole.workdir), rel=1e-3)
    assert resumed.results["test"]["mrr"] == pytest.approx(whole.results["test"]["mrr"], abs=0.01)


def test_two_hosts_that_each_walk_their_own_cones_train_as_one(tmp_path):
    settings = {"model.dim": 8, "model.num_layers": 2, "model.propagation": "cone"}
    settings |= {"train.epochs": 2, "train.epoch_size": 200, "eval.max_queries": 8}
    train = [*TRAIN[:-1], "--config=nbfnet", f"--workdir={tmp_path / 'two'}"]
    for host in start_two([*train, *(f"--config.{k}={v}" for k, v in settings.items())]):
        finish(host)
    one = kgjax.train("nbfnet", "world", workdir=tmp_path / "one", overrides=settings)
    assert losses(tmp_path / "two") == pytest.approx(losses(one.workdir), rel=1e-4)


def test_half_a_cluster_is_a_mistake(tmp_path):
    finish(start([*TRAIN, f"--workdir={tmp_path}", "--num_processes=2"]), status=2)


def test_a_job_that_needs_an_accelerator_does_not_train_on_the_cpu(tmp_path):
    finish(start([*TRAIN, f"--workdir={tmp_path / 'run'}", "--accelerator"]), status=2)
    assert not (tmp_path / "run").exists()
