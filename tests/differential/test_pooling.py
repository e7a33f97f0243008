"""Pooling over sliding, adaptive and fractional windows, and unpooling."""

import torch

from tests.differential.harness import call
from tests.differential.harness.check import judge
from tests.differential.harness.metadata import ask_kernel
from tests.differential.images import (
    gradient,
    image,
    image_differential,
    image_dtype,
    image_size,
    indices,
    per_dimension,
    result_size,
)


def pooled_input(draw):
    rank = draw.choice((2, 2, 3))
    return rank, image(draw, draw.mostly(image_size(draw, rank), 0.97), image_dtype(draw))


def backward_size(draw, name, forward):
    """Now and then, the size of a gradient with which to call the backward op."""
    return result_size(forward) if draw.chance() else None


@image_differential(cpu=720, cuda=120, sharded=100)
def test_sliding(draw):
    rank, x = pooled_input(draw)
    kernel = per_dimension(draw, rank, (1, 2, 2, 3))
    stride = per_dimension(draw, rank, (1, 2, 3)) if draw.chance(0.7) else []
    padding = per_dimension(draw, rank, (0, 0, 1) if min(kernel) > 1 else (0,), invalid=(-1, 2))
    if draw.chance():
        name = f"max_pool{rank}d_with_indices"
        options = [per_dimension(draw, rank, (1, 1, 1, 2)), draw.chance()]
    else:
        name = f"avg_pool{rank}d"
        options = [draw.chance(), draw.chance(), draw.choice((None,) * 8 + (2, -3, 0))]
    forward = call(name, x, kernel, stride, padding, *options)
    if (size := backward_size(draw, name, forward)) is None:
        return forward
    found = [indices(draw, size)] if "max" in name else []
    return call(f"{name}_backward", gradient(draw, size, x.dtype), *forward.args, *found)


def test_maxima_of_large_or_unbatched_channels_last_images():
    cases = []
    for dtype in (torch.uint8, torch.int8, torch.int16, torch.float16, torch.bfloat16):
        for area in ([1, 127], [2, 64], [7, 4681], [128, 256]):
            for batch, spatial in (([1], area), ([1], [1, *area]), ([], [1, *area])):
                x = torch.ones([*batch, *spatial, 2], dtype=dtype).movedim(-1, len(batch))
                cases.append(ask_kernel(call(f"max_pool{len(spatial)}d_with_indices", x, [1])))
    assert any("error" in expected for _, expected in cases)
    judge(cases, max_declined=0)


@image_differential(cpu=560, cuda=100, sharded=80)
def test_adaptive(draw):
    rank, x = pooled_input(draw)
    name = draw.choice((f"adaptive_max_pool{rank}d", f"_adaptive_avg_pool{rank}d"))
    forward = call(name, x, draw.size(rank, most=4))
    if (size := backward_size(draw, name, forward)) is None:
        return forward
    found = [indices(draw, size)] if "max" in name else []
    return call(f"{name}_backward", gradient(draw, size, x.dtype), x, *found)


@image_differential(cpu=320, cuda=60, sharded=50)
def test_fractional(draw):
    rank = draw.choice((2, 3))
    kernel, wanted = draw.size(rank, least=1, most=3), draw.size(rank, least=1, most=3)
    leading = image_size(draw, 0)
    spatial = [
        k + n + draw.choice((-1, 0, 0, 1, 1, 2)) for k, n in zip(kernel, wanted, strict=True)
    ]
    x = image(draw, leading + spatial, image_dtype(draw))
    samples_size = draw.mostly([1, *leading, rank][-3:])
    samples = draw.tensor(samples_size, draw.mostly(x.dtype), low=0, high=0)
    name = f"fractional_max_pool{rank}d"
    forward = call(name, x, kernel, wanted, samples)
    if (size := backward_size(draw, name, forward)) is None:
        return forward
    grad = gradient(draw, size, x.dtype)
    return call(f"{name}_backward", grad, x, kernel, wanted, indices(draw, size))


@image_differential(cpu=300, cuda=40, sharded=40)
def test_unpool(draw):
    rank, x = pooled_input(draw)
    found, wanted = indices(draw, draw.mostly(x.shape)), draw.size(draw.mostly(rank) % 5, least=1)
    options = [per_dimension(draw, 3, (1, 2)), [0, 1, 0]] if rank == 3 else []
    return call(f"max_unpool{rank}d", x, found, wanted, *options)
