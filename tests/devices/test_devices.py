"""`shardprop devices`, with the real probe and with one linked against a stand-in for CUDA."""

import json
import os
import shutil
import subprocess

import pytest


def devices(folder, *flags, **environment):
    command = [folder / "shardprop", "devices", *flags]
    return subprocess.check_output(command, text=True, env=os.environ | environment)


@pytest.fixture
def without_probe(build, tmp_path):
    shutil.copy(build / "shardprop", tmp_path)
    return tmp_path


@pytest.fixture
def fake_gpus(build, without_probe):
    if not (build / "tests/fake-probe").exists():
        pytest.skip("built without the CUDA Toolkit")
    shutil.copy(build / "tests/fake-probe", without_probe / "shardprop-probe")
    return without_probe


def test_this_machine_has_gpus_or_a_reason(build):
    report = json.loads(devices(build, "--json"))
    assert bool(report["devices"]) != ("problem" in report)


def test_a_build_without_the_toolkit_says_so(without_probe):
    assert devices(without_probe) == "No GPUs: shardprop was built without the CUDA Toolkit.\n"


@pytest.mark.parametrize(
    ("machine", "cause"), [("no driver", "no NVIDIA driver"), ("old driver", "too old for CUDA")]
)
def test_an_unusable_driver_is_named(fake_gpus, machine, cause):
    assert cause in devices(fake_gpus, FAKE_MACHINE=machine)


def test_gpus_are_listed_with_their_links(fake_gpus):
    assert devices(fake_gpus).splitlines() == [
        "GPU 0: Fake, 80.0 GiB, compute capability 9.0, peer links to 1",
        "GPU 1: Fake, 80.0 GiB, compute capability 9.0, peer links to 0",
        "GPU 2: Fake, 80.0 GiB, compute capability 9.0, no peer links",
        "GPU 3: unknown error",
        "The driver supports CUDA 13.0.",
    ]
    first = json.loads(devices(fake_gpus, "--json"))["devices"][0]
    assert first["memory_bytes"] == 80 << 30
    assert first["peers"] == [{"index": 1, "performance_rank": 0, "native_atomics": True}]


def test_a_probe_that_fails_is_an_error(without_probe):
    shutil.copy(shutil.which("false"), without_probe / "shardprop-probe")
    run = subprocess.run([without_probe / "shardprop", "devices"], capture_output=True, text=True)
    assert (run.returncode, "the probe" in run.stderr) == (1, True)
