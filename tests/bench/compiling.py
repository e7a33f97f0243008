"""torch.compile of tensor-parallel blocks with a dynamic sequence length, as one of 8 ranks."""

import time
from dataclasses import dataclass
from typing import Any

import torch
from llama import Config, tensor_parallel_plan
from torch.distributed.tensor import DTensor, Shard
from torch.distributed.tensor.experimental import implicit_replication

from .sharded_heads import ShardedAttention, sharded_llama, start_rank
from .trainer import Adapter


@dataclass(frozen=True)
class Case:
    layers: int
    one_graph: bool = False
    dynamic_batch: bool = False


@dataclass
class Compile:
    seconds: float = 0
    propagation: float = 0


def _time_propagation(result: Compile) -> None:
    propagator = DTensor._op_dispatcher.sharding_propagator
    propagate, depth = propagator.propagate_op_sharding_non_cached, 0

    def timed(schema: Any) -> Any:
        nonlocal depth
        depth += 1
        start = time.perf_counter()
        try:
            return propagate(schema)
        finally:
            depth -= 1
            if not depth:
                result.propagation += time.perf_counter() - start

    propagator.propagate_op_sharding_non_cached = timed  # type: ignore[method-assign,assignment]


def compile_blocks(adapter: Adapter, case: Case) -> Compile:
    mesh, result = start_rank(adapter), Compile()
    model = sharded_llama(mesh, case.layers, ShardedAttention, tensor_parallel_plan())
    torch.compile(torch.sin, backend="aot_eager", dynamic=True)(torch.ones(2))  # for its imports
    for module in [model.blocks] if case.one_graph else model.blocks:
        module.compile(backend="aot_eager", fullgraph=True)

    x, gradient = (
        DTensor.from_local(torch.randn(3, 6, Config.width), mesh, [Shard(1)]) for _ in range(2)
    )
    torch._dynamo.mark_dynamic(x.requires_grad_(), [0, 1] if case.dynamic_batch else [1])
    _time_propagation(result)
    start = time.perf_counter()
    with implicit_replication():
        model.blocks(x).backward(gradient)
    result.seconds = time.perf_counter() - start
    return result
