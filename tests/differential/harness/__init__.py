"""Compares the C rules with live PyTorch on seeded random calls.

A family's test is a function that draws one call on real CPU tensors:

    @differential(cpu=400, cuda=60, sharded=80)
    def test_products(draw):
        m, k, n = draw.size(3)
        dtype = draw.dtype()
        return call("mm", draw.tensor([m, k], dtype), draw.tensor([k, n], draw.mostly(dtype)))

It becomes one test for each mode, with that many calls:

- cpu: against the real kernel. The tensors' values must be valid for it (indices in range), since
  an error that values cause reads as a refusal.
- cuda: the same descriptors on "cuda:0", against FakeTensor, or for strides the CPU's kernel.
- sharded: the same under random placements on a random mesh, against DTensor. A
  corrected reply must have the kernel's layout, and tests/truth checks its placements.

Some calls are turned into their in-place or out= form, where C rules cover that. A test fails on
any wrong answer, if an op declines over `max_declined` of its calls, or if few are valid.

DIFFERENTIAL_SCALE multiplies the counts, DIFFERENTIAL_SEED picks other calls, and `pytest -s` shows
why calls were declined.
"""

from .calls import Call, call, has_op, has_strategy
from .check import differential
from .draw import COMPLEXES, DTYPES, FLOATS, INTEGERS, RARE, Draw

__all__ = [
    "COMPLEXES",
    "DTYPES",
    "FLOATS",
    "INTEGERS",
    "RARE",
    "Call",
    "Draw",
    "call",
    "differential",
    "has_op",
    "has_strategy",
]
