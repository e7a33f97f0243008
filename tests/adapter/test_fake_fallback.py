"""An op with no meta kernel is never run at its global size in the trainer."""

import pytest
import torch
from shardprop.torch import _link
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor.experimental import register_sharding

from tests.adapter.tensors import sharded

PROPAGATOR = DTensor._op_dispatcher.sharding_propagator
BINOMIAL = torch.ops.aten.binomial.default
R, S0 = Replicate(), Shard(0)


@pytest.fixture(autouse=True)
def binomial_strategy():
    FakeTensorMode.cache_clear()
    register_sharding(BINOMIAL)(lambda *_, **__: [([S0], [S0, S0]), ([R], [R, R])])
    yield
    del PROPAGATOR.op_strategy_funcs[BINOMIAL], PROPAGATOR.op_to_schema_info[BINOMIAL]


@pytest.fixture
def no_large_allocation():
    def peak_mib():
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if "VmPeak" in line) / 1024

    before = peak_mib()
    yield
    assert peak_mib() - before < 1024


def propagate(op, mesh, side, count=2):
    spec = DTensorSpec(mesh, (S0, R), TensorMeta(torch.Size([side, side]), (side, 1), torch.float))
    return PROPAGATOR.propagate_op_sharding(OpSchema(op, (spec,) * count, {})).output_spec


def test_a_worker_answers_or_stops_at_its_cap(adapter, mesh, start_daemon, no_large_allocation):
    daemon = start_daemon("--worker-memory", "256M")
    adapter.install(daemon.socket, timeout=0.5)  # less than a worker takes to start
    counts = sharded(mesh, (6, 4), S0, R)
    drawn = torch.binomial(counts, counts)
    assert (drawn.shape, drawn.placements) == ((6, 4), (S0, R))
    assert torch.equal(drawn.to_local(), torch.ones(3, 4))
    assert adapter.stats()["fallbacks"] == {"eager": 1}

    with pytest.raises(RuntimeError, match=r"binomial.* 8 GiB .*memory_cap.*--worker-memory"):
        propagate(BINOMIAL, mesh, 32768)
    assert propagate(BINOMIAL, mesh, 8).shape == (8, 8)


@pytest.mark.parametrize("recognised", [True, False])
@pytest.mark.parametrize("options", [{"embedded": True}, {}], ids=["embedded", "no daemon"])
def test_without_workers_it_is_an_error(
    adapter, mesh, monkeypatch, no_large_allocation, recognised, options
):
    if not recognised:
        monkeypatch.setattr("shardprop.torch._coverage.recognised_release", lambda: None)
    adapter.install(**options)
    with pytest.raises(RuntimeError, match=r"aten.binomial.default.* 8 GiB \(\[32768, 32768\]"):
        propagate(BINOMIAL, mesh, 32768)


def test_a_c_rule_needs_no_worker(adapter, mesh, no_large_allocation):
    spec = sharded(mesh, (2, 2))._spec.shallow_copy_with_tensor_meta(
        TensorMeta(torch.Size([2**17, 2**16]), (2**16, 1), torch.float32)
    )
    adapter.install(embedded=True)
    with FakeTensorMode():  # as under torch.compile, where DTensor skips its caches
        schema = OpSchema(torch.ops.aten.geqrf.default, (spec,), {})
        factors, scales = PROPAGATOR._propagate_tensor_meta(schema)
    assert (factors.stride, scales.shape) == ((1, 2**17), (2**16,))
    assert adapter.stats()["fallbacks"] == {"native": 1}


def test_a_strategy_cannot_swallow_the_error(adapter, mesh, monkeypatch):
    op = torch.ops.aten.transpose.int

    def forgiving(schema, built_in=PROPAGATOR.op_strategy_funcs[op]):
        with pytest.raises(RuntimeError):
            propagate(BINOMIAL, mesh, 8)
        return built_in(schema)

    monkeypatch.setitem(PROPAGATOR.op_strategy_funcs, op, forgiving)
    adapter.install(embedded=True)
    with pytest.raises(RuntimeError, match="aten.binomial.default"):
        sharded(mesh, (4, 4)).transpose(0, 1)


def test_a_busy_pool_is_asked_again(adapter, mesh, monkeypatch):
    output = {"size": [8, 8], "stride": [1, 8], "dtype": "float32", "storage": -1}
    answers = [{"tier": "eager", "outputs": [output]}, None, None]

    def call(self, method, param=b"", call=_link.Connections.call):
        if b"eager" not in param:
            return call(self, method, param)
        if answer := answers.pop():
            return answer
        raise _link.Error("busy", "the queue is full")

    monkeypatch.setattr(_link.Connections, "call", call)
    adapter.install()
    assert propagate(BINOMIAL, mesh, 8).stride == (1, 8)


def test_the_users_own_fake_tensors_keep_their_fallback(adapter):
    adapter.install(embedded=True)
    with FakeTensorMode():
        assert torch.binomial(torch.ones(3), torch.ones(3)).shape == (3,)
    assert not adapter.stats()["fallbacks"]
