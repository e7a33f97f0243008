"""The estimates for torchtitan's published runs of December 2024, as the manual gives them.

The model has the ops that torchtitan's had then: an unfused RMS norm in float32, rotary embedding
by complex products, and repeated key and value heads.
"""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from llama import Config, FeedForward
from shardprop import Client
from shardprop.torch import capture
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy

SIZES = Config(layers=32, width=4096, hidden=14336, head_width=128, vocabulary=128256)
QUERIES_FOR_A_KEY, LENGTH, SAMPLES = 4, 8192, 2
GPU = {"name": "h100", "memory": 96 << 30, "memory_bandwidth": 2.4e12, "network_bandwidth": 50e9}
MANUAL = Path(__file__).parents[2] / "docs/planning.md"


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(SIZES.width))

    def forward(self, x):
        wide = x.float()
        return (wide * (wide.square().mean(-1, True) + 1e-5).rsqrt()).to(x.dtype) * self.weight


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        narrow = SIZES.width // QUERIES_FOR_A_KEY
        self.wq, self.wk, self.wv, self.wo = (
            nn.Linear(SIZES.width, width, bias=False)
            for width in (SIZES.width, narrow, narrow, SIZES.width)
        )

    def forward(self, x, turns):
        def rotated(heads):
            pairs = torch.view_as_complex(heads.float().unflatten(-1, (-1, 2)))
            return torch.view_as_real(pairs * turns).flatten(-2).to(x.dtype)

        q, k, v = (w(x).unflatten(2, (-1, SIZES.head_width)) for w in (self.wq, self.wk, self.wv))
        k, v = (t.repeat_interleave(QUERIES_FOR_A_KEY, 2) for t in (rotated(k), v))
        heads = (t.transpose(1, 2) for t in (rotated(q), k, v))
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        return self.wo(mixed.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.first_norm, self.attention = Norm(), Attention()
        self.second_norm, self.feed_forward = Norm(), FeedForward(SIZES)

    def forward(self, x, turns):
        x = x + self.attention(self.first_norm(x), turns)
        return x + self.feed_forward(self.second_norm(x))


class Llama8B(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(SIZES.vocabulary, SIZES.width)
        self.layers = nn.ModuleList(Layer() for _ in range(SIZES.layers))
        self.norm, self.output = Norm(), nn.Linear(SIZES.width, SIZES.vocabulary, bias=False)
        self.turns = nn.Buffer(torch.ones(LENGTH, 1, SIZES.head_width // 2, dtype=torch.complex64))

    def forward(self, tokens):
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, self.turns)
        return self.output(self.norm(x))


@pytest.fixture(scope="module")
def graph():
    with torch.device("meta"):
        model, tokens = Llama8B(), torch.empty(SAMPLES, LENGTH, dtype=torch.int64)
    return capture(
        model,
        tokens,
        fully_shard=["layers.*"],
        checkpoint=["layers.*"],
        selective=True,
        mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32),
        loss="cross_entropy",
        optimizer="adamw",
    )


@pytest.mark.parametrize("tflops", [989, 835])
@pytest.mark.parametrize(("gpus", "tokens", "gib"), [(8, 5762, 82.4), (128, 5605, 67.0)])
def test_the_manual_gives_the_real_gap(graph, gpus, tokens, gib, tflops):
    with Client(embedded=True) as client:
        meshes = [graph["meshes"][0] | {"shape": [gpus]}]
        totals = client.propagate_graph(
            graph | {"meshes": meshes, "gpu": GPU | {"flops": tflops * 1e12}}
        )["totals"]
    our_tokens = SAMPLES * LENGTH / totals["step"]["time_us"] * 1e6
    our_gib = totals["peak_bytes"] / 2**30
    assert (
        f"| {gpus} | {tflops} | {tokens:,} | {our_tokens:,.0f} | {our_tokens / tokens - 1:+.0%} "
        f"| {gib} GiB | {our_gib:.1f} GiB | {our_gib / gib - 1:+.0%} |"
    ) in MANUAL.read_text()
