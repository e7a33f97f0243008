"""Convolutions, whose results' strides depend on the backend."""

import torch

from tests.differential.harness import FLOATS, call, differential
from tests.differential.harness.check import judge
from tests.differential.harness.metadata import ask_kernel
from tests.differential.images import gradient, image, per_dimension, result_size


def plain(draw, size, dtype):
    return draw.tensor(size, dtype, order="contiguous")


def draw_arguments(draw):
    rank, transposed = draw.choice((1, 2, 2, 3)), draw.chance(0.3)
    groups, dtype = draw.choice((1, 1, 1, 2, 3)), draw.dtype((*FLOATS, *[torch.float32] * 5), 0.08)
    batch = draw.choice((1, 1, 1, 2, 16, draw.length()))
    inner, outer = (draw.choice((1, 1, 2, 3)) for _ in range(2))
    pointwise = draw.chance(0.25)
    kernel = [1 if pointwise else draw.choice((1, 2, 3, 4)) for _ in range(rank)]
    spatial = [draw.choice((k, k, 2 * k, 4 * k, k + 3, draw.length())) for k in kernel]
    if draw.chance(0.3):
        stride, padding, dilation = kernel, [0] * rank, [1] * rank
    else:
        stride = per_dimension(draw, rank, (1, 1, 2, 3))
        padding = per_dimension(draw, rank, (0, 0, 1, 2), invalid=(-1,))
        dilation = per_dimension(draw, rank, (1, 1, 1, 1, 2))
    extra = per_dimension(draw, rank, (0, 0, 0, 0, 1) if transposed else (0,), invalid=(-1, 1))

    channels = [inner * groups, outer] if transposed else [outer * groups, inner]
    # On a GPU, what channels-last gives depends on PyTorch's build, and is declined.
    operand = plain if draw.mode == "cuda" and draw.chance(0.8) else image
    x = operand(draw, draw.mostly([batch, inner * groups, *spatial], 0.97), dtype)
    weight = operand(draw, channels + kernel, draw.mostly(dtype, 0.98))
    options = stride, padding, dilation, transposed, extra, draw.mostly(groups, 0.98)
    return x, weight, outer * groups, options


@differential(cpu=560, cuda=100, sharded=100, variants=0.1, max_declined=0.3, mesh_device="cpu")
def test_convolution(draw):
    x, weight, channels, options = draw_arguments(draw)
    bias = None
    if draw.chance():
        bias = draw.tensor(draw.mostly([channels], 0.97), draw.mostly(x.dtype, 0.97))
    if draw.mode != "sharded" and draw.chance(0.1):
        return call("_convolution", x, weight, bias, *options, False, False, True, True)
    return call("convolution", x, weight, bias, *options)


@differential(cpu=560, cuda=90, sharded=100, max_declined=0.3, mesh_device="cpu")
def test_convolution_backward(draw):
    x, weight, channels, options = draw_arguments(draw)
    size = result_size(call("convolution", x, weight, None, *options))
    if size is None:
        return test_convolution_backward.generator(draw)
    mask = [draw.chance(0.75) for _ in range(3)]
    bias_sizes = [channels] if mask[2] else draw.choice(([channels], [0], None))
    grad = gradient(draw, size, x.dtype)
    return call("convolution_backward", grad, x, weight, bias_sizes, *options, mask)


def test_a_weight_gradient_that_the_kernel_refuses_is_not_answered():
    x = torch.ones(1, 4, 2, 3, dtype=torch.float64).movedim(-1, 1)
    grad = x.new_ones(1, 1, 1, 2)
    options = None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [False, True, False]
    weights = [x.new_ones(12).as_strided([1, 3, 4, 1], [n, 1, 3, 3]) for n in (3, 12)]
    cases = [ask_kernel(call("convolution_backward", grad, x, w, *options)) for w in weights]
    assert ["error" in expected for _, expected in cases] == [True, False]
    judge(cases, max_declined=0)
