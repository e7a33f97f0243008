"""The adapter beside the rest of PyTorch: threads, fork, compilation and caches."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.distributed.tensor import DTensor, Shard, _redistribute
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor.parallel import loss_parallel

from tests.adapter.tensors import miss, sharded

PROPAGATOR = DTensor._op_dispatcher.sharding_propagator


def hooked_state():
    fallback = torch._subclasses.fake_tensor.run_fallback_kernel
    return (
        vars(PROPAGATOR) | vars(DTensor._op_dispatcher),
        id(_redistribute._planner_cache),
        fallback,
    )


def test_uninstall_restores_pytorch(adapter, mesh):
    stock = hooked_state()
    adapter.install(embedded=True)
    adapter.install(embedded=True)
    miss(mesh)
    adapter.uninstall()
    miss(mesh)
    assert hooked_state() == stock
    assert adapter.stats()["served"] == {"native": 1}


def test_the_python_cache_is_served_too(adapter, mesh):
    adapter.install(embedded=True)
    schema = OpSchema(torch.ops.aten.t.default, (sharded(mesh, (2, 3))._spec,), {})
    assert PROPAGATOR.propagate_op_sharding(schema) is PROPAGATOR.propagate_op_sharding(schema)
    assert adapter.stats()["served"] == {"native": 1}


def test_loss_parallel_needs_no_fake_tensors(adapter, mesh, monkeypatch):
    monkeypatch.delattr(OpSchema, "gen_fake_args")
    adapter.install(embedded=True)
    logits = sharded(mesh["tensor"], (6, 8), Shard(1)).requires_grad_()
    with loss_parallel():
        F.cross_entropy(logits, torch.arange(6)).backward()
    assert logits.grad.shape == (6, 8)


def test_threads_run_forward_and_backward(adapter, mesh, daemon):
    def step(rows):
        weight = sharded(mesh["tensor"], (4, 6), Shard(1)).requires_grad_()
        product = sharded(mesh["tensor"], (rows, 4)) @ weight
        product.sum().backward()
        return product.shape[0], weight.grad.to_local().unique().item()

    adapter.install(daemon.socket, timeout=60)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(step, range(2, 50))) == [(rows, rows) for rows in range(2, 50)]
    assert not adapter.stats()["left"] and not adapter.stats()["embedded"]


def test_autograds_own_thread_is_served(adapter, mesh, daemon):
    """On CPUs, autograd starts a thread only when backward passes nest over 60 deep."""
    threads = set()

    def nest(depth):
        if depth == 70:
            threads.add(threading.get_ident())
            return miss(mesh)
        with torch.enable_grad():
            leaf = torch.ones((), requires_grad=True)
            leaf.register_hook(lambda _: nest(depth + 1))
            leaf.backward()

    adapter.install(daemon.socket, timeout=60)
    nest(0)
    assert threads and threading.get_ident() not in threads
    assert adapter.stats()["served"] == {"native": 1} and not adapter.stats()["embedded"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_its_own_connection_and_counts(adapter, mesh, daemon):
    adapter.install(daemon.socket, timeout=60)
    miss(mesh)
    child = os.fork()
    try:
        for rows in range(1, 101):
            assert sharded(mesh, (rows, 5 if child else 7)).t().shape[0] == (5 if child else 7)
        if not child and adapter.stats()["served"] == {"native": 100}:
            os._exit(adapter.stats()["embedded"])
    finally:
        if not child:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert adapter.stats()["served"] == {"native": 101}


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_functions(adapter, mesh, dynamic, caplog):
    def layer(x, weight):
        return (x @ weight).relu().t()

    torch.compiler.reset()
    inputs = sharded(mesh["tensor"], (10, 4)), sharded(mesh["tensor"], (4, 6), Shard(1))
    adapter.install(embedded=True, verify=True)
    result = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=dynamic)(*inputs)
    stats = adapter.stats()
    assert result.placements == (Shard(0),)
    assert torch.equal(result.to_local(), torch.full((3, 10), 4.0))
    assert not stats["differences"], caplog.text
    assert stats["served"] and not stats["left"]


def test_a_mesh_that_the_compiler_has_wrapped_is_served(adapter, mesh, caplog):
    tensor_mesh = mesh["tensor"]

    def layer(local, weight, mesh):
        return (DTensor.from_local(local, mesh, [Shard(0)]) @ weight).relu().to_local().sum()

    torch.compiler.reset()
    weight = sharded(tensor_mesh, (4, 6)).requires_grad_()
    adapter.install(embedded=True, verify=True)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=False)
    compiled(torch.ones(3, 4), weight, tensor_mesh).backward()
    from shardprop.torch._meshes import known_meshes

    assert any(known.mesh is not known.real for known in known_meshes.values())
    assert not adapter.stats()["left"] and not adapter.stats()["differences"], caplog.text


def test_dynamo_never_compiles_the_adapter(adapter, mesh):
    eager_miss = torch.compiler.disable(lambda x: x.t(), recursive=False)
    compiled = []
    torch.compiler.reset()
    tensor = sharded(mesh, (3, 5))
    adapter.install(embedded=True)
    hook = torch._dynamo.convert_frame.register_bytecode_hook(
        lambda code, _: compiled.append(code.co_filename)
    )
    with hook:
        torch.compile(lambda x: eager_miss(x), backend="eager")(tensor)
    assert adapter.stats()["served"] == {"native": 1}
    assert set(compiled) == {__file__}


def test_dtensors_caches_stay_bounded(adapter, mesh, monkeypatch):
    monkeypatch.setattr("shardprop.torch._caches.MISSES_BETWEEN_CLEARINGS", 32)
    adapter.install(embedded=True)
    for rows in range(2, 200, 2):
        assert sharded(mesh["data"], (rows, 2), Shard(0)).t().full_tensor().shape == (2, rows)
    _, entries = torch._C._get_DTensor_sharding_propagator_cache_stats()
    assert entries <= 32
    assert _redistribute._gen_transform_infos.cache_info().currsize <= 32
    assert len(_redistribute._planner_cache) <= 32


def test_changes_nothing_where_a_hook_does_not_fit(adapter, monkeypatch, caplog):
    monkeypatch.delattr(type(PROPAGATOR), "_propagate_tensor_meta_cached")
    stock = hooked_state()
    adapter.install(embedded=True)
    assert hooked_state() == stock and "changes nothing" in caplog.text
