"""Measures how much a rank grows while it trains on ever new sequence lengths.

    python memory.py                       # stock DTensor
    shardprop run -- python memory.py

It is one rank of four, on a process group that moves no data.
"""

import argparse
import ctypes
import gc
import resource
from pathlib import Path

import torch
import torch.distributed as dist
from llama import Config, Llama, parallelize, train_step
from torch.distributed.device_mesh import init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

WARM_UP = 5


def resident_mib() -> float:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures a rank's growth over new lengths.")
    parser.add_argument("--lengths", type=int, default=1000)
    count = parser.parse_args().lengths

    torch.set_num_threads(1)
    dist.init_process_group("fake", rank=0, world_size=4, store=FakeStore())
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    config = Config(layers=1)
    model = Llama(config)
    parallelize(model, mesh["data"], mesh["tensor"])
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)

    # The longest come first, so that larger activations do not count as growth.
    for step, length in enumerate(range(count + WARM_UP + 4, 4, -1)):
        if step == WARM_UP:
            before = resident_mib()
        train_step(model, optimizer, torch.randint(config.vocabulary, (2, length)))
    print(f"{count} new lengths: {resident_mib() - before:.1f} MiB more resident memory")


if __name__ == "__main__":
    main()
