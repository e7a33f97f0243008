"""Trains small Llama and Qwen3 models under Transformers' own tensor-parallel and FSDP2 plans."""

import json

import torch
import torch.distributed as dist
from train import counting_tokens
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.distributed import DistributedConfig

VOCABULARY = 128
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
}

dist.init_process_group("gloo")
for name in ("llama", "qwen3"):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **SIZES))
    plan, _, meshes = model.prepare_distribute_model(DistributedConfig(tp_size=2, fsdp_size=2))
    model = model.maybe_distribute_model(model, plan, meshes)
    assert model.model.layers[0].mlp.up_proj.weight.device_mesh.shape == (2, 2)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, foreach=name == "llama")
    torch.manual_seed(dist.get_rank() // 2)
    tokens = counting_tokens(12, VOCABULARY)
    for length in (10, 12, 12):
        loss = model(tokens[:, :length], labels=tokens[:, :length]).loss
        loss.backward()
        for ndim in (1, 2):  # DTensor cannot stack norms from different meshes.
            parameters = [p for p in model.parameters() if p.device_mesh.ndim == ndim]
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if dist.get_rank() == 0:
            print(json.dumps({"model": name, "loss": loss.item()}), flush=True)
dist.destroy_process_group()
