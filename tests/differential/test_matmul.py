"""Matrix products: plain, added to a tensor, grouped and scaled."""

import torch

from tests.differential.harness import DTYPES, FLOATS, call, differential

EQUATIONS = {
    "mm": "mk kn",
    "bmm": "bmk bkn",
    "mv": "mk k",
    "dot": "k k",
    "vdot": "k k",
    "addmm": "mn mk kn",
    "baddbmm": "bmn bmk bkn",
    "addbmm": "mn bmk bkn",
    "addmv": "m mk k",
}
SHARDED = ("mm", "bmm", "dot", "addmm", "baddbmm")


def operand(draw, size, dtype):
    tensor = draw.tensor(draw.mostly(size, 0.97), draw.mostly(dtype, 0.97))
    return tensor.conj() if draw.mode != "sharded" and draw.chance(0.3) else tensor


def coefficients(draw):
    return {name: draw.number() for name in ("alpha", "beta") if draw.chance(0.25)}


@differential(cpu=900, cuda=150, sharded=120)
def test_products(draw):
    name = draw.choice(SHARDED if draw.mode == "sharded" else list(EQUATIONS))
    lengths = dict(zip("bmkn", draw.size(4), strict=True))
    sizes = [[lengths[dim] for dim in dims] for dims in EQUATIONS[name].split()]
    dtype, kwargs = draw.choice((*FLOATS, *DTYPES)), {}
    if len(sizes) == 3:
        sizes[0], kwargs = draw.broadcastable(sizes[0]), coefficients(draw)
    return call(name, *(operand(draw, size, dtype) for size in sizes), **kwargs)


def aligned_matrices(draw, size, dtype):
    if draw.chance(0.1):
        return draw.tensor(size, dtype)
    if draw.chance():
        return torch.ones(size, dtype=dtype)
    return torch.ones([*size[:-2], size[-1], size[-2]], dtype=dtype).mT


@differential(cpu=200, cuda=80, sharded=80)
def test_grouped(draw):
    groups = draw.length()
    m, k, n = (draw.choice((8, 8, 16, 16, 32, 32, 64, 64, 24, 12, 0)) for _ in range(3))
    dtype = draw.dtype(FLOATS) if draw.mode == "cpu" else draw.mostly(torch.bfloat16)
    a, b = ([draw.mostly(groups) % 17] * draw.chance() + size for size in ([m, k], [k, n]))
    offsets = None
    if (2 in (len(a), len(b))) == draw.chance(0.97):
        offsets = draw.tensor([groups], draw.mostly(torch.int32), low=0, high=1)
    a, b = aligned_matrices(draw, a, dtype), aligned_matrices(draw, b, draw.mostly(dtype))
    return call("_grouped_mm", a, b, offsets, None, draw.choice((None, draw.mostly(dtype))))
