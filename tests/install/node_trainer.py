"""An MLP on a mesh whose rows are nodes. Each rank checks its gradients against plain tensors'."""

import json
import os
import sys
from pathlib import Path

import shardprop.torch
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

PLACEMENTS = [[Shard(0), Replicate()], [Replicate(), Shard(1)], [Replicate(), Shard(0)]]


def gradients(*tensors):
    x, up, down = (tensor.requires_grad_() for tensor in tensors)
    return torch.autograd.grad((torch.relu(x @ up) @ down).square().sum(), tensors)


shardprop.torch.install(timeout=60)
dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2, 2))
torch.manual_seed(0)
for rows in 4, 7:
    whole = [torch.randn(size, dtype=torch.float64) for size in [(rows, 6), (6, 10), (10, 6)]]
    shards = [distribute_tensor(t, mesh, p) for t, p in zip(whole, PLACEMENTS, strict=True)]
    found = [gradient.full_tensor() for gradient in gradients(*shards)]
    torch.testing.assert_close(found, gradients(*whole))
report = Path(sys.argv[1], f"node{os.environ['GROUP_RANK']}-rank{dist.get_rank()}.json")
report.write_text(json.dumps(shardprop.torch.stats()))
dist.destroy_process_group()
