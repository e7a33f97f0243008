"""What `capture` writes down."""

import json

import pytest
import torch
import torch.nn.functional as F
from shardprop import Client
from shardprop.torch import capture
from torch import nn
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel
from torch.utils.checkpoint import checkpoint


def layers(device="meta"):
    with torch.device(device):
        return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4, bias=False))


def meta(*size, **options):
    return torch.empty(size, device="meta", **options)


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.inner = function, layers()

    def forward(self, x, **options):
        return self.function(self, x, **options)


def ops(graph, **wanted):
    nodes = [node for node in graph["nodes"] if wanted.items() <= node.items()]
    return [node["op"].split(".")[1] for node in nodes]


def plan(graph):
    with Client(embedded=True) as client:
        return client.propagate_graph(json.loads(json.dumps(graph, allow_nan=False)))


def test_ops_keep_their_module_in_both_phases():
    graph = capture(layers(), meta(2, 8))
    assert ops(graph, module="1", phase="forward") == ["relu"]
    assert ops(graph, module="1", phase="backward") == ["threshold_backward"]
    assert ops(graph, module="2", phase="backward").count("mm") == 2
    assert ops(graph, module="0", phase="backward").count("mm") == 1


def test_gradients_end_placed_like_their_parameters():
    placements = {
        "0.weight": [Replicate(), Shard(0)],
        "*.weight": "R, S(1)",
        "input": ["S(0)", "R"],
    }
    graph = capture(layers(), meta(2, 8), mesh={"dp": 2, "tp": 4}, placements=placements)
    assert graph["meshes"] == [{"shape": [2, 4], "names": ["dp", "tp"], "device": "cuda"}]
    assert {out["name"]: out["placements"] for out in graph["outputs"][1:]} == {
        "0.weight.grad": ["R", "S(0)"],
        "0.bias.grad": ["R", "R"],
        "2.weight.grad": ["R", "S(1)"],
    }
    assert plan(graph)["totals"]["collectives"]


def test_a_module_s_output_is_redistributed_and_its_gradient_goes_back():
    weights = {"0.0.*": "S(0)", "0.2.weight": "S(1)", "2.weight": "S(0)"}
    model = nn.Sequential(layers(), nn.Tanh(), nn.Linear(4, 8, bias=False, device="meta"))
    outputs = {"0": "S(0)", "1": "R"}
    graph = capture(model, meta(8, 8), mesh=[4], placements=weights, module_outputs=outputs)
    assert [
        (node["module"], node["phase"], step["kind"])
        for node, reply in zip(graph["nodes"], plan(graph)["nodes"], strict=True)
        for step in reply.get("collectives", ())
    ] == [
        ("0", "forward", "reduce_scatter"),
        ("1", "forward", "all_gather"),
        ("1", "backward", "reduce_scatter"),
        ("0", "backward", "all_gather"),
    ]


def test_a_real_model_is_neither_run_nor_changed():
    model = layers("cpu")
    weight = model[0].weight
    graph = capture(model, torch.empty(1, 8).expand(1 << 40, 8))
    assert graph["inputs"]["input"]["size"] == [1 << 40, 8]
    assert model[0].weight is weight and weight.grad is None and not model[0]._forward_hooks


def test_forward_alone():
    graph = capture(layers(), (meta(2, 8),), backward=False)
    assert (ops(graph), len(graph["outputs"])) == (["t", "addmm", "relu", "t", "mm"], 1)


def test_tied_weights_are_one_input_under_either_name():
    model = nn.Sequential(*(nn.Linear(4, 4, bias=False, device="meta") for _ in range(2)))
    model[1].weight = model[0].weight
    graph = capture(model, meta(2, 4), placements={"1.weight": Shard(0)})
    assert list(graph["inputs"]) == ["0.weight", "input"]
    assert graph["inputs"]["0.weight"]["placements"] == ["S(0)"]


def test_constants_factories_and_infinities():
    table = meta(8)

    def forward(self, x, mask):
        x = x * table + torch.tensor(2.0) + torch.ones(8, device="meta")
        return self.inner(x.masked_fill(mask, -torch.inf))

    graph = capture(Calling(forward), {"x": meta(2, 8), "mask": meta(8, dtype=torch.bool)})
    assert "mask" in graph["inputs"]
    assert len(plan(graph)["nodes"]) == len(graph["nodes"])


def test_checkpointing_repeats_the_forward_ops():
    model = Calling(lambda self, x: checkpoint(self.inner, x, use_reentrant=False))
    assert "relu" in ops(capture(model, meta(2, 8)), module="inner.1", phase="backward")


@pytest.mark.parametrize(
    ("device", "dtype", "masked", "kernel"),
    [
        ("cuda", torch.bfloat16, False, "flash_attention"),
        ("cuda", torch.bfloat16, True, "efficient_attention"),
        ("cuda", torch.float32, False, "efficient_attention"),
        ("cpu", torch.float32, False, "softmax"),
    ],
)
def test_attention_takes_the_mesh_s_kernel(device, dtype, masked, kernel):
    def forward(_, x):
        mask = x.new_ones(16, 16, dtype=torch.bool) if masked else None
        return F.scaled_dot_product_attention(x, x[:, :2], x[:, :2], mask, enable_gqa=True)

    x = meta(2, 4, 16, 8, dtype=dtype, requires_grad=True)
    graph = capture(Calling(forward), x, device=device, mesh=[2], placements={"x": "S(0)"})
    assert any(f"{kernel}_backward" in op for op in ops(graph))
    assert plan(graph)["outputs"][0]["placements"] == ["S(0)"]


def test_attention_inside_pytorch_s_own_module():
    layer = nn.TransformerEncoderLayer(64, 4, device="meta", dtype=torch.bfloat16)
    graph = capture(layer, meta(8, 2, 64, dtype=torch.bfloat16))
    assert "_scaled_dot_product_flash_attention" in ops(graph, module="self_attn")


@pytest.mark.parametrize(
    ("placements", "cause"),
    [
        ({"0": "S(0)"}, "'0' matches nothing.*0.weight"),
        ({"0.weight": "S(0),R"}, "2 placements for a 1-D mesh"),
        ({"0.weight": ColwiseParallel()}, "needs placements such as"),
    ],
)
def test_a_bad_plan_is_named(placements, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        capture(layers(), meta(2, 8), mesh=[2], placements=placements)
