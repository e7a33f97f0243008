"""A Llama whose tensors are all DTensors, placed by hand, so that stock DTensor can replay it."""

from typing import Any

import torch
from llama import Config, Llama
from plan import LLAMA_70B
from shardprop.torch import capture

# One placement for each mesh dimension: data parallel, then tensor parallel.
PLACEMENTS = {
    "tokens": "S(0),R",
    "embedding.weight": "R,S(0)",
    "*.w[qkv].weight": "R,S(0)",
    "*.wo.weight": "R,S(1)",
    "*.gate.weight": "R,S(0)",
    "*.up.weight": "R,S(0)",
    "*.down.weight": "R,S(1)",
    "output.weight": "R,S(0)",
}

# Sequence parallel: activations are cut along the sequence, and gathered for the matrix products.
MODULE_OUTPUTS = {
    "embedding": "S(0),S(1)",
    "*norm": "S(0),R",
    "*.wo": "S(0),S(1)",
    "*.down": "S(0),S(1)",
}


def placed_graph(
    config: Config = LLAMA_70B, batch: int = 256, length: int = 2048
) -> dict[str, Any]:
    with torch.device("meta"):
        model = Llama(config).to(torch.bfloat16)
        tokens = torch.empty(batch, length, dtype=torch.int64)
    return capture(
        model,
        tokens,
        mesh={"dp": 128, "tp": 8},
        placements=PLACEMENTS,
        module_outputs=MODULE_OUTPUTS,
    )
