"""The rows for planning a whole model."""

import json
import subprocess
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import torch
from llama import Llama
from plan import LLAMA_70B, llama_graph
from shardprop import Client
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore

from . import programs
from .figures import Figure
from .placed_llama import placed_graph
from .replay import Replay, fake_mesh
from .trainer import new_process
from .trials import Trials


def _stock_seconds(graph: dict[str, Any]) -> float:
    with fake_mesh(graph) as mesh:
        replay, start = Replay(graph, mesh), time.perf_counter()
        for node in graph["nodes"]:
            replay.run(node)
        for output in graph["outputs"]:
            replay.tensor(output)
        return time.perf_counter() - start


def _planning_seconds(client: Client, graph: dict[str, Any]) -> float:
    start = time.perf_counter()
    client.propagate_graph(graph | {"tiers": ["native"]})
    return time.perf_counter() - start


def graph(_: Trials) -> Iterator[Figure]:
    large = placed_graph()
    with new_process() as process:
        stock = process.submit(_stock_seconds, large).result()
    with programs.daemon(core=None) as daemon, Client(daemon.socket) as client:
        ours = median(_planning_seconds(client, large) for _ in range(15))
    yield Figure(f"a 70B model's graph of {len(large['nodes']):,} ops on 1,024 ranks", ours, stock)


def _fake_step_seconds() -> float:
    torch.distributed.init_process_group("fake", rank=0, world_size=8, store=FakeStore())
    mesh, start = init_device_mesh("cpu", (8,)), time.perf_counter()
    with FakeTensorMode(allow_non_fake_inputs=True):
        model = Llama(LLAMA_70B)
        for module in (*model.blocks, model):
            fully_shard(module, mesh=mesh)
        optimizer = torch.optim.AdamW(model.parameters())
        model(torch.zeros(2, 2048, dtype=torch.int64)).sum().backward()
        optimizer.step()
    return time.perf_counter() - start


def search(_: Trials) -> Iterator[Figure]:
    step = json.dumps(llama_graph())
    with new_process() as process:
        stock = process.submit(_fake_step_seconds).result()
    command = [f"{programs.BUILD}/shardprop", "plan", "-", "--json", "--gpus=1024", "--batch=4096"]
    start = time.perf_counter()
    found = subprocess.run(command, input=step, capture_output=True, text=True, check=True).stdout
    ours, count = time.perf_counter() - start, len(json.loads(found)["candidates"])
    yield Figure(f"all {count:,} set-ups of a 70B model on 1,024 GPUs, beside one", ours, stock)
