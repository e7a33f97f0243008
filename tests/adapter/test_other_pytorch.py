"""Needs SHARDPROP_OTHER_PYTHON: a Python whose PyTorch is not the one that the rules match."""

import os
import subprocess

import pytest

from tests.conftest import ROOT

PYTHON = os.environ.get("SHARDPROP_OTHER_PYTHON")
STEP = """
import torch
from llama import Config, Llama, parallelize, train_step
from torch.testing._internal.distributed.fake_pg import FakeStore

torch.distributed.init_process_group("fake", rank=0, world_size=4, store=FakeStore())
mesh = torch.distributed.init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
model = Llama(Config(layers=1))
parallelize(model, mesh["data"], mesh["tensor"])
train_step(model, torch.optim.AdamW(model.parameters(), foreach=True), torch.randint(512, (4, 9)))
try:
    torch.binomial(model.output.weight, model.output.weight)
except RuntimeError as error:
    print(error)
"""


@pytest.mark.skipif(not PYTHON, reason="SHARDPROP_OTHER_PYTHON is not set")
def test_serves_the_metadata_that_its_fake_tensors_would(build):
    command = [build / "shardprop", "run", "--embedded", "--verify", "--", PYTHON, "-c", STEP]
    finished = subprocess.run(command, cwd=ROOT / "examples", capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert finished.stderr.count("serving only sizes, strides and dtypes") == 1
    assert " native, 1 left to DTensor\n" in finished.stderr
    assert "DIFFERENT" not in finished.stderr
    assert "aten.binomial.default, FakeTensor would run it" in finished.stdout
