"""A small Llama-style model, and its plan for tensor parallel, sequence parallel and FSDP2."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    ParallelStyle,
    PrepareModuleInput,
    RowwiseParallel,
    SequenceParallel,
    loss_parallel,
    parallelize_module,
)


@dataclass
class Config:
    layers: int = 2
    width: int = 64
    hidden: int = 176
    head_width: int = 8
    vocabulary: int = 512


def rotate(x: Tensor) -> Tensor:
    """Rotary position embedding of (batch, heads, length, head width)."""
    length, half = x.shape[2], x.shape[3] // 2
    angles = torch.outer(torch.arange(length), 10000 ** (-torch.arange(half) / half))
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.head_width = config.head_width
        self.wq, self.wk, self.wv, self.wo = (
            nn.Linear(config.width, config.width, bias=False) for _ in range(4)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            project(x).unflatten(2, (-1, self.head_width)).transpose(1, 2)
            for project in (self.wq, self.wk, self.wv)
        )
        mixed = F.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        out: Tensor = self.wo(mixed.transpose(1, 2).flatten(2))
        return out


class FeedForward(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gate = nn.Linear(config.width, config.hidden, bias=False)
        self.up = nn.Linear(config.width, config.hidden, bias=False)
        self.down = nn.Linear(config.hidden, config.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.down(F.silu(self.gate(x)) * self.up(x))
        return out


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(config.width)
        self.attention = Attention(config)
        self.feed_forward_norm = nn.RMSNorm(config.width)
        self.feed_forward = FeedForward(config)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        out: Tensor = x + self.feed_forward(self.feed_forward_norm(x))
        return out


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.vocabulary, config.width)
        self.blocks = nn.Sequential(*(Block(config) for _ in range(config.layers)))
        self.norm = nn.RMSNorm(config.width)
        self.output = nn.Linear(config.width, config.vocabulary, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.output(self.norm(self.blocks(self.embedding(tokens))))
        return logits


def tensor_parallel_plan() -> dict[str, ParallelStyle]:
    """Between the matrix products, activations are DTensors sharded along the sequence."""
    gather_sequence = PrepareModuleInput(input_layouts=Shard(1), desired_input_layouts=Replicate())
    scatter_sequence = RowwiseParallel(output_layouts=Shard(1), use_local_output=False)
    return {
        "embedding": RowwiseParallel(
            input_layouts=Replicate(), output_layouts=Shard(1), use_local_output=False
        ),
        "blocks.*.attention_norm": SequenceParallel(),
        "blocks.*.attention": gather_sequence,
        "blocks.*.attention.w[qkv]": ColwiseParallel(),
        "blocks.*.attention.wo": scatter_sequence,
        "blocks.*.feed_forward_norm": SequenceParallel(),
        "blocks.*.feed_forward": gather_sequence,
        "blocks.*.feed_forward.gate": ColwiseParallel(use_local_output=False),
        "blocks.*.feed_forward.up": ColwiseParallel(use_local_output=False),
        "blocks.*.feed_forward.down": scatter_sequence,
        "norm": SequenceParallel(),
        "output": ColwiseParallel(input_layouts=Shard(1), use_local_output=False),
    }


def parallelize(model: Llama, data_mesh: DeviceMesh, tensor_mesh: DeviceMesh) -> None:
    parallelize_module(model, tensor_mesh, tensor_parallel_plan())
    for module in (*model.blocks, model):
        fully_shard(module, mesh=data_mesh)


def train_step(model: Llama, optimizer: torch.optim.Optimizer, tokens: Tensor) -> float:
    """Learns to predict each next token, and returns this rank's loss."""
    with loss_parallel():
        logits = model(tokens[:, :-1])
        loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()  # type: ignore[no-untyped-call]
    nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0, foreach=True)
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()
