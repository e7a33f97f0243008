"""Seeded calls whose inputs lie at random, so that nearly all must move."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

CALLS = 1000
FLASH = "aten._scaled_dot_product_flash_attention"


@dataclass
class _Draw:
    random: Random
    mesh_dims: int
    split_factors: tuple[int, ...]

    def placement(self, ndim: int) -> str:
        roll, dim = self.random.random(), self.random.randrange(ndim)
        if roll < 0.25 and self.split_factors:
            return f"_S({dim},{self.random.choice(self.split_factors)})"
        return f"S({dim})" if roll < 0.65 else "R" if roll < 0.92 else "P(sum)"

    def tensor(self, *size: int, dtype: str = "bfloat16") -> dict[str, Any]:
        return {
            "size": size,
            "stride": [math.prod(size[dim + 1 :]) for dim in range(len(size))],
            "dtype": dtype,
            "placements": [
                self.placement(len(size)) if size else "R" for _ in range(self.mesh_dims)
            ],
            "strided_as_order": False,
        }

    def lengths(self, count: int) -> list[int]:
        return [self.random.choice((64, 128, 256, 1024, 4096)) for _ in range(count)]

    def request(self, op: str, *args: object) -> dict[str, Any]:
        shape = [self.random.choice((2, 2, 2, 4, 8)) for _ in range(self.mesh_dims)]
        mesh = {"shape": shape, "device": "cuda", "devices_per_host": 8}
        return {"op": op, "args": args, "meshes": [mesh | {"coordinate": [0] * len(shape)}]}


def bmm(draw: _Draw) -> dict[str, Any]:
    b, m, k, n = draw.lengths(4)
    return draw.request("aten.bmm.default", draw.tensor(b, m, k), draw.tensor(b, k, n))


def attention(draw: _Draw) -> dict[str, Any]:
    size = *draw.lengths(3), 128
    return draw.request(f"{FLASH}.default", *(draw.tensor(*size) for _ in range(3)), 0.0, True)


def attention_backward(draw: _Draw) -> dict[str, Any]:
    size = *draw.lengths(3), 128
    tensors = [*(draw.tensor(*size) for _ in range(5)), draw.tensor(*size[:3], dtype="float32")]
    seeds = [draw.tensor(dtype="uint64")] * 2
    options = None, None, size[2], size[2], 0.0, True
    return draw.request(f"{FLASH}_backward.default", *tensors, *options, *seeds)


def sweep(
    call: Callable[[_Draw], dict[str, Any]],
    mesh_dims: int,
    split_factors: tuple[int, ...],
    count: int,
) -> list[dict[str, Any]]:
    draw = _Draw(Random(0), mesh_dims, split_factors)
    return [call(draw) for _ in range(count)]


def sweeps() -> dict[str, list[dict[str, Any]]]:
    return {
        "`_S` bmm, 3-D mesh": sweep(bmm, 3, (2, 4, 8), CALLS),
        "attention backward, 4-D mesh": sweep(attention_backward, 4, (), CALLS),
        "`_S` attention backward, 4-D mesh": sweep(attention_backward, 4, (2, 4, 8), CALLS),
    }
