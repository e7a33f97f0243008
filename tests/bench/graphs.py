"""The row for planning a whole model."""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any

import plan
from shardprop import Client

from . import programs
from .figures import Figure, median_pair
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
    tenth = dataclasses.replace(plan.LLAMA_70B, layers=plan.LLAMA_70B.layers // 10)
    large, small = plan.llama_graph(), plan.llama_graph(tenth)
    with new_process() as process:
        stock = process.submit(_stock_seconds, large).result()
    with programs.daemon(core=None) as daemon, Client(daemon.socket) as client:
        turns = [
            (_planning_seconds(client, small), _planning_seconds(client, large)) for _ in range(15)
        ]
    ours_small, ours = median_pair(turns)
    what = f"a 70B model's graph of {len(large['nodes']):,} ops"
    yield Figure(f"{what} on 1,024 ranks", ours, stock)
    yield Figure(what, ours, ours_small, "a tenth of the layers", is_overhead=True)
