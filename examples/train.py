"""Trains a small Llama-style model on CPUs, with a new sequence length at each step.

    torchrun --standalone --nproc-per-node 4 train.py

The first rank prints one JSON line for each step.
"""

import argparse
import json
import time

import torch
import torch.distributed as dist
from llama import Config, Llama, parallelize, train_step
from torch.distributed.device_mesh import init_device_mesh

BATCH = 4
TENSOR_RANKS = 2


def counting_tokens(length: int, vocabulary: int) -> torch.Tensor:
    """Runs of consecutive tokens from random starts: something that a model can learn."""
    return (torch.randint(vocabulary // 8, (BATCH, 1)) + torch.arange(length + 1)) % vocabulary


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small Llama-style model.")
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--layers", type=int, default=2)
    options = parser.parse_args()

    dist.init_process_group("gloo")
    shape = (dist.get_world_size() // TENSOR_RANKS, TENSOR_RANKS)
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("data", "tensor"))

    torch.manual_seed(0)
    config = Config(layers=options.layers)
    model = Llama(config)
    parallelize(model, mesh["data"], mesh["tensor"])
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, foreach=True)

    torch.manual_seed(1 + mesh["data"].get_local_rank())
    for step in range(options.steps):
        length = 16 + TENSOR_RANKS * step
        tokens = counting_tokens(length, config.vocabulary)
        start = time.perf_counter()
        loss = train_step(model, optimizer, tokens)
        seconds = time.perf_counter() - start
        if dist.get_rank() == 0:
            line = {"step": step, "length": length, "loss": loss, "seconds": seconds}
            print(json.dumps(line), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
