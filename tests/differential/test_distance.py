"""Pairwise distances and their gradients."""

import torch

from tests.differential.harness import call, differential

USUAL = (torch.float32, torch.float32, torch.float32, torch.float64)


def draw_p(draw):
    return draw.choice((0.0, 0.5, 1.0, 2.0, 2.0, 2.0, 3.0, float("inf")))


@differential(cpu=300, cuda=60, sharded=40, max_declined=0.15, declining={"cuda:backward": 0.3})
def test_cdist(draw):
    batch, (m, n, width) = draw.size((0, 2)), draw.size(3)
    m, dtype = 26 if draw.chance(0.1) else m, draw.dtype(USUAL)
    x1, x2 = (draw.tensor([*draw.broadcastable(batch), rows, width], dtype) for rows in (m, n))
    if draw.chance(0.4):
        return call("_cdist_forward", x1, x2, draw_p(draw), draw.choice((None, 0, 1, 2, 2, 3)))
    if draw.chance(0.3):
        return call("_euclidean_dist", x1, draw.tensor([*x1.shape[:-2], n, width], dtype))
    size = [*torch.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), m, n]
    grad, distances = draw.tensor(size, dtype), draw.tensor(size, dtype)
    return call("_cdist_backward", grad, x1, x2, draw_p(draw), distances)


@differential(cpu=120, cuda=30, sharded=15, max_declined=0.2)
def test_pdist(draw):
    rows, dtype = draw.length(), draw.dtype(USUAL)
    order = "contiguous" if draw.chance(0.8) else None
    points = draw.tensor([rows, draw.length()], dtype, order=order)
    # The backward kernel crashes on no rows.
    if draw.chance() or not rows:
        return call("_pdist_forward", points, draw_p(draw))
    grad, distances = (draw.tensor([rows * (rows - 1) // 2], dtype) for _ in range(2))
    return call("_pdist_backward", grad, points, draw_p(draw), distances)
