"""What `explain` says of a foreach call's fused path."""

import pytest
import torch

from tests.graph.building import ask, gpu, tensor

A, INTS, TURNED = gpu(2, 3), gpu(2, 3, dtype="int64"), gpu(2, 3, stride=[1, 2])
HALF, FLAGS = gpu(2, 3, dtype="float16"), gpu(2, 3, dtype="bool")
FOREACH = [
    ("add_.List", [[A, gpu(5)], [A, gpu(5)]], None),
    ("add.List", [[TURNED], [TURNED]], None),
    ("add.List", [[gpu(1, 3)], [gpu(1, 3, stride=[9, 1])]], None),
    ("neg", [[A, A, A, HALF]], "self[3] is float16, but self[0] is float32"),
    ("add.List", [[A], [HALF]], "other[0] is float16, but self[0] is float32"),
    ("neg", [[A, gpu(2, device="cuda:1")]], "self[1] is on cuda:1, but self[0] is on cuda:0"),
    ("neg", [[gpu(4, stride=[2])]], "self[0] has gaps or overlaps"),
    ("mul.List", [[A], [TURNED]], "other[0] has strides [1, 2], but self[0] has [3, 1]"),
    ("mul.List", [[A], [gpu(3)]], "other[0] has size [3], but self[0] has [2, 3]"),
    ("mul.Scalar", [[INTS], 2], None),
    ("mul.Scalar", [[INTS], 2.0], "scalar is a float, which promotes the int64 of self[0]"),
    ("mul.ScalarList", [[A, A], [1, {"complex": [0, 1]}]], "scalars[1] is complex"),
    ("add.List", [[FLAGS], [FLAGS]], "alpha is an integer"),
    ("div.Scalar", [[INTS], 2], "self[0] is int64, for which there is no fused kernel"),
    ("sqrt", [[INTS]], "self[0] is int64"),
    ("neg", [[INTS]], None),
    ("abs", [[gpu(2, dtype="complex64")]], "self[0] is complex64"),
    ("mul.Tensor", [[HALF], gpu()], "other is float32, but self[0] is float16"),
    ("mul.Tensor", [[HALF], tensor()], None),
    ("copy_", [[A, A], [HALF, HALF]], None),
    ("copy_", [[A, A], [HALF, A]], "src[1] is float32, but src[0] is float16"),
    ("norm.Scalar", [[A], 2], None),
    ("norm.Scalar", [[A], 3], "ord is 3"),
    ("addcmul.Scalar", [[A], [A], [gpu()]], None),
    ("addcdiv.Scalar", [[A], [A], [gpu()]], "tensor2[0] has size []"),
    ("pow.ScalarAndTensor", [2.5, [A]], None),
    ("neg", [[gpu(2, device="xla")]], "self[0] is on xla, for which PyTorch has no fused kernels"),
    ("neg", [[tensor(2), tensor(2, dtype="int8")]], "no fused kernels; also, self[1] is int8"),
]


@pytest.mark.parametrize(("op", "args", "reason"), FOREACH)
def test_why_a_foreach_call_is_not_fused(client, op, args, reason):
    fusion = ask(client, f"_foreach_{op}", *args, tiers=["native"])["explain"]["foreach"]
    assert fusion["fused"] == (reason is None)
    assert reason in fusion["reason"] if reason else "reason" not in fusion


def test_a_sharded_foreach_call_is_judged_by_its_pieces(client):
    def fusion(other):
        reply = ask(client, "_foreach_add_.List", [tensor(8, 4, on="S(0)")], [other], mesh=[4])
        return reply["explain"]["foreach"]

    assert fusion(tensor(8, 4, on="R")) == {"fused": True}
    assert fusion(tensor(4, on="R"))["reason"] == (
        "other[0] has local size [4], but self[0] has [2, 4]"
    )


def real(value):
    if isinstance(value, list):
        return [real(element) for element in value]
    if not isinstance(value, dict):
        return value
    if "complex" in value:
        return complex(*value["complex"])
    device = value.get("device", "cpu")
    if device not in ("cpu", "cuda:0"):
        pytest.skip(f"needs {device}")
    memory = torch.ones(64, dtype=getattr(torch, value["dtype"]), device=device)
    stride = value.get("stride") or torch.empty(value["size"]).stride()
    return memory.as_strided(value["size"], stride)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("op", "args", "reason"), FOREACH)
def test_the_gpu_takes_the_same_path(op, args, reason):
    name, _, overload = op.partition(".")
    kernel, args = (
        getattr(getattr(torch.ops.aten, f"_foreach_{name}"), overload or "default"),
        real(args),
    )
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        kernel(*args)
    per_tensor = "aten::linalg_vector_norm" if name == "norm" else f"aten::{name}"
    assert (per_tensor not in {event.name for event in profile.events()}) == (reason is None)
