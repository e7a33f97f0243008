"""A call for each way in which the releases differ, against the installed one."""

import pytest
import torch
from shardprop.torch._placements import parse

from tests.differential.harness import call, has_op, sharded
from tests.differential.harness.check import ask_rules, on_cpu
from tests.differential.harness.compare import difference
from tests.differential.harness.metadata import ask_fake_cuda, ask_kernel

pytestmark = [pytest.mark.each_release, pytest.mark.filterwarnings("ignore")]


def ones(*size, dtype=torch.float32):
    return torch.ones(size).to(dtype)


def placed(texts, device="cpu"):
    """One placement for each tensor, on a mesh of two."""

    def ask(drawn):
        mesh, left = sharded.Mesh((2,), (1,), device=device), iter(texts.split())
        specs = drawn.map(lambda tensor: sharded.spec_of(tensor, mesh, [parse(next(left))]))
        return sharded.ask_dtensor(specs, [mesh])

    return ask


def images():
    return ones(4, 6, 4, 4).to(memory_format=torch.channels_last)


def attention(value_width):
    return [ones(2, 4, 8, width, dtype=torch.bfloat16) for width in (192, 192, value_width)]


def scaled():
    a, b = (ones(32, 32, dtype=torch.float8_e4m3fn) for _ in range(2))
    return a, b.t(), ones(32, 1), ones(1, 32), None, None, torch.bfloat16


def indices(*size):
    return torch.zeros(size, dtype=torch.int64)


HALF = {"dtype": torch.float16}
GROUPS = 4, 6, 16, 2
WINDOW = [2, 2], [2, 2], [0, 0], False, True, None
ANSWERED = [
    (placed("P(max) R"), call("add.Tensor", ones(4), ones(4))),
    (placed("P(max) P(max)"), call("maximum", ones(4), ones(4))),
    (placed("P(min) R"), call("fmin", ones(4), ones(4))),
    (placed("P(max)"), call("sign", ones(4))),
    (placed("P(max)"), call("nan_to_num", ones(4))),
    (placed("P(max)"), call("amax", ones(4, 4), [0])),
    (placed("P(sum)"), call("nansum", ones(4))),
    (placed("P(max) R"), call("bucketize.Tensor", ones(4), ones(3))),
    (placed("S(0)"), call("sum.dim_IntList", ones(4, 4), [], True)),
    (placed("S(0)"), call("mean.dim", ones(3, 4), [], True)),
    (placed("P(product)"), call("unbind.int", ones(2, 4))),
    (placed("S(1)"), call("unbind.int", ones(2, 4))),
    (placed("S(1) S(1)"), call("max_unpool2d", ones(2, 4, 4), indices(2, 4, 4), [8, 8])),
    (placed("P(sum) R"), call("_adaptive_avg_pool2d_backward", ones(2, 2, 2), ones(2, 4, 4))),
    (placed("S(1) S(1)"), call("avg_pool2d_backward", ones(4, 6, 2, 2), images(), *WINDOW)),
    (placed("S(1) S(0) R R", "cuda"), call("_scaled_mm", *scaled())),
    (
        placed("S(1) S(1) S(1)", "cuda"),
        call("_scaled_dot_product_flash_attention", *attention(128)),
    ),
    (placed("S(0)"), call("native_group_norm", images(), None, None, *GROUPS, 1e-5)),
    (placed("S(0) S(0)"), call("_weight_norm_interface", ones(4, 3, **HALF), ones(4, 1, **HALF))),
    (ask_fake_cuda, call("_scaled_dot_product_cudnn_attention", *attention(128), None, True)),
    (ask_fake_cuda, call("_grouped_mm", ones(2, 8, 8), ones(2, 8, 8))),
    (ask_fake_cuda, call("softshrink_backward", ones(2, 3), ones(3, 2).t(), 0.5)),
    (ask_fake_cuda, call("polar", ones(3, 2).t(), ones(2, 3))),
    (ask_kernel, call("grid_sampler_3d", ones(1, 1, 2, 2, 2), ones(1, 1, 1, 1, 3), 2, 0, False)),
]
if has_op("_upsample_inter_area2d"):
    mask, statistics = [True, False, True], (ones(4, 2), ones(4, 2), None)
    ANSWERED += [
        (placed("P(sum)"), call("_upsample_inter_area2d", images().to(torch.uint8), [2, 2])),
        (
            placed("S(0) S(0) S(0)"),
            call("_grouped_mm.out", *(ones(2, 8, 8) for _ in range(2)), out=ones(2, 8, 8)),
        ),
        (placed("S(0)"), call("_foreach_norm.Scalar", [ones(4)], 2, torch.float64)),
        (placed("S(1)"), call("all.dims", ones(4, 4), [0])),
        (
            placed("S(0) S(0) S(0) S(0)"),
            call("native_group_norm_backward", images(), images(), *statistics, *GROUPS, mask),
        ),
    ]

BYTES = ones(3, dtype=torch.uint8)
DECLINED_ON_SOME = [
    (ask_fake_cuda, call("multi_margin_loss", ones(3), indices(), 1, 1, None, 0)),
    (ask_fake_cuda, call("native_dropout_backward", indices(3), ones(3, dtype=torch.float64), 2.0)),
    (ask_kernel, call("clamp_max", BYTES, -1)),
    (ask_kernel, call("clamp", BYTES, None, 300)),
    (ask_kernel, call("hardtanh", BYTES, -1, 1)),
    (ask_kernel, call("arange", 3, dtype=torch.complex64)),
    (placed("S(0) S(0)"), call("binary_cross_entropy", ones(4), ones(4))),
    (placed("S(0)"), call("nan_to_num_", ones(4, dtype=torch.complex64))),
    (placed("S(2)"), call("_fft_c2c", ones(0, 2, 2, dtype=torch.complex64), [1], 0, True)),
    (placed("R"), call("native_group_norm", images()[:1, :, :, :1], None, None, 1, 6, 4, 2, 1e-5)),
]


def each(cases):
    params = [pytest.param(ask, one, id=str(one.op)) for ask, one in cases]
    return pytest.mark.parametrize(("ask", "drawn"), params)


@each(ANSWERED)
def test_it_is_answered_as_this_release_does(ask, drawn):
    request, expected = ask(drawn)
    assert difference(request, expected, *ask_rules([request, on_cpu(request)])) is None


@each(DECLINED_ON_SOME)
def test_it_is_not_answered_as_another_release_does(ask, drawn):
    request, expected = ask(drawn)
    reply, unsharded = ask_rules([request, on_cpu(request)])
    is_declined = reply.get("error", {}).get("code") == "unsupported"
    assert is_declined or difference(request, expected, reply, unsharded) is None


def test_a_tie_that_pythons_rounding_decides_is_declined():
    mesh = sharded.Mesh((2, 2), (0, 1), devices_per_host=1)
    texts = iter((("S(0)", "S(0)"), ("P(sum)", "S(0)"), ("P(sum)", "R")))
    drawn = call("baddbmm", ones(1), ones(0, 4, 8), ones(0, 8, 4)).map(
        lambda tensor: sharded.spec_of(tensor.double(), mesh, list(map(parse, next(texts))))
    )
    request, _ = sharded.ask_dtensor(drawn, [mesh])
    assert "how the version of Python rounds" in ask_rules([request])[0]["error"]["message"]
