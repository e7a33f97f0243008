"""Decoding with a KV cache of DTensors, whose every token brings new sizes."""

import time
from typing import Any

import torch
from llama import Config
from torch.distributed.tensor.debug import _clear_sharding_prop_cache
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel

from .sharded_heads import CachedAttention, sharded_llama, start_rank
from .trainer import Adapter

LAYERS, TOKENS = 8, 200


def decode(adapter: Adapter, sequences: int) -> list[tuple[float, float]]:
    """For each token, its seconds, and those of the same token again, when nothing misses."""
    plan: dict[str, Any] = {
        "blocks.*.attention.wo": RowwiseParallel(),
        "blocks.*.feed_forward.gate": ColwiseParallel(),
        "blocks.*.feed_forward.up": ColwiseParallel(),
        "blocks.*.feed_forward.down": RowwiseParallel(),
    }
    model = sharded_llama(start_rank(adapter), LAYERS, CachedAttention, plan)
    token = torch.randint(Config.vocabulary, (1, 1))

    def timed(caches: list[Any]) -> float:
        for block, cache in zip(model.blocks, caches, strict=True):
            block.attention.cache = cache
        start = time.perf_counter()
        model(token)
        return time.perf_counter() - start

    times = []
    with torch.no_grad():
        for _ in range(sequences):
            # Or only the first sequence would miss.
            _clear_sharding_prop_cache()  # type: ignore[no-untyped-call]
            caches: list[Any] = [[] for _ in model.blocks]
            for _ in range(TOKENS):
                times.append((timed(caches), timed(caches)))
                caches = [block.attention.cache for block in model.blocks]
    return times
