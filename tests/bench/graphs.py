"""The row for planning a whole model."""

import time
from collections.abc import Iterator
from statistics import median
from typing import Any

from shardprop import Client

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
