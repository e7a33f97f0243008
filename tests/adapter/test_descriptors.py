"""describe, materialize, and PyTorch's own descriptors in requests."""

import gc
import json
import subprocess
import sys
import weakref

import pytest
import shardprop
import torch
from shardprop.torch import describe, materialize
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch._subclasses.meta_utils import MetaTensorDescriber
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing._internal.two_tensor import TwoTensor

from tests.conftest import BUILD

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

REBUILD = """
import json, sys, torch
from shardprop.torch import describe, materialize
a, view, again, other = tensors = materialize(json.load(sys.stdin))
assert a is again and torch._C._is_alias_of(a, view) and not torch._C._is_alias_of(a, other)
assert a.untyped_storage().device.type == "meta"
print(json.dumps(describe(tensors)))
"""


class Untouchable(torch.Tensor):
    """Has sizes and strides, and fails at anything else."""

    @staticmethod
    def __new__(cls, size, stride):
        return torch.Tensor._make_wrapper_subclass(cls, size, strides=stride, dtype=torch.bfloat16)

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        raise AssertionError(f"{func} was called")

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise AssertionError(f"{func} was run")


def as_json(*tensors):
    describer = MetaTensorDescriber()
    return [describer.describe_tensor(tensor).as_json(describer.id) for tensor in tensors]


def layouts(descriptors):
    left_out = ("id", "storage", "device")
    return [{k: v for k, v in d.items() if k not in left_out} for d in descriptors]


def test_ids_are_stable_and_keep_nothing_alive():
    tensor = torch.ones(4)
    first, view = describe([tensor, tensor[1:]])
    assert describe({"again": tensor}) == {"again": first}
    assert view["id"] != first["id"] and view["storage"] == first["storage"]

    alive = weakref.ref(tensor), weakref.ref(tensor.untyped_storage())
    del tensor
    gc.collect()
    assert [reference() for reference in alive] == [None, None]
    later = describe(torch.ones(4))
    assert later["id"] > view["id"] and later["storage"] > view["storage"]


def test_another_process_gets_identity_and_shared_storage():
    base = torch.ones(4, 6, dtype=torch.complex64)
    sent = describe([base, base[1:].t().conj(), base, torch.ones(2, 1).expand(2, 3)])
    run = subprocess.run(
        [sys.executable, "-c", REBUILD],
        input=json.dumps(sent),
        stdout=subprocess.PIPE,
        text=True,
        cwd=BUILD / "client/python",
        check=True,
    )
    assert layouts(json.loads(run.stdout)) == layouts(sent)


def test_fake_tensors_keep_their_device_and_meta_ones_do_not():
    descriptor = {"size": [2**20, 2**20], "dtype": "bfloat16", "device": "cuda:1"}
    mode = FakeTensorMode()
    fake, meta = materialize(descriptor, mode), materialize(descriptor, "meta")
    assert isinstance(fake, FakeTensor) and fake.fake_mode is mode
    assert (str(fake.device), str(meta.device)) == ("cuda:1", "meta")
    assert fake.stride() == meta.stride() == (2**20, 1)


def test_no_data_is_touched():
    tensor = Untouchable((3, 5), (1, 3))
    with pytest.raises(AssertionError):
        tensor.sum()
    rebuilt = materialize(describe(tensor))
    assert (rebuilt.shape, rebuilt.stride(), rebuilt.dtype) == ((3, 5), (1, 3), torch.bfloat16)


def test_a_lazy_tensor_is_not_executed():
    script = """
import torch, torch._lazy.metrics as metrics, torch._lazy.ts_backend as backend
from shardprop.torch import describe, materialize
backend.init()
pending = torch.ones(3, 4).to("lazy") * 2
compiled = lambda: metrics.counter_value("UncachedCompile")
assert materialize(describe(pending), "meta").shape == (3, 4) and not compiled()
pending.cpu()
assert compiled()
"""
    subprocess.run([sys.executable, "-c", script], cwd=BUILD / "client/python", check=True)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_sparse_layouts_are_kept(layout):
    rebuilt = materialize(describe(torch.eye(3).to_sparse(layout=layout)))
    assert (rebuilt.layout, rebuilt.shape) == (layout, (3, 3))


def test_pytorchs_descriptors_are_accepted_as_they_stand(daemon):
    weight = torch.nn.Parameter(torch.ones(4, 6))
    with FakeTensorMode():
        on_gpu = torch.empty(3, dtype=torch.bfloat16, device="cuda")
    whole, view, gpu = as_json(weight, weight[1:].t(), on_gpu)
    requests = [{"op": "aten.t.default", "args": [tensor]} for tensor in (view, gpu)]

    with shardprop.Client(daemon.socket) as client:
        replies = [client.propagate(request) for request in requests]
    assert layouts(json.loads(json.dumps(replies[0]["outputs"]))) == layouts(describe([weight[1:]]))
    assert replies[0]["outputs"][0]["storage"] == whole["storage"]
    assert replies[1]["outputs"][0]["device"] == "cuda:0"

    command = [BUILD / "shardprop", "query", "--embedded"]
    printed = subprocess.run(command, input=json.dumps(requests), capture_output=True, text=True)
    assert list(map(json.loads, printed.stdout.splitlines())) == json.loads(json.dumps(replies))

    rebuilt = materialize([whole, view, gpu])
    assert torch._C._is_alias_of(*rebuilt[:2]) and str(rebuilt[2].device) == "cuda:0"


def test_pytorchs_symbolic_sizes_are_left_to_a_worker():
    symbolic = FakeTensorMode(shape_env=ShapeEnv()).from_tensor(torch.ones(3, 4))
    assert describe(symbolic)["size"][0]["hint"] == 3
    with shardprop.Client(embedded=True) as client, pytest.raises(shardprop.Error) as raised:
        client.propagate({"op": "aten.t.default", "args": as_json(symbolic)})
    assert raised.value.code == "unsupported" and "symbolic" in str(raised.value)


WRAPPED = {
    "nested": lambda: torch.nested.nested_tensor([torch.ones(2)] * 2, layout=torch.jagged),
    "mkldnn": lambda: torch.ones(2).to_mkldnn(),
    "batched": lambda: torch._C._functorch._add_batch_dim(torch.ones(2, 3), 0, 1),
    "wrapper subclass": lambda: TwoTensor(torch.ones(2), torch.ones(2)),
    "functional": lambda: torch._to_functional_tensor(torch.ones(2)),
    "quantized": lambda: torch.quantize_per_tensor(torch.ones(2), 1.0, 0, torch.qint8),
}


@pytest.mark.parametrize("kind", WRAPPED)
def test_kinds_that_cannot_be_rebuilt_are_refused_by_name(kind):
    tensor = WRAPPED[kind]()
    with pytest.raises(TypeError, match=kind):
        describe(tensor)
    with pytest.raises(TypeError, match=kind):
        materialize(as_json(tensor))
    with shardprop.Client(embedded=True) as client, pytest.raises(shardprop.Error) as raised:
        client.propagate({"op": "aten.clone.default", "args": as_json(tensor)})
    assert raised.value.code == "unsupported" and kind in str(raised.value)
