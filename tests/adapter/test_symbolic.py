"""Symbolic misses within one shape environment. tests/symbolic compiles whole models."""

import gc
import weakref

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.fx.experimental.symbolic_shapes import ShapeEnv

pytestmark = pytest.mark.each_release
aten = torch.ops.aten
R, S0 = Replicate(), Shard(0)


class Tracing:
    """A shape environment with two symbols that are 8 at the hints."""

    def __init__(self, mesh):
        self.mesh, self.env = mesh["tensor"], ShapeEnv(duck_shape=False)
        self.mode = FakeTensorMode(shape_env=self.env)
        self.s, self.t = self.mode.from_tensor(torch.empty(8, 8), static_shapes=False).shape

    def spec(self, rows, placement, dtype=torch.float32):
        meta = TensorMeta(torch.Size([rows, 4]), (4, 1), dtype)
        return DTensorSpec(self.mesh, (placement,), meta)

    def ask(self, op, *args):
        propagator = DTensor._op_dispatcher.sharding_propagator
        with self.mode:
            return propagator.propagate_op_sharding_non_cached(OpSchema(op, args, {}))

    def guards(self):
        return [str(guard.expr).replace(str(self.s), "s") for guard in self.env.guards]


@pytest.fixture
def tracing(adapter, mesh):
    adapter.install(embedded=True)
    return Tracing(mesh)


def test_a_guard_is_installed(tracing):
    answer = tracing.ask(aten.mean.default, tracing.spec(tracing.s, S0))
    assert answer.output_spec.placements == (Partial("avg"),)
    assert tracing.guards() == ["Eq(Mod(s, 2), 0)"]


def test_a_declined_call_is_put_to_dtensor_once(tracing, adapter):
    for _ in range(3):
        tracing.ask(aten.flip.default, tracing.spec(tracing.s, S0), [1])
    assert adapter.stats()["left"] == {"aten.flip.default": {"unsupported": 1}}


def test_an_answer_follows_a_later_replacement(tracing):
    tracing.ask(aten.relu.default, tracing.spec(tracing.s, R))
    torch._check(tracing.s == 8)
    (size, _) = tracing.ask(aten.relu.default, tracing.spec(tracing.s, R)).output_spec.shape
    assert type(size) is int and size == 8


def test_an_answer_whose_guards_were_suppressed_is_not_used_again(tracing):
    with tracing.env.suppress_guards():
        tracing.ask(aten.mean.default, tracing.spec(tracing.s, S0))
    assert not tracing.guards()
    tracing.ask(aten.mean.default, tracing.spec(tracing.s, S0))
    assert tracing.guards()


def test_each_lookup_has_its_own_mask(tracing):
    table, indices = tracing.spec(16, S0), tracing.spec(tracing.s, R, torch.int64)
    answers = [tracing.ask(aten.embedding.default, table, indices) for _ in range(2)]
    first, second = (answer.output_spec.placements[0].mask_buffer for answer in answers)
    assert first is not second


def test_an_unbacked_size_is_answered_only_without_a_guard(tracing, adapter):
    rows = tracing.env.create_unbacked_symint()
    torch._check(rows >= 0)
    tracing.ask(aten.relu.default, tracing.spec(rows, R))
    assert adapter.stats()["left"] == {"aten.relu.default": {"unsupported": 1}}
    torch._check(rows >= 2)
    answer = tracing.ask(aten.relu.default, tracing.spec(rows, R))
    assert str(answer.output_spec.shape[0]) == str(rows)
    assert adapter.stats()["served"] == {"native": 1} and not tracing.guards()


def test_answers_do_not_keep_their_environment(adapter, mesh):
    def is_collected(asks):
        tracing = Tracing(mesh)
        if asks:
            tracing.ask(aten.relu.default, tracing.spec(tracing.s, S0))
        environment = weakref.ref(tracing.env)
        del tracing
        for method in vars(ShapeEnv).values():  # PyTorch's own caches hold it too.
            getattr(method, "cache_clear", lambda: None)()
        gc.collect()
        return environment() is None

    adapter.install(embedded=True)
    assert is_collected(asks=False) and is_collected(asks=True)
