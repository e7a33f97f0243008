"""The example trainer on 4 gloo ranks. Each run is costly, so tests share them."""

import json
import os
from pathlib import Path

import compare
import pytest
import shardprop

from tests.conftest import ROOT, running_daemon

STEPS = ["--steps", "4"]


@pytest.fixture(scope="module")
def stock():
    run = compare.train([], STEPS)
    assert len(run.losses) == 4 and run.losses[-1] < run.losses[0]
    return run


@pytest.fixture(scope="module")
def troubled(build, tmp_path_factory):
    """The run, and for each rank the adapter's stats after each step."""
    folder = tmp_path_factory.mktemp("stats")
    with running_daemon() as daemon:
        launcher = [
            "env",
            f"PYTHONPATH={build / 'client/python'}{os.pathsep}{ROOT / 'examples'}",
            f"SHARDPROP_SOCKET={daemon.socket}",
            f"DAEMON_PID={daemon.process.pid}",
        ]
        script = Path(__file__).with_name("troubled_trainer.py")
        run = compare.train(launcher, [folder, *STEPS], script)
    return run, [json.loads((folder / f"{rank}.json").read_text()) for rank in range(4)]


@pytest.mark.each_release
def test_an_unchanged_script_trains_the_same_through_one_daemon(stock, build, start_daemon):
    assert "shardprop" not in compare.TRAINER.read_text()
    socket = start_daemon().socket
    run = compare.train([build / "shardprop", "run", "--socket", socket, "--summary", "--"], STEPS)
    assert run.losses == stock.losses
    misses, native = run.misses()
    assert misses > 1000 and native >= 0.99 * misses
    # On a starved machine a rank may time out, warn, and go on without the daemon.
    answered = shardprop.Client(socket).call("stats")["answers"]["native"]
    assert answered >= native or (answered and "did not answer in time" in run.log)


def test_the_daemon_is_killed_in_mid_training(stock, troubled):
    run, ranks = troubled
    assert run.losses == stock.losses
    for history in ranks[0::2]:
        assert history[0]["served"]["native"] and not history[0]["embedded"]
        assert history[-1]["embedded"] and not history[-1]["left"]


def test_only_some_ranks_have_a_daemon(stock, troubled):
    run, ranks = troubled
    assert run.losses == stock.losses
    for history in ranks[1::2]:
        assert history[-1]["embedded"] == history[-1]["served"]["native"]
    assert run.log.count("using the embedded rules") == 4


@pytest.mark.each_release
def test_transformers_models_train_with_no_difference(build):
    environment = ["env", f"PYTHONPATH={ROOT / 'examples'}", "HF_HUB_OFFLINE=1"]
    launcher = [*environment, build / "shardprop", "run", "--verify", "--"]
    run = compare.train(launcher, [], Path(__file__).with_name("transformers_trainer.py"))
    for model in ("llama", "qwen3"):
        first, _, last = (step["loss"] for step in run.steps if step["model"] == model)
        assert last < first
    misses, native = run.misses()
    assert "differs from DTensor" not in run.log and "DIFFERENT" not in run.log, run.log
    assert misses > 400 and native >= 0.99 * misses, run.log
