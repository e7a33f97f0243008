"""`shardprop check`, on a PyTorch without rules and on an edited copy of one that has them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.conftest import BUILD, ROOT

OTHER_PYTHON = os.environ.get("SHARDPROP_OTHER_PYTHON")
TRAINER = """
import resource, sys
import torch
from llama import Config, Llama, parallelize, train_step
from torch.testing._internal.distributed.fake_pg import FakeStore

torch.distributed.init_process_group("fake", rank=0, world_size=4, store=FakeStore())
mesh = torch.distributed.init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
model = Llama(Config(layers=1))
parallelize(model, mesh["data"], mesh["tensor"])
optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
for length in range(17, int(sys.argv[1]), 2):
    train_step(model, optimizer, torch.randint(512, (4, length)))
huge = torch.ones(()).expand(2**15, 2**15)
huge = torch.distributed.tensor.DTensor.from_local(huge, mesh)
try:
    torch.binomial(huge, huge)
except NotImplementedError as error:
    print(error, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2**21)
"""
SHORT_CHECK = """
import functools, sys
from shardprop._check import command
command.compare_all = functools.partial(command.compare_all, only=sys.argv[1])
command.main()
"""


def shardprop(environment, *arguments):
    finished = subprocess.run(
        [BUILD / "shardprop", *arguments], env=environment, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    return finished


def environment_with(cache, *folders):
    path = os.pathsep.join(map(str, [*folders, ROOT / "examples", ROOT]))
    return os.environ | {"XDG_CACHE_HOME": str(cache), "PYTHONPATH": path}


def train(environment, python, longest=19):
    """The share of misses that were served, and the log."""
    finished = shardprop(
        environment, "run", "--embedded", "--verify", "--", python, "-c", TRAINER, str(longest)
    )
    assert re.search(r"binomial.* does not have a sharding strategy.* True$", finished.stdout, re.S)
    assert "DIFFERENT" not in finished.stderr, finished.stderr
    misses, native = re.search(r"(\d+) misses: (?:(\d+) native)?", finished.stderr).groups()
    return int(native or 0) / int(misses), finished.stderr


@pytest.mark.skipif(not OTHER_PYTHON, reason="SHARDPROP_OTHER_PYTHON is not set")
def test_a_pytorch_without_rules_is_served_where_it_agrees(tmp_path):
    environment = environment_with(tmp_path / "cache")
    share, log = train(environment, OTHER_PYTHON)
    assert share == 0
    assert log.count(f"nothing is served; run `shardprop check --python {OTHER_PYTHON}`\n") == 1

    checked = shardprop(environment, "check", "--python", OTHER_PYTHON)
    assert "100%" in checked.stderr and "\naten.t.default " in checked.stdout

    # As into an image.
    environment = environment_with(shutil.move(tmp_path / "cache", tmp_path / "copy"))
    share, log = train(environment, OTHER_PYTHON, longest=41)  # twelve lengths, as in the example
    assert share >= 0.75 and "shardprop check --python" not in log

    verify = [OTHER_PYTHON, "-m", "tests.releases.verify_drawn", "0.5"]
    finished = shardprop(environment | {"DIFFERENTIAL_SEED": "9"}, "run", "--embedded", *verify)
    stats = json.loads(finished.stdout)
    assert stats["served"]["native"] > 500 and not stats["differences"], finished.stderr


def test_an_edited_strategy_is_found_and_left_to_dtensor(tmp_path):
    subprocess.run(["cp", "-rs", Path(torch.__file__).parent, tmp_path], check=True)
    edited = tmp_path / "torch/distributed/tensor/_ops/_pointwise_ops.py"
    source = edited.read_text()
    edited.unlink()
    # One candidate more, which few calls would choose.
    edit = '\n_register_single_dim_pointwise(aten.silu.default, [[Partial("min"), Partial("min")]])'
    edited.write_text(source + edit)
    environment = environment_with(tmp_path / "cache", tmp_path)
    assert train(environment, sys.executable)[0] == 0

    # The other test runs the whole check. This one keeps to the trainer's ops, and those like silu.
    run = [
        "run",
        "--embedded",
        "--record",
        tmp_path / "misses",
        sys.executable,
        "-c",
        TRAINER,
        "19",
    ]
    shardprop(environment_with(tmp_path / "cache"), *run)
    wanted = "|".join(["silu", *re.findall(r'"op":"(.+?)"', (tmp_path / "misses").read_text())])
    checked = shardprop(environment, "run", "--embedded", sys.executable, "-c", SHORT_CHECK, wanted)
    differing = re.findall(r"^aten\.(\S+)", checked.stdout, re.MULTILINE)
    assert "silu.default" in differing and all("silu" in op for op in differing), checked.stdout
    left = re.findall(r"aten\.(\S+): `shardprop check`", train(environment, sys.executable)[1])
    assert left == ["silu.default"]


@pytest.mark.parametrize(
    ("python", "complaint"), [("no-such-python", "cannot run"), ("{bare}", "has no PyTorch")]
)
def test_it_says_when_the_python_will_not_do(tmp_path, python, complaint):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    command = [
        BUILD / "shardprop",
        "check",
        "--python",
        python.format(bare=tmp_path / "bin/python"),
    ]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 1 and complaint in finished.stderr
    assert "--python" in finished.stderr and "Traceback" not in finished.stderr
