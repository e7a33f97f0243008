"""Fourier transforms."""

import torch

from tests.differential.harness import COMPLEXES, call, differential

REALS = (torch.float32, torch.float64)


@differential(cpu=600, cuda=200, sharded=100, declining={"cuda:default": 0.2})
def test_transforms(draw):
    size = draw.size((1, 5), least=1)
    dims = draw.sample(range(len(size)), draw.randint(1, len(size)))
    name, normalization = draw.choice(("_fft_c2c", "_fft_r2c", "_fft_c2r")), draw.randrange(3)
    last = draw.chance()
    if name == "_fft_c2r":
        last = size[dims[-1]]
        size[dims[-1]] = last // 2 + 1
    elif name == "_fft_c2c" and draw.chance(0.1):
        dims = []
    usual = REALS if name == "_fft_r2c" else COMPLEXES
    if draw.mode == "cuda" and draw.chance(0.1):
        usual = (torch.float16, torch.bfloat16, torch.complex32)
    return call(name, draw.tensor(size, draw.dtype(usual, 0.05)), dims, normalization, last)
