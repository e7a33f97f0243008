"""The choice among candidates, against live DTensor: few ops, under many placements."""

import pytest
import torch
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor._ops._math_ops import _NormPartial
from torch.distributed.tensor.placement_types import _MaskPartial, _StridedShard

from tests.differential.harness import Draw, call
from tests.differential.harness.check import SCALE, SEED, judge
from tests.differential.harness.sharded import Mesh, ask_dtensor, settled, spec_of

REDUCTIONS = ("sum",) * 8 + ("avg", "avg", "min", "max", "product", "band", "bor", "bxor")
LENGTHS = (0, 1, 2, 3, 5, 7, 8, 8, 12, 16, 16, 30, 64, 64, 100, 4096, 4096, 14336, 100003)


def tensor(*size, dtype=torch.float32):
    return torch.empty(size, dtype=dtype, device="meta")


def lengths(draw, count):
    """Equal lengths make ties."""
    common = draw.choice(LENGTHS)
    return [common if draw.chance(0.4) else draw.choice(LENGTHS) for _ in range(count)]


def product(draw):
    m, k, n = lengths(draw, 3)
    operands = tensor(m, k), tensor(k, n)
    return (
        call("mm.out", *operands, out=tensor(m, n)) if draw.chance(0.1) else call("mm", *operands)
    )


def batched_product(draw):
    b, m, k, n = lengths(draw, 4)
    return call("bmm", tensor(b, m, k), tensor(b, k, n))


def binary(draw, most_dims=2):
    size = lengths(draw, draw.randint(1, most_dims))
    other = tensor(*size[draw.chance(0.2) :], dtype=draw.choice((torch.float32, torch.bfloat16)))
    op = draw.choice(("add.Tensor", "mul.Tensor", "add_.Tensor", "maximum"))
    return call(op, tensor(*size), other)


def vectors(draw):
    return binary(draw, most_dims=1)


def concatenation(draw):
    columns = draw.choice(LENGTHS[1:])
    return call("cat", [tensor(1 + rows, columns) for rows in lengths(draw, draw.randint(2, 6))])


def lookup(draw):
    rows, width, count = (1 + n for n in lengths(draw, 3))
    return call("embedding", tensor(rows, width), tensor(count, dtype=torch.int64))


def draw_placement(draw, ndim, strided):
    roll = draw.random()
    if roll < 0.55 and ndim:
        dim = draw.randrange(ndim)
        if strided and draw.chance(0.4):
            return _StridedShard(dim, split_factor=draw.choice((1, 2, 2, 2, 2, 3, 4)))
        return Shard(dim)
    if roll < 0.8:
        return Replicate()
    if roll < 0.81:
        return _NormPartial(draw.choice((1, 2)))
    if roll < 0.82:
        return _MaskPartial(offset_shape=torch.Size([32, 8]), offset_dim=0)
    return Partial(draw.choice(REDUCTIONS))


def draw_case(draw, generator, mesh_ndim, as_order):
    shape = tuple(draw.choice((1, 2, 2, 2, 3, 4, 8)) for _ in range(mesh_ndim))
    coordinate = tuple(draw.randrange(n) for n in shape)
    meshes = [Mesh(shape, coordinate, draw.choice((1, 4, 8, 8, 72)))]

    def spec(t):
        placements = [draw_placement(draw, t.ndim, bool(as_order)) for _ in shape]
        return spec_of(t, meshes[0], placements, draw.choice(as_order or [True]))

    placed = generator(draw).map(spec)
    if draw.chance(0.15):
        placed = settled(placed, meshes)
    return ask_dtensor(placed, meshes)


# The values of strided_as_order to draw from.
STRIDED = {"plain": [], "as_order": [True], "as_given": [False], "mixed": [False, True]}


@pytest.mark.parametrize(
    ("generator", "mesh_ndim", "strided", "count"),
    [
        (product, 1, "mixed", 100),
        (product, 2, "plain", 100),
        (product, 3, "plain", 20),
        (product, 2, "as_order", 60),
        (product, 2, "as_given", 15),
        (product, 2, "mixed", 15),
        (batched_product, 2, "as_order", 30),
        (binary, 2, "as_order", 60),
        (binary, 2, "as_given", 15),
        (binary, 3, "plain", 15),
        (concatenation, 2, "mixed", 20),
        (concatenation, 3, "plain", 15),
        (lookup, 2, "mixed", 30),
        (lookup, 4, "plain", 15),
        (vectors, 3, "as_given", 3),
    ],
)
def test_choice(generator, mesh_ndim, strided, count):
    name = f"{SEED} {generator.__name__} {mesh_ndim} {strided}"
    draws = (Draw(f"{name} {number}", "sharded") for number in range(int(count * SCALE)))
    cases = [draw_case(draw, generator, mesh_ndim, STRIDED[strided]) for draw in draws]
    judge(cases, max_declined=0.1)
