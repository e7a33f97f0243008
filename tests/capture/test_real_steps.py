"""Planned training steps, against the same steps under FSDP2 and parallelize_module."""

import collections
import json
import math
from functools import partial

import pytest
import torch
import transformers
from llama import Config, Llama, tensor_parallel_plan
from shardprop import Client
from shardprop.torch import capture
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel

from tests.capture.real_step import run_for_real

pytestmark = pytest.mark.filterwarnings("ignore")

BF16 = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
BLOCKS, LAYERS = ["blocks.*"], ["model.layers.*"]
GATHERED_LOGITS = tensor_parallel_plan() | {
    "output": ColwiseParallel(input_layouts=Shard(1), output_layouts=Replicate())
}


def llama(**sizes):
    return Llama(Config(**{"layers": 3, "width": 128, "hidden": 352, "head_width": 16} | sizes))


def causal_lm():
    sizes = {"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 3}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 4}
    config = transformers.LlamaConfig(vocab_size=256, use_cache=False, **sizes, **heads)
    return transformers.LlamaForCausalLM(config)


def checkpointing_causal_lm():
    model = causal_lm()
    model.gradient_checkpointing_enable()
    return model


def perceptron():
    """Its sizes do not divide among the ranks, and its first layer is frozen."""
    layers = [nn.Sequential(nn.Linear(101, 203), nn.GELU(), nn.Linear(203, 101)) for _ in range(3)]
    layers[0].requires_grad_(False)
    return nn.Sequential(*layers)


def tokens(name, length):
    return lambda batch: {name: torch.zeros(batch, length, dtype=torch.int64)}


def rows(batch):
    return {"input": torch.zeros(batch, 40, 101)}


LONG, SHORT = tokens("tokens", 128), tokens("tokens", 4)
CAUSAL_PLAN = {
    "model.layers.*.self_attn.[qkv]_proj": ColwiseParallel(),
    "model.layers.*.self_attn.o_proj": RowwiseParallel(),
    "model.layers.*.mlp.gate_proj": ColwiseParallel(),
    "model.layers.*.mlp.up_proj": ColwiseParallel(),
    "model.layers.*.mlp.down_proj": RowwiseParallel(),
}
USUAL = {"fully_shard": BLOCKS, "optimizer": "adamw", "loss": "cross_entropy"}
TP = USUAL | {"tp_plan": tensor_parallel_plan(), "loss_parallel": True}
CHECKPOINTED = {"checkpoint": BLOCKS}
STEPS = {
    "fsdp": (llama, LONG, {"dp": 8}, USUAL),
    "weights dominate": (llama, SHORT, {"dp": 8}, USUAL | {"mp_policy": BF16}),
    "half precision throughout": (
        llama,
        SHORT,
        {"dp": 2, "tp": 2},
        TP | {"mp_policy": MixedPrecisionPolicy(torch.bfloat16)},
    ),
    "one rank": (llama, SHORT, {"dp": 1}, USUAL | {"mp_policy": BF16}),
    "never resharded": (llama, SHORT, {"dp": 4}, USUAL | {"reshard_after_forward": False}),
    "root resharded": (llama, SHORT, {"dp": 4}, USUAL | {"reshard_after_forward": True}),
    "nested units": (
        llama,
        SHORT,
        {"dp": 4},
        USUAL | {"fully_shard": ["embedding", "blocks.*", "blocks.*.feed_forward"]},
    ),
    "hsdp": (llama, SHORT, {"replicate": 2, "shard": 4}, USUAL | {"mp_policy": BF16}),
    "replicas alone": (llama, SHORT, {"replicate": 4, "shard": 1}, USUAL),
    "checkpointed": (llama, LONG, {"dp": 8}, USUAL | CHECKPOINTED),
    "selective": (
        llama,
        LONG,
        {"dp": 8},
        USUAL | CHECKPOINTED | {"selective": True, "mp_policy": BF16},
    ),
    "tp": (llama, LONG, {"dp": 2, "tp": 4}, TP),
    "tp, gathered logits": (llama, LONG, {"dp": 2, "tp": 2}, USUAL | {"tp_plan": GATHERED_LOGITS}),
    "tp, checkpointed": (llama, LONG, {"dp": 2, "tp": 4}, TP | CHECKPOINTED | {"mp_policy": BF16}),
    "hsdp and tp, selective": (
        llama,
        LONG,
        {"replicate": 2, "shard": 2, "tp": 2},
        TP | CHECKPOINTED | {"selective": True},
    ),
    "transformers": (
        causal_lm,
        tokens("input_ids", 128),
        {"dp": 4, "tp": 2},
        USUAL | {"fully_shard": LAYERS, "checkpoint": LAYERS, "tp_plan": CAUSAL_PLAN},
    ),
    "checkpointed by the model": (
        checkpointing_causal_lm,
        tokens("input_ids", 128),
        {"dp": 4},
        USUAL | {"fully_shard": LAYERS, "mp_policy": BF16},
    ),
    "casts between units": (
        perceptron,
        rows,
        {"dp": 4},
        {
            "fully_shard": ["*"],
            "optimizer": "adam",
            "mp_policy": MixedPrecisionPolicy(torch.bfloat16, output_dtype=torch.float32),
        },
    ),
    "uneven and frozen": (perceptron, rows, {"dp": 4}, {"fully_shard": ["*"], "optimizer": "sgd"}),
}


def planned(graph):
    with Client(embedded=True) as client:
        return client.propagate_graph(json.loads(json.dumps(graph)))


def bytes_by_kind(plan):
    sums = collections.Counter()
    for part in (*plan["nodes"], *plan["outputs"], plan["totals"]["step"]):
        for collective in part.get("collectives", ()):
            sums[collective["kind"]] += collective["bytes"]
    return dict(sums)


@pytest.mark.parametrize("name", STEPS)
def test_the_plan_is_what_pytorch_does(name):
    make_model, make_inputs, mesh, options = STEPS[name]
    samples = 2
    with torch.device("meta"):
        model = make_model()
        inputs = make_inputs(samples * math.prod(mesh.values()) // mesh.get("tp", 1))
    placements = dict.fromkeys(inputs, ["R" if dim == "tp" else "S(0)" for dim in mesh])
    plan = planned(
        capture(model, inputs, mesh=mesh, placements=placements, device="cpu", **options)
    )

    real = run_for_real(make_model, partial(make_inputs, samples), mesh, options)
    totals = plan["totals"]
    print(
        f"planned / real peak: {totals['peak_bytes'] / real.peak_bytes:.3f}",
        totals["step"]["memory"],
    )
    assert (totals["collectives"], bytes_by_kind(plan)) == (real.counts, real.bytes)
    assert totals["peak_bytes"] == pytest.approx(real.peak_bytes, rel=0.05)
    assert sum(totals["step"]["memory"].values()) == totals["peak_bytes"]
