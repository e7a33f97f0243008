"""Random sizes, dtypes and tensors."""

import math
import os
import random

import torch

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
COMPLEXES = (torch.complex64, torch.complex128)
DTYPES = (*FLOATS, *INTEGERS, *COMPLEXES, torch.bool)
RARE = (torch.complex32, torch.uint16, torch.uint64, torch.float8_e4m3fn, torch.float8_e5m2)

EDGES = bool(os.environ.get("DIFFERENTIAL_EDGES"))

ORDERS = {"contiguous": 8, "permuted": 4, "channels_last": 3, "sliced": 3, "expanded": 1}


class Draw(random.Random):
    """A random.Random that also draws arguments. `mode` is "cpu", "cuda" or "sharded"."""

    def __init__(self, seed, mode):
        super().__init__(seed)
        self.mode = mode
        # Rare faults need several edges at once, so a call leans to a few of them.
        kinds = ("size 1", "fewest dimensions", "any dtype", "odd order")
        self.edges = {kind for kind in kinds if EDGES and self.chance(0.4)}

    def at_edge(self, kind):
        return kind in self.edges and self.chance(0.6)

    def chance(self, probability=0.5):
        return self.random() < probability

    def length(self, least=0, most=16):
        """One dimension's size: now and then 0 or 1, and larger where it is to be sharded."""
        usual = (2, 3, 4, 5, 6, 8, 8, 12, 16) if self.mode == "sharded" else (2, 3, 4, 5)
        roll = 0.1 if self.at_edge("size 1") else self.random()
        length = 0 if roll < 0.03 else 1 if roll < 0.17 else self.choice(usual)
        return min(max(length, least), most)

    def size(self, ndim=None, least=0, most=16):
        """`ndim` is a number, a (fewest, most) pair, or None for 0 to 5."""
        if not isinstance(ndim, int) and self.at_edge("fewest dimensions"):
            ndim = ndim[0] if ndim else 0
        elif ndim is None:
            ndim = self.choice((0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5))
        elif isinstance(ndim, tuple):
            ndim = self.randint(*ndim)
        return [self.length(least, most if ndim < 5 else min(most, 6)) for _ in range(ndim)]

    def broadcastable(self, size):
        """A size that broadcasts to this one."""
        if self.chance(0.55):
            return list(size)
        return [1 if self.chance(0.3) else n for n in size[self.randint(0, len(size)) :]]

    def dim(self, ndim, invalid=0.02):
        """A dimension, negative or not, and now and then out of range."""
        ndim = max(ndim, 1)
        if self.chance(invalid):
            return self.choice((ndim, -ndim - 1))
        return self.randint(-ndim, ndim - 1)

    def dims(self, ndim, least=0):
        """Distinct dimensions, negative or not."""
        ndim = max(ndim, 1)
        chosen = self.sample(range(ndim), self.randint(min(least, ndim), ndim))
        return [d - ndim if self.chance(0.3) else d for d in chosen]

    def dtype(self, usual=FLOATS, other=0.2):
        """One of the usual dtypes, or with probability `other` any ordinary one."""
        is_other = self.chance(other) or (other and self.at_edge("any dtype"))
        return self.choice(DTYPES if is_other else usual)

    def mostly(self, value, probability=0.95):
        """The dtype, size or integer itself, or now and then a wrong one."""
        if self.chance(probability):
            return value
        if isinstance(value, torch.dtype):
            return self.choice(DTYPES)
        if isinstance(value, int):
            return self.choice((value + 1, value - 1, 0, -1))
        size = list(value)
        if not size or self.chance(0.3):
            return size[1:] if size and self.chance() else [self.length(1), *size]
        size[self.randrange(len(size))] += 1
        return size

    def number(self):
        return self.choice((2, 3, -1, 0, 1, 0.5, 2.0, -1.5, True, False, 1 + 2j))

    def tensor(self, size=None, dtype=None, low=1, high=4, order=None):
        """A tensor with values from `low` to below `high`, in a random one of ORDERS."""
        size = self.size() if size is None else list(size)
        dtype = dtype or self.dtype()
        if not order and self.at_edge("odd order"):
            order = self.choice(list(ORDERS)[1:])
        order = order or self.choices(list(ORDERS), list(ORDERS.values()))[0]
        stride, offset = self.strides(size, order), self.randint(0, 3) * (order == "sliced")
        reach = offset + 1 + sum(max(n - 1, 0) * s for n, s in zip(size, stride, strict=True))
        if dtype.is_floating_point or dtype.is_complex:
            values = torch.empty(reach).uniform_(low, high)
        elif dtype == torch.bool:
            values = torch.randint(0, 2, (reach,))
        else:
            values = torch.randint(
                math.ceil(low), max(math.ceil(high), math.ceil(low) + 1), (reach,)
            )
        return values.to(dtype).as_strided(size, stride, offset)

    def laid_out(self, values):
        """These values in a random memory order."""
        order = self.choice(("contiguous", "contiguous", "permuted", "channels_last", "sliced"))
        return self.tensor(values.shape, values.dtype, order=order).copy_(values)

    def strides(self, size, order):
        inside_out = list(reversed(range(len(size))))
        if order == "channels_last" and len(size) >= 3:
            inside_out.sort(key=lambda d: d != 1)
        elif order == "permuted" or (order != "contiguous" and self.chance(0.4)):
            self.shuffle(inside_out)
        stride, step = [0] * len(size), 1
        for d in inside_out:
            if order == "expanded" and self.chance(0.4):
                continue
            step *= 2 if order == "sliced" and self.chance(0.3) else 1
            stride[d] = step
            step *= max(size[d], 1) + (order == "sliced" and self.chance(0.3))
        return stride
