"""Embedding lookups and their gradient."""

import torch

from tests.differential.harness import FLOATS, call, differential


@differential(cpu=200, cuda=40, sharded=80, variants=0.1, max_declined=0.15)
def test_embedding(draw):
    rows, width, size = draw.length(1), draw.length(), draw.size((0, 3))
    dtype = draw.dtype(FLOATS)
    indices = draw.tensor(size, draw.mostly(draw.choice((torch.int64, torch.int32))), 0, rows)
    if draw.chance():
        return call("embedding", draw.tensor(draw.mostly([rows, width]), dtype), indices)
    grad = draw.tensor(draw.mostly([*size, width]), dtype)
    return call("embedding_dense_backward", grad, indices, rows, -1, draw.chance())
