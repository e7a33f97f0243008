"""Rebuilt answers are DTensor's own, and what C rules cannot know stays with DTensor."""

import json
import subprocess

import pytest
import torch
import torch.nn.functional as F
from llama import Config, Llama, parallelize, train_step
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor._dtensor_spec import DTensorSpec, ShardOrderEntry, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor._ops._math_ops import _NormPartial
from torch.distributed.tensor._redistribute import use_min_cost_redistribution_plan
from torch.distributed.tensor.placement_types import _StridedShard

from tests.adapter.tensors import miss, sharded

PROPAGATOR = DTensor._op_dispatcher.sharding_propagator
R, S0, S1 = Replicate(), Shard(0), Shard(1)
aten = torch.ops.aten


def tokens(mesh):
    return sharded(mesh, (4, 6), dtype=torch.int64)


def across_meshes(mesh):
    return [sharded(mesh, (8, 4), _StridedShard(0, sf=2), S0), sharded(mesh["data"], (5,), S0)]


CALLS = {
    "nothing moves": lambda m: sharded(m, (8, 4), S0, R) @ sharded(m, (4, 6), R, S1),
    "inputs move": lambda m: sharded(m, (8, 4), S0, S1) @ sharded(m, (4, 6), S1, Partial()),
    "uneven local view": lambda m: sharded(m, (5, 6), R, S0).view(5, 2, 3),
    "strided view": lambda m: sharded(m, (4, 6, 2), S0, S1).view(24, 2).view(4, 6, 2),
    "squeeze": lambda m: sharded(m, (2, 1, 3), S0, R).squeeze(),
    "local fill": lambda m: sharded(m, (4, 4), S0, R).new_full((4, 4), -torch.inf),
    "list in": lambda m: torch.cat([sharded(m, (4, 2), S0, R), sharded(m, (4, 2), S1, S0)]),
    "list out": lambda m: sharded(m, (4, 6), S0, S1).split(2, dim=1),
    "tuple out": lambda m: sharded(m, (4, 6), S0, S1).max(dim=1),
    "keywords": lambda m: torch.zeros_like(sharded(m, (4,), S0, R), dtype=torch.int8, device="cpu"),
    "out": lambda m: torch.add(sharded(m, (4,), S0, R), 2, out=sharded(m, (4,), S0, R)),
    "complex scalar": lambda m: sharded(m, (4,), S0, R) * 1j,
    "norm": lambda m: sharded(m, (4,), S0, R).norm() + sharded(m, (), _NormPartial(2), R),
    "float norm": lambda m: torch.linalg.vector_norm(sharded(m, (4,), S0, R), 3.0),
    "mask": lambda m: F.embedding(tokens(m), sharded(m, (8, 4), R, S0)).sum(),
    "list on two meshes": lambda m: torch._foreach_norm(across_meshes(m)),
    "list in place": lambda m: torch._foreach_mul_(across_meshes(m), 0.5),
    "list that moves": lambda m: torch._foreach_add([sharded(m, (4,), S0, R)], [sharded(m, (4,))]),
}


@pytest.mark.parametrize("name", CALLS)
def test_rebuilds_dtensors_answer(adapter, mesh, name, caplog):
    adapter.install(embedded=True, verify=True)
    CALLS[name](mesh)
    stats = adapter.stats()
    assert stats["served"]["native"] and not stats["left"]
    assert not stats["differences"], caplog.text


@pytest.mark.parametrize("name", CALLS)
def test_dtensor_runs_on_the_rebuilt_answer(adapter, mesh, name):
    def layouts(result):
        results = result if isinstance(result, list | tuple) else [result]
        return [(each._spec, each.to_local().shape) for each in results]

    adapter.install(embedded=True)
    served = layouts(CALLS[name](mesh))
    adapter.uninstall()
    assert served == layouts(CALLS[name](mesh))


def test_training_steps_are_answered_as_dtensor_would(adapter, mesh, daemon, caplog):
    adapter.install(daemon.socket, verify=True, timeout=60)
    model = Llama(Config(layers=1))
    parallelize(model, mesh["data"], mesh["tensor"])
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    train_step(model, optimizer, torch.randint(512, (4, 9)))
    stats = adapter.stats()
    assert stats["served"]["native"] > 90 and not stats["left"] and not stats["embedded"]
    assert not stats["differences"], caplog.text


def test_a_rebuilt_spec_has_the_constructors_fields(adapter, mesh):
    adapter.install(embedded=True)
    spec = sharded(mesh, (4, 6), S0, S1).t()._spec
    assert vars(spec) == vars(DTensorSpec(mesh, (S1, S0), spec.tensor_meta))


def test_the_default_dtype_is_part_of_the_question(adapter, mesh):
    adapter.install(embedded=True)
    torch.set_default_dtype(torch.float64)
    try:
        assert (tokens(mesh) / 2).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert adapter.stats()["served"] == {"native": 1}


def test_dtensor_raises_its_own_refusals(adapter, mesh):
    def refusal():
        with pytest.raises(RuntimeError) as raised:
            sharded(mesh, (8, 4)) @ sharded(mesh, (5, 6))
        return str(raised.value)

    stock = refusal()
    adapter.install(embedded=True)
    assert refusal() == stock
    assert adapter.stats()["left"] == {"aten.mm.default": {"op_error": 1}}


class MyPartial(Partial):
    pass


def with_own_placement(mesh):
    sharded(mesh, (4, 4), MyPartial(), R).t()


def with_reversed_order(mesh):
    tensor = sharded(mesh, (4, 4), S0, S0)
    tensor._spec.shard_order = (ShardOrderEntry(0, (1, 0)),)
    tensor.t()


def with_min_cost_planner(mesh):
    with use_min_cost_redistribution_plan():
        miss(mesh)


def outside_the_mesh(mesh):
    others = DeviceMesh("cpu", [2, 3], _init_backend=False, _rank=1)
    DTensor.from_local(torch.ones(2, 2), others).t()


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (with_own_placement, "placement of type MyPartial"),
        (with_reversed_order, "non-default shard order"),
        (with_min_cost_planner, "the min-cost planner is on"),
        (outside_the_mesh, "this rank is outside the mesh"),
    ],
)
def test_leaves_to_dtensor(adapter, mesh, call, reason):
    adapter.install(embedded=True)
    call(mesh)
    assert adapter.stats()["left"] == {"aten.t.default": {reason: 1}}


@pytest.mark.parametrize("before_install", [True, False])
def test_respects_a_users_strategy(adapter, mesh, monkeypatch, before_install):
    from torch.distributed.tensor.experimental import register_sharding

    op = aten.transpose.int
    for registry in (PROPAGATOR.op_strategy_funcs, PROPAGATOR.op_to_schema_info):
        monkeypatch.setitem(registry, op, registry[op])
    if not before_install:
        adapter.install(embedded=True)
    register_sharding(op)(lambda x, *dims: [([R], [R, None, None])])
    if before_install:
        adapter.install(embedded=True)
    assert sharded(mesh, (4, 4), S0, R).transpose(0, 1).placements == (R, R)
    assert adapter.stats()["left"] == {str(op): {"custom strategy": 1}}


def test_verify_reports_a_difference_and_uses_dtensors_answer(adapter, mesh, monkeypatch, caplog):
    from shardprop import _native
    from shardprop.torch._link import Link

    def mistaken(self, request, propagate=Link.propagate):
        reply = _native.unpack(propagate(self, request))
        reply["outputs"][0]["placements"] = ("R", "R")
        return _native.pack(reply)

    monkeypatch.setattr(Link, "propagate", mistaken)
    adapter.install(embedded=True, verify=True)
    assert sharded(mesh, (4, 6), S0, R).t().placements == (S1, R)
    assert adapter.stats()["differences"] == 1
    assert json.loads(caplog.messages[0].splitlines()[1])["op"] == "aten.t.default"


def test_recorded_misses_can_be_replayed(adapter, mesh, build, tmp_path):
    adapter.install(embedded=True, record=tmp_path / "misses")
    sharded(mesh, (4, 6), S0, R).t().mul(torch.inf)
    query = [build / "shardprop", "query", "--embedded", tmp_path / "misses"]
    replies = map(json.loads, subprocess.check_output(query).splitlines())
    assert [reply["outputs"][0]["placements"] for reply in replies] == [["S(1)", "R"]] * 2


def test_a_cuda_mesh_is_described_with_its_hosts_devices(adapter, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    mesh = DeviceMesh("cuda", torch.arange(8).view(2, 4), _init_backend=False, _rank=6)
    meta = TensorMeta(torch.Size([64, 64]), (64, 1), torch.bfloat16)
    specs = DTensorSpec(mesh, (S0, S1), meta), DTensorSpec(mesh, (S1, S1), meta)
    adapter.install(embedded=True, verify=True, record=tmp_path / "misses")
    PROPAGATOR.propagate_op_sharding(OpSchema(aten.mm.default, specs, {}))
    assert adapter.stats()["served"] and not adapter.stats()["differences"], caplog.text
    assert json.loads((tmp_path / "misses").read_text())["meshes"] == [
        {"shape": [2, 4], "device": "cuda", "devices_per_host": 4, "coordinate": [1, 2]}
    ]


def test_simulated_ranks_each_keep_their_local_size(adapter, mesh):
    from torch.distributed._local_tensor import LocalTensorMode

    adapter.install(embedded=True)
    sharded(mesh, (4, 6), S0, S1).t()  # so that the mesh is remembered with its real coordinate
    with LocalTensorMode(4):
        tensor = distribute_tensor(torch.arange(30.0).view(5, 6), mesh, (R, S0), src_data_rank=None)
        whole = tensor.view(5, 2, 3).full_tensor().reconcile()
    assert torch.equal(whole, torch.arange(30.0).view(5, 2, 3))
    assert adapter.stats()["left"]["aten.view.default"] == {"symbolic value": 1}


def test_a_decomposed_op_is_cached_by_all_its_arguments(adapter, mesh):
    op = aten.aminmax.default
    assert op not in PROPAGATOR.op_single_dim_strategy_funcs | PROPAGATOR.op_strategy_funcs
    adapter.install(embedded=True)
    tensor = sharded(mesh, (4, 6))
    assert [torch.aminmax(tensor, dim=dim).min.shape for dim in (0, 1, 0)] == [(6,), (4,), (6,)]


@pytest.mark.parametrize("order", [2, 2.0])
def test_a_norms_order_keeps_its_type(adapter, mesh, order):
    adapter.install(embedded=True)
    norms = torch.linalg.vector_norm(sharded(mesh, (4, 6), S1, R), order, dim=1)
    listed = torch._foreach_norm([sharded(mesh, (4,), S0, R)], order)[0]
    for result in (norms, norms.unsqueeze(0), listed):
        assert repr(result.placements[0]) == repr(_NormPartial(order))
    assert adapter.stats()["served"] == {"native": 3}


def test_verify_tells_an_integer_order_from_a_float(mesh):
    from shardprop.torch._verify import essence

    assert len({str(essence(sharded(mesh, (), _NormPartial(p), R)._spec)) for p in (2, 2.0)}) == 2


def test_only_the_scripts_own_misses_are_counted(adapter, mesh):
    adapter.install(embedded=True)
    miss(mesh)
    assert adapter.stats()["left_seconds"] == 0
    torch.as_strided_copy(sharded(mesh, (4, 6)), (2,), (1,))
    stats = adapter.stats()
    assert (stats["served"], stats["embedded"]) == ({"native": 1}, 2)
    assert (
        stats["left"] == {"aten.as_strided_copy.default": {"unsupported": 1}}
        and stats["left_seconds"] > 0
    )
