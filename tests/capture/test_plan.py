"""Captured graphs, planned by the daemon, against DTensor running the same ops."""

import collections

import pytest
import torch
from llama import Block, Config, Llama
from shardprop import Client
from shardprop.torch import capture
from shardprop.torch._placements import placement_text
from torch.distributed.tensor.debug import CommDebugMode

from tests.bench.placed_llama import MODULE_OUTPUTS, PLACEMENTS
from tests.bench.replay import Replay, fake_mesh

CONFIG = Config(layers=1, width=512, hidden=1408, head_width=64, vocabulary=1000)
WEIGHTS = {pattern: value for pattern, value in PLACEMENTS.items() if pattern.startswith("*")}
KINDS = {
    "all_gather_into_tensor": "all_gather",
    "all_reduce": "all_reduce",
    "reduce_scatter_tensor": "reduce_scatter",
    "shard_dim_alltoall": "all_to_all",
}


def block(device, mesh, placements, module_outputs=None):
    with torch.device("meta"):
        model = Block(CONFIG).to(torch.bfloat16)
        x = torch.empty(8, 256, CONFIG.width, dtype=torch.bfloat16, requires_grad=True)
    return capture(
        model, x, mesh=mesh, placements=placements, module_outputs=module_outputs, device=device
    )


def whole_model():
    with torch.device("meta"):
        model, tokens = Llama(CONFIG), torch.empty(8, 64, dtype=torch.int64)
    return capture(model, tokens, mesh=[4, 4], placements=PLACEMENTS, module_outputs=MODULE_OUTPUTS)


TENSOR_PARALLEL = {pattern: value.removeprefix("R,") for pattern, value in WEIGHTS.items()}
GRAPHS = {
    "tensor parallel": lambda: block("cuda", {"tp": 4}, TENSOR_PARALLEL),
    "with reduced outputs": lambda: block(
        "cuda", [4], TENSOR_PARALLEL, {"*.wo": "R", "*.down": "R", "*_norm": "R"}
    ),
    "on a cpu mesh": lambda: block("cpu", {"tp": 2}, TENSOR_PARALLEL),
    "data and tensor parallel": lambda: block("cuda", [4, 8], WEIGHTS | {"x": "S(0),R"}),
    "whole model": whole_model,
}


def counted(step, *args):
    with CommDebugMode() as mode:
        result = step(*args)
    return result, {KINDS[op.__name__]: count for op, count in mode.get_comm_counts().items()}


def kinds(reply):
    return collections.Counter(step["kind"] for step in reply.get("collectives", ()))


def texts(tensor):
    return [*map(placement_text, tensor.placements)]


@pytest.mark.parametrize("name", GRAPHS)
def test_the_plan_is_what_dtensor_does(daemon, name):
    graph = GRAPHS[name]()
    with Client(daemon.socket) as client:
        plan = client.propagate_graph(graph | {"tiers": ["native"]})

    totals = collections.Counter()
    with fake_mesh(graph) as mesh:
        replay = Replay(graph, mesh)
        for node, reply in zip(graph["nodes"], plan["nodes"], strict=True):
            results, counts = counted(replay.run, node)
            assert kinds(reply) == counts, node
            totals.update(counts)
            for tensor, planned in zip(results, reply["outputs"], strict=True):
                if planned:
                    assert planned["placements"] == texts(tensor), node
                    assert planned["size"] == list(tensor.shape), node
        for output, reply in zip(graph["outputs"], plan["outputs"], strict=True):
            tensor, counts = counted(replay.tensor, output)
            assert (reply["placements"], kinds(reply)) == (texts(tensor), counts), output
            totals.update(counts)
    assert totals and plan["totals"]["collectives"] == totals
