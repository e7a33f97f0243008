"""The C extension's way from DTensor's specs to a request and back: references and odd input."""

import contextlib
import gc
import sys

import pytest
import torch
from shardprop import _native
from shardprop._connections import Connections
from shardprop.torch._build import recognised_release
from shardprop.torch._corrections import Unplaceable
from shardprop.torch._coverage import Coverage
from shardprop.torch._sharding import ask_sharding
from shardprop.torch._strategies import Strategies
from shardprop.torch._values import Declined
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, ShardOrderEntry, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema

R, S0, S1 = Replicate(), Shard(0), Shard(1)
STRATEGIES = Strategies(DTensor._op_dispatcher.sharding_propagator, Coverage(recognised_release()))
RULES = Connections(None, embedded=True, timeout=None)
aten = torch.ops.aten


def spec(mesh, *placements, dtype=torch.float32, **fields):
    meta = TensorMeta(torch.Size([1000, 1000]), (1000, 1), dtype)
    return DTensorSpec(mesh, placements, meta, **fields)


def send(request):
    return RULES.call_packed("propagate", request)


def ask(op, *args, send=send):
    return ask_sharding(STRATEGIES, OpSchema(op, args, {}), send)


def reversed_order(mesh):
    return spec(mesh, S0, S0, shard_order=(ShardOrderEntry(0, (1, 0)),))


CALLS = {
    "inputs move": lambda m: (aten.mm.default, spec(m, S0, S1), spec(m, S1, Partial())),
    "local call": lambda m: (aten.view.default, spec(m, S0, R), [1000, 500, 2]),
    "mask": lambda m: (aten.embedding.default, spec(m, R, S0), spec(m, R, R, dtype=torch.int64)),
    "two meshes": lambda m: (aten._foreach_neg.default, [spec(m, S0, R), spec(m["data"], S1)]),
    "declined": lambda m: (aten.mm.default, spec(m, R, R), reversed_order(m)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_miss_keeps_no_objects_and_no_references(mesh, name):
    op, *args = CALLS[name](mesh)
    first = args[0][0] if isinstance(args[0], list) else args[0]
    meta = first.tensor_meta
    shared = [first, first.mesh, first.placements, *first.placements, meta, *meta, DTensorSpec]

    def counts_after(calls):
        for _ in range(calls):
            with contextlib.suppress(Declined):
                ask(op, *args)
        gc.collect()
        return [sys.getallocatedblocks(), *map(sys.getrefcount, shared)]

    (blocks_before, *references_before), (blocks, *references) = map(counts_after, (10, 500))
    assert blocks < blocks_before + 200  # what earlier tests left may still be freed meanwhile
    assert references == pytest.approx(references_before, abs=200)


def test_declines_a_spec_without_sizes(mesh):
    with pytest.raises(Declined, match="argument of type DTensorSpec"):
        ask(aten.t.default, DTensorSpec(mesh, (R, R)))


def test_declines_a_mesh_of_too_many_dimensions():
    mesh = DeviceMesh("cpu", torch.zeros([1] * 9, dtype=torch.int), _init_backend=False, _rank=0)
    with pytest.raises(Declined, match="limit"):
        ask(aten.t.default, spec(mesh, *[R] * 9))


def test_equal_meshes_are_sent_once(mesh):
    meshes = [
        DeviceMesh("cpu", ranks, _init_backend=False, _rank=1) for ranks in [[0, 1], [1, 3]] * 2
    ]
    requests = []

    def record(request):
        requests.append(_native.unpack(request))
        return send(request)

    answer = ask(aten._foreach_neg.default, [spec(each, S0) for each in meshes], send=record)
    assert [described["coordinate"] for described in requests[0]["meshes"]] == [[1], [0]]
    assert [output.mesh for output in answer.output_spec] == meshes


OUTPUT = {"size": [2, 2], "stride": [2, 1], "dtype": "float32", "placements": ["R", "R"]}


@pytest.mark.parametrize(
    "reply",
    [
        None,
        {"outputs": [OUTPUT]},
        {"inputs": [], "outputs": 3},
        {"inputs": [7], "outputs": [OUTPUT]},
        {"inputs": [OUTPUT] * 2, "outputs": [OUTPUT]},
        {"inputs": [], "outputs": [OUTPUT | {"stride": None}]},
        {"inputs": [], "outputs": [OUTPUT | {"dtype": "float7"}]},
        {"inputs": [], "outputs": [OUTPUT | {"mesh": -1}]},
        {"inputs": [], "outputs": [OUTPUT | {"placements": ["Q"]}]},
    ],
)
def test_a_malformed_reply_raises_what_the_server_catches(mesh, reply):
    with pytest.raises((LookupError, ValueError)):
        ask(aten.t.default, spec(mesh, R, R), send=lambda _: _native.pack(reply))


def test_a_size_that_depends_on_values_is_left_to_the_dispatcher(mesh):
    reply = {"inputs": [], "outputs": [OUTPUT | {"size": [{"symbol": "u0", "min": 0}, 2]}]}
    with pytest.raises(Unplaceable, match="depends on values"):
        ask(aten.t.default, spec(mesh, R, R), send=lambda _: _native.pack(reply))
