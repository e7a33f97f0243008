"""Padding with a constant, a reflection or the edge."""

from tests.differential.harness import DTYPES, call
from tests.differential.images import (
    gradient,
    image,
    image_differential,
    image_dtype,
    image_size,
    result_size,
)


def amounts(draw, dims):
    usual = draw.choice(((0, 0, 1, 1, 2), (0, 0, 0, 1, -1), (0, 0, 0, -1), (-2, 0, 1, 3)))
    return [draw.choice(usual) for _ in range(draw.mostly(2 * dims, 0.97))]


@image_differential(cpu=400, cuda=90, sharded=100)
def test_constant(draw):
    x = image(draw, draw.size(), draw.choice(DTYPES))
    value = [draw.choice((0, 0.0, -100.0, 300, float("inf"), 0j, draw.number()))] * draw.chance(0.7)
    return call("constant_pad_nd", x, amounts(draw, draw.randint(0, x.ndim)), *value)


@image_differential(cpu=720, cuda=120, sharded=50, declining={"reflection.*backward": 0.35})
def test_edges(draw):
    rank = draw.choice((1, 2, 3))
    name = f"{draw.choice(('reflection', 'replication'))}_pad{rank}d"
    x = image(draw, draw.mostly(image_size(draw, rank), 0.97), image_dtype(draw))
    forward = call(name, x, amounts(draw, rank))
    if draw.chance() or (size := result_size(forward)) is None:
        return forward
    return call(f"{name}_backward", gradient(draw, size, x.dtype), *forward.args)
