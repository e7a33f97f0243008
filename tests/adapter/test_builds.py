"""What the adapter serves on builds that are unlike the releases, and on unusual processes."""

import json
import subprocess
import sys

import pytest
import shardprop
import torch
from shardprop.torch import _coverage
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor.placement_types import _StridedShard

from tests.adapter.tensors import miss, sharded

PROPAGATOR = DTensor._op_dispatcher.sharding_propagator
HELLO = shardprop.Client(embedded=True).call("hello")
R, S0, S1 = Replicate(), Shard(0), Shard(1)
aten = torch.ops.aten


@pytest.fixture
def unrecognised(monkeypatch, tmp_path):
    """Gives the path of the check's result."""
    monkeypatch.setattr(_coverage, "recognised_release", lambda: None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    _coverage.result_path().parent.mkdir()
    return _coverage.result_path()


def store(*ops, differing=(), planner_agrees=True, rules=HELLO["rules"]):
    _coverage.store(dict.fromkeys(map(str, ops), HELLO["torch"]), differing, planner_agrees, rules)


def spec(mesh, size, *placements, dtype=torch.float32, **fields):
    meta = TensorMeta(torch.Size(size), torch.empty(size, device="meta").stride(), dtype)
    return DTensorSpec(mesh, placements, meta, **fields)


def propagate(op, *args):
    return PROPAGATOR.propagate_op_sharding_non_cached(OpSchema(op, args, {}))


@pytest.fixture
def gpus():
    return DeviceMesh("cuda", torch.arange(4).view(1, 4), _init_backend=False, _rank=1)


def test_the_version_string_does_not_matter(adapter, mesh, monkeypatch, caplog):
    monkeypatch.setattr(torch, "__version__", "3.0.0a0+git1")
    adapter.install(embedded=True)
    miss(mesh)
    assert adapter.stats()["served"] == {"native": 1} and not caplog.messages


def test_an_unrecognised_build_gets_nothing_and_one_line(adapter, mesh, unrecognised, caplog):
    adapter.install(embedded=True)
    miss(mesh)
    stats = adapter.stats()
    assert (
        not stats["served"]
        and not stats["embedded"]
        and list(stats["left"]) == [str(aten.t.default)]
    )
    (message,) = caplog.messages
    assert (
        message.endswith(f"run `shardprop check --python {sys.executable}`") and "\n" not in message
    )


def test_a_checked_build_gets_the_ops_that_agree(adapter, mesh, unrecognised, caplog):
    store(aten.t.default)
    adapter.install(embedded=True)
    sharded(mesh, (4, 6)).t().neg()
    assert adapter.stats()["served"] == {"native": 1} and not caplog.messages
    assert list(adapter.stats()["left"]) == ["aten.neg.default"]


def test_a_check_of_a_recognised_build_takes_only_the_ops_that_differ(
    adapter, mesh, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    _coverage.result_path().parent.mkdir()
    store(aten.t.default, differing=["aten.neg.default"])
    adapter.install(embedded=True)
    sharded(mesh, (4, 6)).t().neg().abs()
    assert adapter.stats()["served"] == {"native": 2}
    assert list(adapter.stats()["left"]) == ["aten.neg.default"]


def test_a_planner_that_differs_costs_only_the_calls_that_need_it(adapter, mesh, unrecognised):
    store(aten.neg.default, planner_agrees=False)
    adapter.install(embedded=True)
    for as_order in (True, False):
        order = {"use_strided_shard_as_shard_order": as_order}
        propagate(aten.neg.default, spec(mesh, (16, 4), _StridedShard(0, sf=2), S0, **order))
    assert adapter.stats()["served"] == {"native": 1}
    assert adapter.stats()["left"]["aten.neg.default"].popitem()[1] == 1


DAMAGES = {
    "empty": lambda text: "",
    "cut short": lambda text: text[:100],
    "a list": lambda text: "[]",
    "edited": lambda text: text.replace("aten.neg", "aten.t"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_result_is_ignored(adapter, mesh, unrecognised, caplog, damage):
    store(aten.neg.default)
    unrecognised.write_text(DAMAGES[damage](unrecognised.read_text()))
    adapter.install(embedded=True)
    miss(mesh)
    assert not adapter.stats()["served"]
    assert len(caplog.messages) == 1 and f"{unrecognised}: it is damaged" in caplog.text


@pytest.mark.parametrize("other", ["PyTorch", "shardprop"])
def test_a_foreign_result_is_ignored(adapter, mesh, unrecognised, monkeypatch, caplog, other):
    with monkeypatch.context() as patch:
        if other == "PyTorch":
            patch.setattr(_coverage, "source_digest", lambda: "other")
        store(aten.t.default, rules="other" if other == "shardprop" else HELLO["rules"])
        _coverage.result_path().rename(unrecognised)
    adapter.install(embedded=True)
    miss(mesh)
    assert not adapter.stats()["served"] and f"for another build of {other}" in caplog.text


def test_a_result_that_an_editor_saved_again_still_holds(adapter, mesh, unrecognised):
    store(aten.t.default)
    unrecognised.write_text(unrecognised.read_text(), encoding="utf-8-sig", newline="\r\n")
    adapter.install(embedded=True)
    miss(mesh)
    assert adapter.stats()["served"] == {"native": 1}


def test_a_daemon_with_other_rules_is_not_used(adapter, mesh, daemon, monkeypatch, caplog):
    from shardprop.torch._link import Connections

    def call(self, method, param=b"", call=Connections.call):
        is_daemon = not self._target[1]
        return call(self, method, param) | ({"rules": "other"} if is_daemon else {})

    monkeypatch.setattr(Connections, "call", call)
    adapter.install(daemon.socket)
    miss(mesh)
    assert adapter.stats()["embedded"] == 1 and "has other rules" in caplog.text


def test_rocm_keeps_its_own_attention(adapter, gpus, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.1")
    query = spec(gpus, (2, 4, 8, 64), R, S1, dtype=torch.bfloat16)
    adapter.install(embedded=True)
    propagate(aten._scaled_dot_product_flash_attention.default, query, query, query)
    propagate(aten.neg.default, query)
    assert adapter.stats()["served"] == {"native": 1}
    assert list(adapter.stats()["left"]) == ["aten._scaled_dot_product_flash_attention.default"]


@pytest.mark.filterwarnings("ignore:TF32")
def test_cpu_rules_need_their_libraries(adapter, mesh, monkeypatch):
    def calls():
        image, weight = spec(mesh, (4, 2, 4, 4, 4), S0, R), spec(mesh, (2, 2, 2, 2, 2), R, R)
        propagate(aten.convolution.default, image, weight, None, [1], [0], [1], False, [0], 1)
        propagate(aten._fft_r2c.default, image, [2, 3], 0, True)
        return adapter.stats()

    adapter.install(embedded=True)
    assert calls()["served"] == {"native": 2}
    monkeypatch.setattr(torch.backends.mkl, "is_available", lambda: False)
    with torch.backends.mkldnn.flags(enabled=False):
        assert list(calls()["left"]) == ["aten.convolution.default", "aten._fft_r2c.default"]


def test_a_cuda_mesh_with_no_visible_gpu_is_served(adapter, gpus, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    adapter.install(embedded=True, verify=True)
    propagate(aten.mm.default, spec(gpus, (64, 64), S0, S1), spec(gpus, (64, 64), S1, S1))
    assert adapter.stats()["served"] and not adapter.stats()["differences"], caplog.text


def test_one_graph_for_all_ranks_gets_no_ranks_sizes(adapter, mesh):
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    adapter.install(embedded=True)
    uneven = spec(mesh, (5, 6), R, S0)
    propagate(aten.view.default, uneven, [5, 6, 1])  # an op's later misses take the shortcut
    with (
        torch.compiler.config.patch(compile_on_one_rank=True),
        FakeTensorMode(shape_env=ShapeEnv()),
    ):
        local = propagate(aten.view.default, uneven, [5, 2, 3]).redistribute_schema.args_schema[1]
        propagate(aten.neg.default, uneven)
    assert isinstance(local[0], torch.SymInt) and adapter.stats()["served"] == {"native": 2}


def run_script(build, script):
    command = [build / "shardprop", "run", "--embedded", "--", sys.executable, "-c", script]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished


@pytest.mark.parametrize(
    "first",
    [
        "import shardprop.torch as adapter; adapter.install(embedded=True); adapter.uninstall()",
        "import shardprop.torch._placements",
    ],
)
def test_a_script_may_import_the_adapter_first(build, first):
    hooked = (
        "'propagate_op_sharding_non_cached' in vars(DTensor._op_dispatcher.sharding_propagator)"
    )
    script = f"{first}; from torch.distributed.tensor import DTensor; print(int({hooked}))"
    finished = run_script(build, script)
    assert "shardprop:" not in finished.stderr
    assert json.loads(finished.stdout) == ("uninstall" not in first)


def test_it_steps_aside_in_a_free_threaded_python(build):
    script = (
        "import sys, torch; flags, sys.abiflags = sys.abiflags, 't'; import shardprop;"
        "sys.abiflags = flags; import torch.distributed.tensor;"
        "assert '_native.abi3' not in open('/proc/self/maps').read()"
    )
    assert "does not work in a free-threaded Python" in run_script(build, script).stderr
