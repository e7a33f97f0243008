"""examples/llama.py as one of 8 tensor-parallel ranks, with attention's heads as DTensors."""

from typing import Any

import shardprop.torch
import torch
import torch.distributed as dist
import torch.nn.functional as F
from llama import Attention, Config, Llama, rotate
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.testing._internal.distributed.fake_pg import FakeStore

from .trainer import Adapter

RANKS = 8


class ShardedAttention(Attention):
    """The kernel gets local tensors, since stock DTensor cannot train through it on a CPU."""

    def heads(self, x: Any) -> list[Any]:
        projected = (project(x) for project in (self.wq, self.wk, self.wv))
        return [t.unflatten(2, (-1, self.head_width)).transpose(1, 2) for t in projected]

    def forward(self, x: Any) -> Any:
        q, k, v = self.heads(x)
        rotated: Any = rotate(q), rotate(k), v
        query, key, value = (t.to_local() for t in rotated)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        heads = DTensor.from_local(mixed, q.device_mesh, q.placements)
        return self.wo(heads.transpose(1, 2).flatten(2))


class CachedAttention(ShardedAttention):
    """For one token at a time."""

    cache: list[Any] = []

    def forward(self, x: Any) -> Any:
        q, *new = self.heads(x)
        if self.cache:
            new = [torch.cat(pair, dim=2) for pair in zip(self.cache, new, strict=True)]
        k, v = self.cache = new
        mixed = (q @ k.transpose(2, 3) * self.head_width**-0.5).softmax(-1) @ v
        return self.wo(mixed.transpose(1, 2).flatten(2))


def start_rank(adapter: Adapter) -> DeviceMesh:
    torch.set_num_threads(1)
    dist.init_process_group("fake", rank=0, world_size=RANKS, store=FakeStore())
    if adapter is not None:
        shardprop.torch.install(**adapter)
    return init_device_mesh("cpu", (RANKS,))


def sharded_llama(
    mesh: DeviceMesh, layers: int, attention: type[Attention], plan: dict[str, Any]
) -> Any:
    model: Any = Llama(Config(layers=layers))
    for block in model.blocks:
        block.attention = attention(Config())
    heads = {"blocks.*.attention.w[qkv]": ColwiseParallel(use_local_output=False)}
    return parallelize_module(model, mesh, plan | heads)
