"""Draws what the tests of ops on images share."""

import functools

import torch

from tests.differential.harness import Call, differential
from tests.differential.harness.check import covered_ops
from tests.differential.harness.variants import as_variant

ORDERS = ("channels_last",) * 2 + (None,) * 3


def image_differential(**counts):
    """differential(), with contiguous out= arguments only: some kernels write past other ones."""

    def make_test(generator):
        @functools.wraps(generator)
        def with_outs(draw):
            drawn = generator(draw)
            if draw.chance(0.8):
                return drawn
            aspect = "sharding" if draw.mode == "sharded" else "metadata"
            variant = as_variant(draw, drawn, covered_ops(aspect))
            outs = {
                k: torch.empty([max(n, 0) for n in t.shape], dtype=t.dtype)
                for k, t in variant.kwargs.items()
            }
            return Call(variant.op, variant.args, outs)

        return differential(variants=0, **counts)(with_outs)

    return make_test


def image(draw, size, dtype):
    """A tensor that is channels-last, with or without a batch, more often than others are."""
    if size and draw.chance(0.1):
        return draw.tensor([*size[1:], size[0]], dtype, order="contiguous").movedim(-1, 0)
    return draw.tensor(size, dtype, order=draw.choice(ORDERS))


def image_size(draw, rank, unbatched=0.25):
    """Channels and `rank` spatial sizes, mostly after a batch. Only the batch is often empty."""
    rest = draw.size(rank + 1, least=1, most=8)
    size = rest if draw.chance(unbatched) else [draw.length(), *rest]
    if draw.chance(0.05):
        size[draw.choice((0, draw.randrange(len(size))))] = 0
    return size


def per_dimension(draw, rank, usual, invalid=(0, -1)):
    """One of the usual values for each dimension, or one for all; now and then an invalid one."""
    if draw.chance(0.02):
        return [draw.choice(invalid)] * rank if draw.chance(0.7) else [usual[0]] * (rank + 1)
    return [draw.choice(usual) for _ in range(1 if draw.chance(0.1) else rank)]


def result_size(forward):
    """The size of the call's first result, or None if its arguments do not give one."""
    as_float = forward.map(lambda t: t if t.dtype == torch.float32 else t.float())
    try:
        result = as_float.op(*as_float.args)
    except Exception:
        return None
    size = list((result[0] if isinstance(result, tuple) else result).shape)
    return size if all(n >= 0 for n in size) else None  # an empty result may have a negative one


def gradient(draw, size, dtype):
    return image(draw, size, draw.mostly(dtype, 0.97))


def image_dtype(draw):
    """Only the CPU kernel's answer for an unusual dtype is certain."""
    return draw.dtype(other=0.25 if draw.mode == "cpu" else 0.03)


def indices(draw, size):
    """Dense ones, since some kernels read them without looking at their strides."""
    order = draw.choice(("contiguous", "channels_last", "permuted"))
    return draw.tensor(size, draw.mostly(torch.int64, 0.97), low=0, high=0, order=order)
