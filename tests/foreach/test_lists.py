"""List ops through the real daemon: coverage, refusals, devices, and cost."""

import pytest
import torch

from tests.daemon.wire import MIB, Peer, peak_resident_bytes, tensor

ADAM = {
    "lr": 0.1,
    "beta1": 0.9,
    "beta2": 0.99,
    "weight_decay": 0.0,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
}


@pytest.fixture
def peer(daemon):
    with Peer(daemon.socket) as connected:
        yield connected


def request(op, *args, **fields):
    return {"op": f"aten.{op}", "args": list(args), "tiers": ["native"], **fields}


def test_every_list_op_of_the_installed_pytorch_has_a_rule(peer):
    prefixes = ("_foreach_", "_amp_foreach_", "_fused_adam", "_fused_sgd", "_fused_adagrad")
    names = (name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names())
    installed = {f"aten.{n}" + ".default" * ("." not in n) for n in names if n.startswith(prefixes)}
    assert "aten._foreach_addcdiv_.ScalarList" in installed
    assert installed - {entry["op"] for entry in peer.call("ops") if entry["metadata"]} == set()


@pytest.mark.parametrize(
    ("op", "args", "message"),
    [
        ("_foreach_abs.default", [[]], "self must have at least one tensor"),
        ("_foreach_add.List", [[tensor(2)] * 3, [tensor(2)] * 2], "other has 2 entries"),
        ("_foreach_mul.ScalarList", [[tensor(2)] * 3, [1.0]], "scalars has 1 entries"),
        (
            "_foreach_div_.Scalar",
            [[tensor(2), tensor(2), tensor(2, dtype="int64")], 2],
            "element 2",
        ),
        ("_foreach_add.List", [[tensor(2)] * 2, [tensor(2), tensor(3)]], "element 1"),
        ("_foreach_add.List", [[tensor(2)], [tensor(2, device="cuda:0")]], "other is on cuda:0"),
    ],
)
def test_a_refusal_names_its_cause(peer, op, args, message):
    error = peer.error("propagate", request(op, *args))
    assert error["code"] == "op_error"
    assert message in error["message"]


def test_equal_elements_get_storages_of_their_own(peer):
    outputs = peer.call("propagate", request("_foreach_neg.default", [tensor(2)] * 3))["outputs"]
    assert [output["storage"] for output in outputs] == [-1, -2, -3]


def test_an_overlap_is_seen_in_an_element_that_equals_an_earlier_one(peer):
    selves = [tensor(4, storage=0), tensor(4, storage=1)]
    others = [tensor(4, storage=2), tensor(4, storage=1, storage_offset=1)]
    error = peer.error("propagate", request("_foreach_add_.List", selves, others))
    assert error["code"] == "op_error"
    assert "element 1" in error["message"]


def test_each_element_keeps_its_device(peer):
    devices = ["cuda:3", "xla:0", "meta", "cuda:0"]
    tensors = [tensor(2, 3, dtype="int32", device=device) for device in devices]
    outputs = peer.call("propagate", request("_foreach_div.Scalar", tensors, 2))["outputs"]
    assert [(o["device"], o["dtype"]) for o in outputs] == [(d, "float32") for d in devices]


@pytest.mark.parametrize("device", ["cuda:0", "xla:0", "meta"])
def test_optimizer_steps_need_no_device(peer, device):
    params, steps = [tensor(8, 4, device=device)] * 2, [tensor(device=device)] * 2
    fused = request("_fused_adamw_.default", *[params] * 4, [], steps, kwargs=ADAM)
    assert sorted(peer.call("propagate", fused)["mutated"]) == list(range(8))
    scaled = request("_foreach_addcdiv_.Tensor", *[params] * 3, tensor(2))
    assert peer.call("propagate", scaled)["mutated"] == [0, 1]


@pytest.mark.memory
def test_petabytes_of_parameters_cost_nothing(start_daemon):
    daemon, huge = start_daemon(), [tensor(1 << 24, 1 << 24)] * 4
    with Peer(daemon.socket) as peer:
        reply = peer.call(
            "propagate", request("_foreach_addcdiv_.ScalarList", huge, huge, huge, [-0.1] * 4)
        )
    assert (reply["tier"], reply["outputs"], reply["mutated"]) == ("native", [], [0, 1, 2, 3])
    assert peak_resident_bytes(daemon) < 32 * MIB


@pytest.mark.memory
@pytest.mark.parametrize("sharded", [False, True])
def test_twenty_thousand_distinct_parameters_stay_under_128_mib(start_daemon, sharded):
    count, daemon = 20_000, start_daemon()
    placed = {"placements": ["_S(0,4)", "S(0)"]} if sharded else {}
    meshes = {"meshes": [{"shape": [8, 4]}]} if sharded else {}
    params = [tensor(4096, 64 + n, **placed) for n in range(count)]
    steps = [tensor(**{"placements": ["R", "R"]} if sharded else {})] * count
    scalars = [-1 / (1 + n) for n in range(count)]
    with Peer(daemon.socket) as peer:
        scaled = request("_foreach_addcdiv.ScalarList", *[params] * 3, scalars, **meshes)
        outputs = peer.call("propagate", scaled)["outputs"]
        fused = request("_fused_adamw_.default", *[params] * 4, [], steps, kwargs=ADAM, **meshes)
        reply = peer.call("propagate", fused)
    assert [output["size"] for output in outputs] == [param["size"] for param in params]
    assert len(reply["inputs" if sharded else "mutated"]) == (5 if sharded else 4) * count
    assert peak_resident_bytes(daemon) < 128 * MIB
