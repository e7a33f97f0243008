"""Upsampling, grid sampling, patches and shuffles."""

import math

from tests.differential.harness import DTYPES, call, has_op
from tests.differential.images import (
    gradient,
    image,
    image_differential,
    image_dtype,
    image_size,
    per_dimension,
)

INTERPOLATIONS = (
    *(f"upsample_nearest{rank}d" for rank in (1, 2, 3)),
    *(f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)),
    *(f"upsample_{name}" for name in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")),
    *(f"_upsample_{name}2d_aa" for name in ("bilinear", "bicubic", "lanczos")),
    *filter(has_op, ["_upsample_inter_area2d"]),
)


@image_differential(
    cpu=960, cuda=100, sharded=100, max_declined=0.2, declining={"cuda:lanczos": 0.5}
)
def test_upsampling(draw):
    name = draw.choice(INTERPOLATIONS)
    rank = int(name.removesuffix("_aa")[-2])
    size, dtype = image_size(draw, rank, unbatched=0.02), image_dtype(draw)
    size[1] = 16 if draw.chance(0.15) else size[1]
    least = int(draw.chance(0.9))
    wanted = size[-rank:] if draw.chance(0.1) else draw.size(rank, least=least, most=8)
    options = [] if "nearest" in name or "area" in name else [draw.chance()]
    options += [draw.choice((1.0, 2.0, 0.6))] * rank * draw.chance(0.2)
    if draw.chance() or not has_op(f"{name}_backward"):
        return call(name, image(draw, size, dtype), draw.mostly(wanted, 0.98), *options)
    grad = image(draw, draw.mostly(size[:-rank] + wanted), dtype)
    return call(f"{name}_backward", grad, wanted, size, *options)


@image_differential(cpu=400, cuda=40, sharded=50, max_declined=0.2)
def test_grid_sampling(draw):
    rank, dtype = draw.choice((2, 3)), image_dtype(draw)
    size, points = image_size(draw, rank, unbatched=0.02), draw.size(rank, most=4)
    x = image(draw, size, dtype)
    grid_size = draw.mostly([size[0], *points, rank])
    grid = draw.tensor(grid_size, draw.mostly(dtype), low=0, high=1)
    options = draw.choice((0, 0, 1, 1, 2)), draw.randrange(3), draw.chance()
    if draw.chance() or len(grid_size) != len(size):
        return call(f"grid_sampler_{rank}d", x, grid, *options)
    grad = gradient(draw, size[:2] + grid_size[1:-1], dtype)
    mask = [draw.chance(), draw.chance()]
    return call(f"grid_sampler_{rank}d_backward", grad, x, grid, *options, mask)


@image_differential(cpu=100, cuda=20, sharded=15, max_declined=0.3)
def test_affine_grid(draw):
    rank = draw.choice((2, 3))
    size = image_size(draw, rank, unbatched=0.05)
    theta = draw.tensor(draw.mostly([size[0], rank, rank + 1]), image_dtype(draw))
    return call("affine_grid_generator", theta, size, draw.chance())


@image_differential(cpu=320, cuda=50, sharded=20, max_declined=0.25)
def test_patches(draw):
    size, dtype = image_size(draw, 2), image_dtype(draw)
    usual = ((1, 2, 2, 3), (1, 1, 1, 2), (0, 0, 1, 2), (1, 1, 2, 3))
    window = [(per_dimension(draw, 2, values) * 2)[: draw.mostly(2, 0.99)] for values in usual]
    if draw.chance():
        return call("im2col", draw.tensor(draw.mostly(size), dtype), *window)
    dims = zip(size[-2:], *window, strict=False)
    places = [max((n + 2 * p - d * (k - 1) - 1) // (s or 1) + 1, 1) for n, k, d, p, s in dims]
    columns = [*size[:-3], size[-3] * abs(math.prod(window[0])), math.prod(places)]
    return call("col2im", draw.tensor(draw.mostly(columns), dtype), size[-2:], *window)


@image_differential(
    cpu=400,
    cuda=90,
    sharded=30,
    max_declined=0.2,
    declining={"cuda:channel_shuffle": 0.7, "cuda:pixel": 0.4},
)
def test_shuffles(draw):
    factor, size = draw.choice((1, 2, 2, 2, 3)), draw.size(draw.choice((3, 4, 4, 5, 6)), most=3)
    name = draw.choice(("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"))
    grown = {"pixel_shuffle": (-3, -3), "pixel_unshuffle": (-2, -1), "channel_shuffle": (1,)}
    for dim in grown[name]:
        size[dim] *= factor
    return call(name, image(draw, draw.mostly(size), draw.choice(DTYPES)), draw.mostly(factor))
