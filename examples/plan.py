"""Captures a Llama-70B-sized training step. It needs no GPU and no weights.

python examples/plan.py > llama.json
shardprop plan llama.json --gpus 64 --gpu h100 --batch 512
shardprop graph llama.json --mesh dp=128,tp=8 --mesh dp=256,tp=4 --html llama.html
"""

import json
import sys
from typing import Any

import torch
from llama import Config, Llama, tensor_parallel_plan
from shardprop.torch import capture
from torch.distributed.fsdp import MixedPrecisionPolicy

LLAMA_70B = Config(layers=80, width=8192, hidden=28672, head_width=128, vocabulary=128256)


def llama_graph(config: Config = LLAMA_70B, batch: int = 256, length: int = 2048) -> dict[str, Any]:
    with torch.device("meta"):
        model, tokens = Llama(config), torch.empty(batch, length, dtype=torch.int64)
    return capture(
        model,
        tokens,
        mesh={"dp": 128, "tp": 8},
        placements={"tokens": "S(0),R"},
        tp_plan=tensor_parallel_plan(),
        fully_shard=["blocks.*"],
        optimizer="adamw",
        mp_policy=MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32),
        loss="cross_entropy",
        loss_parallel=True,
    )


if __name__ == "__main__":
    json.dump(llama_graph(), sys.stdout)
