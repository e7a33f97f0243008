"""torch.compile with dynamic sizes, beside stock DTensor."""

import gc
import json
import os
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from tests.adapter.conftest import adapter, mesh  # noqa: F401
from tests.conftest import BUILD, ROOT

aten = torch.ops.aten
R, S0 = Replicate(), Shard(0)


def test_models_give_stocks_results_with_no_more_graphs_or_guards(tmp_path):
    cases = ["llama:aot_eager", "transformers:aot_eager", "llama:inductor"]
    environment = os.environ | {
        "PYTHONPATH": f"{BUILD / 'client/python'}{os.pathsep}{ROOT / 'examples'}",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path),
    }
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *loopback, Path(__file__).with_name("compiled.py"), *cases]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    reports = [json.loads(line) for line in finished.stdout.splitlines() if line.startswith("{")]
    assert len(reports) == len(cases)
    for report in reports:
        assert report["graphs"][1] <= report["graphs"][0]
        stock_lengths, lengths = map(set, report["lengths"])
        assert lengths >= stock_lengths and len(stock_lengths) > 20
        assert report["served"]["native"] > 20 and not report["left"]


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
def tracing(adapter, mesh):  # noqa: F811
    adapter.install(embedded=True)
    return Tracing(mesh)


@pytest.mark.each_release
class TestInOneEnvironment:
    def test_a_guard_is_installed(self, tracing):
        answer = tracing.ask(aten.mean.default, tracing.spec(tracing.s, S0))
        assert answer.output_spec.placements == (Partial("avg"),)
        assert tracing.guards() == ["Eq(Mod(s, 2), 0)"]

    def test_a_declined_call_is_put_to_dtensor_once(self, tracing, adapter):  # noqa: F811
        for _ in range(3):
            tracing.ask(aten.flip.default, tracing.spec(tracing.s, S0), [1])
        assert adapter.stats()["left"] == {"aten.flip.default": {"unsupported": 1}}

    def test_an_answer_follows_a_later_replacement(self, tracing):
        tracing.ask(aten.relu.default, tracing.spec(tracing.s, R))
        torch._check(tracing.s == 8)
        (size, _) = tracing.ask(aten.relu.default, tracing.spec(tracing.s, R)).output_spec.shape
        assert type(size) is int and size == 8

    def test_an_answer_whose_guards_were_suppressed_is_not_used_again(self, tracing):
        with tracing.env.suppress_guards():
            tracing.ask(aten.mean.default, tracing.spec(tracing.s, S0))
        assert not tracing.guards()
        tracing.ask(aten.mean.default, tracing.spec(tracing.s, S0))
        assert tracing.guards()

    def test_each_lookup_has_its_own_mask(self, tracing):
        table, indices = tracing.spec(16, S0), tracing.spec(tracing.s, R, torch.int64)
        answers = [tracing.ask(aten.embedding.default, table, indices) for _ in range(2)]
        first, second = (answer.output_spec.placements[0].mask_buffer for answer in answers)
        assert first is not second

    def test_an_unbacked_size_is_answered_only_without_a_guard(self, tracing, adapter):  # noqa: F811
        rows = tracing.env.create_unbacked_symint()
        torch._check(rows >= 0)
        tracing.ask(aten.relu.default, tracing.spec(rows, R))
        assert adapter.stats()["left"] == {"aten.relu.default": {"unsupported": 1}}
        torch._check(rows >= 2)
        answer = tracing.ask(aten.relu.default, tracing.spec(rows, R))
        assert str(answer.output_spec.shape[0]) == str(rows)
        assert adapter.stats()["served"] == {"native": 1} and not tracing.guards()


def test_answers_do_not_keep_their_environment(adapter, mesh):  # noqa: F811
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
