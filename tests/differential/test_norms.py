"""Layer, RMS, group, batch and weight normalization, with their backward ops."""

import math

import torch

from tests.differential.harness import call, differential


def draw_dtypes(draw):
    """The input's dtype and its parameters', which are float32 in mixed precision."""
    dtype = draw.dtype(other=0.05)
    mixed = dtype in (torch.float16, torch.bfloat16) and draw.chance()
    return dtype, torch.float32 if mixed else dtype


def optional(draw, size, dtype):
    return draw.tensor(size, draw.mostly(dtype, 0.98)) if draw.chance(0.75) else None


def draw_mask(draw, count):
    return [draw.chance(0.75) for _ in range(count)]


def draw_layer(draw):
    """The input, its parameters' dtype, normalized_shape, and the size of a statistic."""
    (dtype, parameters), size = draw_dtypes(draw), draw.size((1, 5))
    axis = draw.randrange(len(size))
    return draw.tensor(size, dtype), parameters, size[axis:], size[:axis] + [1] * len(size[axis:])


@differential(cpu=300, cuda=40, sharded=40, max_declined=0.25)
def test_layer_norm(draw):
    x, parameters, shape, _ = draw_layer(draw)
    weight, bias = (optional(draw, draw.mostly(shape, 0.98), parameters) for _ in range(2))
    if draw.chance(0.4):
        return call("_fused_rms_norm", x, draw.mostly(shape), weight, draw.choice((None, 1e-5)))
    return call("native_layer_norm", x, draw.mostly(shape), weight, bias, 1e-5)


@differential(
    cpu=200, cuda=30, sharded=30, max_declined=0.2, declining={"cuda:out": 1, "cuda:": 0.65}
)
def test_layer_norm_backward(draw):
    x, parameters, shape, saved = draw_layer(draw)
    grad, mask = draw.tensor(x.shape, draw.mostly(x.dtype)), draw_mask(draw, 3)
    mean, rstd = (draw.tensor(saved, parameters) for _ in range(2))
    weight, bias = (optional(draw, shape, parameters) for _ in range(2))
    if draw.mode != "cpu" and draw.chance(0.4):
        return call("_fused_rms_norm_backward", grad, x, shape, rstd, weight, mask[:2])
    return call("native_layer_norm_backward", grad, x, shape, mean, rstd, weight, bias, mask)


@differential(
    cpu=300, cuda=60, sharded=60, max_declined=0.2, declining={"cuda:backward": 0.8, "cuda:": 0.4}
)
def test_group_norm(draw):
    (dtype, parameters), size = draw_dtypes(draw), draw.size((2, 5))
    groups = draw.choice([n for n in range(1, 17) if size[1] % n == 0])
    x, sizes = draw.tensor(size, dtype), (size[0], size[1], math.prod(size[2:]))
    weight, bias = (optional(draw, size[1:2], parameters) for _ in range(2))
    if draw.chance():
        return call("native_group_norm", x, weight, bias, *sizes, draw.mostly(groups), 1e-5)
    grad, mask = draw.tensor(size, draw.mostly(dtype)), draw_mask(draw, 3)
    mean, rstd = (torch.ones(size[0], groups, dtype=parameters) for _ in range(2))
    return call("native_group_norm_backward", grad, x, mean, rstd, weight, *sizes, groups, mask)


def draw_batch(draw):
    """The input, and a function that draws a vector with an element for each channel."""
    (dtype, parameters), size = draw_dtypes(draw), draw.size((2, 5), least=1)
    return draw.tensor(size, dtype), lambda: draw.laid_out(torch.ones(size[1], dtype=parameters))


@differential(
    cpu=400,
    cuda=30,
    sharded=40,
    max_declined=0.3,
    declining={"cuda:out$": 1, "cuda:_functional": 0.9, "cuda:": 0.5, "functional": 0.55},
)
def test_batch_norm(draw):
    x, vector = draw_batch(draw)
    affine = [vector() if draw.chance(0.75) else None for _ in range(2)]
    running, training, rates = (vector(), vector()), draw.chance(), (0.1, 1e-5)
    tracked = (None, None) if training and draw.chance(0.3) else running
    calls = [
        call("native_batch_norm", x, *affine, *tracked, training, *rates),
        call("_native_batch_norm_legit", x, *affine, *running, training, *rates),
        call("_native_batch_norm_legit.no_stats", x, *affine, True, *rates),
        call("_native_batch_norm_legit_no_training", x, *affine, *running, *rates),
        call("_native_batch_norm_legit_functional", x, *affine, *running, training, *rates),
        call("_batch_norm_with_update", x, *affine, *running, *rates),
        call("_batch_norm_with_update_functional", x, *affine, *running, *rates),
    ]
    if draw.mode == "cuda":
        calls[-2:] = [call("cudnn_batch_norm", x, vector(), affine[1], *tracked, training, *rates)]
    if draw.mode == "cpu":
        calls.append(call("_batch_norm_no_update", x, *affine, *running, *rates))
    return draw.choice(calls)


@differential(cpu=300, cuda=20, sharded=25, declining={"cuda:": 0.5})
def test_batch_norm_backward(draw):
    x, vector = draw_batch(draw)
    grad, training = draw.tensor(x.shape, x.dtype), draw.chance(0.7)
    running = (None, None) if training and draw.chance(0.3) else (vector(), vector())
    saved = [vector() if training else vector()[:0] for _ in range(2)]
    rest = (*running, *saved, training, 1e-5, draw_mask(draw, 3))
    if draw.mode == "cuda" and draw.chance():  # as in training; other layouts are declined
        x, grad, rest = x.contiguous(), grad.contiguous(), (*rest[:-1], [True] * 3)
    if draw.chance(0.3):
        reserve = torch.empty(0, dtype=torch.uint8)
        if draw.mode == "cuda" and training:
            return call("cudnn_batch_norm_backward", x, grad, vector(), *rest[:4], 1e-5, reserve)
        return call("batch_norm_backward", grad, x, vector(), *rest, reserve)
    return call("native_batch_norm_backward", grad, x, draw.choice((None, vector())), *rest)


@differential(cpu=100, cuda=20, sharded=20, max_declined=0.2, declining={"cuda:": 0.4})
def test_weight_norm(draw):
    size, dtype = draw.size((2, 4), least=1), draw.dtype(other=0.05)
    dim = draw.choice((0, len(size) - 1))
    norms = [n if d == dim else 1 for d, n in enumerate(size)]
    v, g = draw.tensor(size, dtype).contiguous(), draw.tensor(norms, dtype).contiguous()
    if draw.chance():
        return call("_weight_norm_interface", v, g, dim)
    saved = torch.ones(norms, dtype=torch.promote_types(dtype, torch.float32))
    return call("_weight_norm_interface_backward", torch.ones(size, dtype=dtype), v, g, saved, dim)
