"""One rank of examples/llama.py on a 4 × 8 × 8 mesh, each in a process of its own."""

import contextlib
import gc
import logging
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import shardprop.torch
import torch
import torch.distributed as dist
from llama import Config, Llama, parallelize, train_step
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._op_schema import OpSchema
from torch.testing._internal.distributed.fake_pg import FakeStore

BATCH = 2

Adapter = dict[str, Any] | None  # the arguments of shardprop.torch.install, or None for stock


@dataclass
class Miss:
    seconds: float
    op: str
    in_optimizer: bool


class _Rank:
    """Collectives move no data, so a step's time is that of its own rank's work."""

    def __init__(self, adapter: Adapter, layers: int, times_misses: bool) -> None:
        torch.set_num_threads(1)
        torch.manual_seed(0)
        logging.getLogger("torch.distributed.tensor").setLevel(logging.ERROR)  # advice on meshes
        dist.init_process_group("fake", rank=0, world_size=256, store=FakeStore())
        mesh = init_device_mesh("cpu", (4, 8, 8), mesh_dim_names=("replica", "data", "tensor"))
        if adapter is not None:
            shardprop.torch.install(**adapter)
        self.model = Llama(Config(layers=layers))
        parallelize(self.model, mesh["replica", "data"], mesh["tensor"])
        self.optimizer = torch.optim.AdamW(self.model.parameters(), foreach=True)
        self.optimizer.register_step_pre_hook(lambda *_: setattr(self, "in_optimizer", True))

        self.calls: list[tuple[OpSchema, float, bool]] = []
        self.in_optimizer = self.in_call = False
        propagator = DTensor._op_dispatcher.sharding_propagator
        for name in ("propagate_op_sharding", "propagate_op_sharding_non_cached"):
            if times_misses:
                setattr(propagator, name, _Timed(self, getattr(propagator, name)))
        gc.collect()


@dataclass
class _Timed:
    """Stands for a function that DTensor calls when its C++ cache has no answer."""

    rank: _Rank
    function: Any

    def __call__(self, schema: OpSchema) -> Any:
        rank = self.rank
        if rank.in_call:  # a decomposition
            return self.function(schema)
        rank.in_call = True
        start = time.perf_counter()
        try:
            return self.function(schema)
        finally:
            rank.calls.append((schema, time.perf_counter() - start, rank.in_optimizer))
            rank.in_call = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.function, name)


_rank: _Rank


def _start(adapter: Adapter, layers: int, times_misses: bool) -> None:
    global _rank
    _rank = _Rank(adapter, layers, times_misses)


def _step(length: int) -> float:
    tokens = torch.randint(Config.vocabulary, (BATCH, length + 1))
    _rank.in_optimizer = False
    start = time.perf_counter()
    train_step(_rank.model, _rank.optimizer, tokens)
    return time.perf_counter() - start


def _steps(*lengths: int) -> list[float]:
    return [_step(length) for length in lengths]


def _misses() -> list[Miss]:
    first: dict[OpSchema, Miss] = {}
    for schema, seconds, in_optimizer in _rank.calls:
        first.setdefault(schema, Miss(seconds, str(schema.op), in_optimizer))
    return list(first.values())


def new_process() -> ProcessPoolExecutor:
    """Not a fork, whose first touch of each page would count as the first step's work."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@dataclass
class Trainer:
    process: ProcessPoolExecutor

    def steps(self, *lengths: int) -> list[float]:
        """With no pause between them, in which the host's speed would drift."""
        return self.process.submit(_steps, *lengths).result()

    def misses(self) -> list[Miss]:
        """Each distinct call's first time."""
        return self.process.submit(_misses).result()

    def adapter_stats(self) -> dict[str, Any]:
        return self.process.submit(shardprop.torch.stats).result()


@contextlib.contextmanager
def trainers(
    adapters: dict[str, Adapter], layers: int, times_misses: bool = True
) -> Iterator[dict[str, Trainer]]:
    """They live side by side and take turns, so that a drift in the host's speed meets them all."""
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(new_process()) for name in adapters}
        for started in [
            processes[name].submit(_start, adapters[name], layers, times_misses)
            for name in adapters
        ]:
            started.result()
        yield {name: Trainer(process) for name, process in processes.items()}
