"""DTensors for the adapter's tests, made without any op that could miss."""

import itertools

import torch
from torch.distributed.tensor import DTensor, Replicate
from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

_lengths = itertools.count(2, 2)


def sharded(mesh, size, *placements, dtype=torch.float32):
    placements = placements or (Replicate(),) * mesh.ndim
    local_size, _ = compute_local_shape_and_global_offset(size, mesh, placements)
    stride = torch.empty(size, device="meta").stride()
    local = torch.ones(local_size, dtype=dtype)
    return DTensor.from_local(local, mesh, placements, shape=torch.Size(size), stride=stride)


def miss(mesh):
    """Causes exactly one cache miss, and checks its answer."""
    length = next(_lengths)
    assert sharded(mesh, (length, 3)).t().shape == (3, length)
