"""An op with no meta kernel is never run at its global size in the trainer."""

import signal

import pytest
import torch
from shardprop.torch import _workers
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


NO_DAEMON = pytest.mark.parametrize("options", [{"embedded": True}, {}], ids=["embedded", "none"])


@NO_DAEMON
def test_small_inputs_need_no_worker(adapter, mesh, options):
    adapter.install(**options)
    counts = sharded(mesh, (6, 4), S0, R)
    assert torch.equal(torch.binomial(counts, counts).to_local(), torch.ones(3, 4))
    assert adapter.stats()["fallbacks"] == {"in_process": 1}


def test_nor_do_they_wait_for_a_stopped_daemon(adapter, mesh, start_daemon):
    daemon = start_daemon()
    daemon.process.send_signal(signal.SIGSTOP)
    adapter.install(daemon.socket, timeout=0.1)
    assert propagate(BINOMIAL, mesh, 8).shape == (8, 8)


@pytest.mark.parametrize(
    "daemon_flags", [None, ["--python", "/bin/false"]], ids=["embedded", "no torch"]
)
def test_large_inputs_get_a_capped_worker_of_their_own(
    adapter, mesh, start_daemon, no_large_allocation, daemon_flags
):
    adapter.install(daemon_flags and start_daemon(*daemon_flags).socket, embedded=not daemon_flags)
    assert propagate(BINOMIAL, mesh, 2048).shape == (2048, 2048)
    assert adapter.stats()["fallbacks"] == {"eager": 1}
    with pytest.raises(RuntimeError, match=r"aten.binomial.default.* 8 GiB \(\[32768, 32768\]"):
        propagate(BINOMIAL, mesh, 32768)


@NO_DAEMON
@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
def test_where_stock_refuses_it_raises_stocks_error(adapter, mesh, options, convert):
    def failure():
        with pytest.raises(Exception) as caught:
            convert(sharded(mesh, (6, 4), S0, R))
        return caught.type, str(caught.value)

    stock = failure()
    adapter.install(**options)
    assert failure() == stock


def test_also_for_large_inputs(adapter, mesh, no_large_allocation):
    adapter.install(embedded=True)
    with pytest.raises(NotImplementedError, match="does not have a sharding strategy"):
        propagate(torch.ops.aten._to_sparse.default, mesh, 32768, count=1)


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
            propagate(BINOMIAL, mesh, 32768)
        return built_in(schema)

    def no_worker(*_):
        raise ConnectionError("none")

    monkeypatch.setattr(_workers.Workers, "ask", no_worker)
    monkeypatch.setitem(PROPAGATOR.op_strategy_funcs, op, forgiving)
    adapter.install(embedded=True)
    with pytest.raises(RuntimeError, match="aten.binomial.default"):
        sharded(mesh, (4, 4)).transpose(0, 1)


def test_a_busy_pool_is_asked_again(adapter, mesh, monkeypatch, daemon):
    output = {"size": [2048, 2048], "stride": [1, 2048], "dtype": "float32", "storage": -1}
    answers = [{"tier": "eager", "outputs": [output]}, None, None]

    def call(self, method, param=b"", call=_workers.Connections.call):
        if b"eager" not in param:
            return call(self, method, param)
        if answer := answers.pop():
            return answer
        raise _workers.Error("busy", "the queue is full")

    monkeypatch.setattr(_workers.Connections, "call", call)
    adapter.install(daemon.socket)
    assert propagate(BINOMIAL, mesh, 2048).stride == (1, 2048)


def test_the_users_own_fake_tensors_keep_their_fallback(adapter):
    adapter.install(embedded=True)
    with FakeTensorMode():
        assert torch.binomial(torch.ones(3), torch.ones(3)).shape == (3,)
    assert not adapter.stats()["fallbacks"]
