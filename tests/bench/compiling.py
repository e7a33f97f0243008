"""torch.compile of tensor-parallel blocks with a dynamic sequence length, as one of 8 ranks."""

import time
from dataclasses import dataclass
from typing import Any

import shardprop.torch
import torch
import torch.distributed as dist
import torch.nn.functional as F
from llama import Attention, Config, Llama, rotate, tensor_parallel_plan
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Shard
from torch.distributed.tensor.experimental import implicit_replication
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.testing._internal.distributed.fake_pg import FakeStore

from .trainer import Adapter

RANKS = 8


@dataclass(frozen=True)
class Case:
    layers: int
    one_graph: bool = False
    dynamic_batch: bool = False


@dataclass
class Compile:
    seconds: float = 0
    propagation_seconds: float = 0
    calls: int = 0


class ShardedAttention(Attention):
    """Its heads are DTensors up to the kernel, for which stock DTensor has no strategy on a CPU."""

    def heads(self, x: Any) -> list[Any]:
        projected = (project(x) for project in (self.wq, self.wk, self.wv))
        return [t.unflatten(2, (-1, self.head_width)).transpose(1, 2) for t in projected]

    def mix(self, q: Any, k: Any, v: Any, is_causal: bool) -> Any:
        local = F.scaled_dot_product_attention(
            q.to_local(), k.to_local(), v.to_local(), is_causal=is_causal
        )
        mixed = DTensor.from_local(local, q.device_mesh, q.placements)
        return self.wo(mixed.transpose(1, 2).flatten(2))

    def forward(self, x: Any) -> Any:
        q, k, v = self.heads(x)
        return self.mix(rotate(q), rotate(k), v, is_causal=True)


def sharded_llama(mesh: DeviceMesh, layers: int, plan: dict[str, Any]) -> Any:
    model: Any = Llama(Config(layers=layers))
    for block in model.blocks:
        block.attention = ShardedAttention(Config())
    plan["blocks.*.attention.w[qkv]"] = ColwiseParallel(use_local_output=False)
    return parallelize_module(model, mesh, plan)


def start_rank(adapter: Adapter) -> DeviceMesh:
    torch.set_num_threads(1)
    dist.init_process_group("fake", rank=0, world_size=RANKS, store=FakeStore())
    if adapter is not None:
        shardprop.torch.install(**adapter)
    return init_device_mesh("cpu", (RANKS,))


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
                result.propagation_seconds += time.perf_counter() - start
                result.calls += 1

    propagator.propagate_op_sharding_non_cached = timed  # type: ignore[method-assign,assignment]


def compile_blocks(adapter: Adapter, case: Case) -> Compile:
    mesh, result = start_rank(adapter), Compile()
    model = sharded_llama(mesh, case.layers, tensor_parallel_plan())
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
