"""Bounds DTensor's caches, which grow with every new size and are now cheap to refill."""

import threading
from typing import Any

import torch
from torch.distributed.tensor import _redistribute
from torch.distributed.tensor._sharding_prop import ShardingPropagator

MISSES_BETWEEN_CLEARINGS = 4096


def clear_fast_path() -> None:
    """Empties this thread's C++ cache, safely even in the midst of a miss."""
    torch._C._clear_DTensor_sharding_propagator_cache()
    # That destroyed the cache, into which a miss inserts through a pointer that it took earlier.
    # Reading the statistics makes a new one at the same address.
    torch._C._get_DTensor_sharding_propagator_cache_stats()


class Planners(dict[Any, Any]):
    """DTensor tests for a planner and then fetches it; another thread may clear them between."""

    def __missing__(self, key: Any) -> Any:
        mesh_reference, meta = key
        return _redistribute.DTensorRedistributePlanner(mesh_reference(), meta)


class CacheBound(threading.local):
    """Counts for each thread, because each has its own sharding caches and can clear only those."""

    def __init__(self, propagator: ShardingPropagator) -> None:
        self._propagator = propagator
        self.misses_left = MISSES_BETWEEN_CLEARINGS

    def count_misses(self, count: int = 1) -> None:
        self.misses_left -= count
        if self.misses_left <= 0:
            self.clear()

    def clear(self) -> None:
        self.misses_left = MISSES_BETWEEN_CLEARINGS
        clear_fast_path()
        self._propagator.propagate_op_sharding.cache_clear()  # type: ignore[no-untyped-call]
        _redistribute._gen_transform_infos.cache_clear()
        _redistribute.clear_redistribute_planner_cache()
