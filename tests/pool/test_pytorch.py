"""The pool with real PyTorch in it. One daemon serves all, since a warm-up takes seconds."""

import itertools
import os

import pytest

from tests.conftest import BUILD, running_daemon
from tests.daemon.wire import MIB, Peer, frame, peak_resident_bytes, stats, tensor
from tests.pool.asking import workers

CAP = 256 * MIB

CUSTOM_OPS = """
import torch
from torch.distributed.tensor import DTensor

@torch.library.custom_op("mine::count_hooks", mutates_args=())
def count_hooks(x: torch.Tensor) -> torch.Tensor:
    replaced = vars(DTensor._op_dispatcher.sharding_propagator)
    return torch.empty(int("propagate_op_sharding_non_cached" in replaced))
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """It has the environment that `shardprop run` gives to a private daemon."""
    folder = tmp_path_factory.mktemp("ops")
    (folder / "my_ops.py").write_text(CUSTOM_OPS)
    flags = ["--worker-memory", "256M", "--worker-import", "my_ops", "--eager-namespace", "mine"]
    boot = BUILD / "client/python/shardprop/_boot"
    env = os.environ | {"PYTHONPATH": f"{boot}:{folder}", "_SHARDPROP_SWITCHES": "embedded"}
    with running_daemon(*flags, env=env) as running:
        yield running


@pytest.fixture
def peer(daemon):
    with Peer(daemon.socket) as connected:
        yield connected


def binomial(count, probability):
    args = [count, probability]
    return {"op": "aten.binomial.default", "args": args, "tiers": ["fake", "eager"]}


def test_an_op_without_a_meta_kernel_runs_for_real(peer):
    reply = peer.call("propagate", binomial(tensor(3, 5), tensor(3, 5)))
    assert (reply["tier"], reply["outputs"][0]["size"]) == ("eager", [3, 5])


@pytest.mark.memory
@pytest.mark.parametrize(
    ("stride", "words"),
    [([1 << 15, 1], f"{8 << 30} bytes"), ([0, 0], f"{4 << 30} bytes")],
    ids=["inputs", "output"],
)
def test_a_binomial_of_gigabytes_stops_at_the_cap(daemon, peer, stride, words):
    large = tensor(1 << 15, 1 << 15, stride=stride)
    failure = peer.error("propagate", binomial(large, large))
    assert failure["code"] == "memory_cap"
    assert words in failure["message"] and "--worker-memory" in failure["message"]
    peer.assert_served()
    fitting = tensor(2048, 2048, stride=[2048, 1])
    assert peer.call("propagate", binomial(fitting, fitting))["tier"] == "eager"
    assert workers(daemon)["crashed"] == 0
    assert peak_resident_bytes(daemon) < 32 * MIB


def test_a_custom_op_runs_with_the_adapter_off(peer):
    request = {"op": "mine.count_hooks.default", "args": [tensor(2)]}
    assert peer.call("propagate", request)["outputs"][0]["size"] == [0]


def test_stats_name_the_workers_pytorch(daemon, peer):
    peer.call("propagate", binomial(tensor(1), tensor(1)))
    assert workers(daemon)["torch"].startswith(peer.call("hello")["torch"])
    assert "the rules match" not in daemon.log.read_text()


@pytest.mark.parametrize(
    ("op", "args", "runs"),
    [
        ("aten.neg.default", [tensor(5, 9, placements=["S(0)", "S(1)"])], 1),
        ("aten.neg.default", [tensor(13, 2, placements=["_S(0,4)", "S(0)"])], 1),
        ("aten.split.Tensor", [tensor(6, 7, placements=["R", "S(1)"]), 4], 1),
        # The sizes in its `local_call` are each rank's own.
        ("aten.view.default", [tensor(5, 6, placements=["R", "S(0)"]), [5, 2, 3]], 8),
    ],
)
def test_ranks_share_a_run_and_get_their_own_local_sizes(daemon, peer, op, args, runs):
    requests = [
        {"op": op, "args": args, "meshes": [{"shape": [2, 4], "coordinate": coordinate}]}
        for coordinate in itertools.product(range(2), range(4))
    ]
    before = stats(daemon)["workers"]["runs"]
    for id, request in enumerate(requests):
        peer.send(frame("propagate", request | {"tiers": ["fake"]}, id=id))
    replies = {id: reply for id, _, reply in (peer.receive() for _ in requests)}
    assert stats(daemon)["workers"]["runs"] - before == runs
    assert len({str(reply["outputs"]) for reply in replies.values()}) > 1
    for id, request in enumerate(requests):
        assert replies[id] == peer.call("propagate", request) | {"tier": "fake"}
