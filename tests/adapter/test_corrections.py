"""What the user is told of corrections. tests/truth checks that they are right."""

import subprocess
import sys

import torch
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from tests.adapter.tensors import sharded

R, S0 = Replicate(), Shard(0)
GATHERS = """
import torch
from torch.distributed.tensor import DTensor, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore

torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
mesh = torch.distributed.init_device_mesh("cpu", (2,))
for rows in (64, 65):
    print(torch.pdist(DTensor.from_local(torch.ones(rows, 2), mesh, [Shard(0)])).shape[0])
"""


def test_a_fault_is_announced_once_for_each_op(adapter, mesh, caplog):
    adapter.install(embedded=True)
    for rows in (3, 5, 7):
        x = sharded(mesh, (rows, 2), S0, R)
        torch.nn.functional.mse_loss(x, x)
    (message,) = caplog.messages
    assert "aten.mse_loss.default: stock DTensor would have given a wrong result, since" in message
    assert adapter.stats()["corrected"] == {"fault": {"aten.mse_loss.default": 3}}


def test_a_replicated_op_is_announced_once_with_its_bytes(adapter, mesh, caplog):
    adapter.install(embedded=True)
    for rows in (8, 16):
        assert torch.pdist(sharded(mesh, (rows, 4), S0, R)).placements == (R, R)
    (message,) = caplog.messages
    assert "aten._pdist_forward.default runs replicated, and gathered 128 bytes" in message


def test_a_users_strategy_wins_over_ours(adapter, mesh, monkeypatch):
    propagator = DTensor._op_dispatcher.sharding_propagator
    op = torch.ops.aten.renorm.default
    for registry in (propagator.op_strategy_funcs, propagator.op_to_schema_info):
        monkeypatch.setitem(registry, op, None)  # so that the entry goes at the end
    adapter.install(embedded=True)
    register_sharding(op)(lambda *_: [([R], [R, None, None, None])])
    assert sharded(mesh, (4, 4), S0, R).renorm(2, 0, 1).placements == (R, R)
    assert not adapter.stats()["corrected"]


def test_the_flag_sets_the_limit_and_the_summary_counts(build):
    flags = ["--embedded", "--summary", "--gather-limit", "1K"]
    command = [build / "shardprop", "run", *flags, sys.executable, "-c", GATHERS]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.stdout == f"{128 * 127 // 2}\n"
    assert "would gather 1040 bytes" in finished.stderr and "--gather-limit" in finished.stderr
    assert "1 aten._pdist_forward.default corrected: replicated" in finished.stderr
