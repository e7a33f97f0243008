"""Compiles models on gloo ranks, without the adapter and with it, and prints how they compare.

usage: compiled.py MODEL:BACKEND...
"""

import json
import sys

import shardprop.torch
import torch
import torch._inductor.config
import torch.distributed as dist
from llama import Config, Llama, tensor_parallel_plan
from torch._dynamo.utils import counters
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import parallelize_module
from torch.fx.experimental.symbolic_shapes import ShapeEnv

VOCABULARY = 64
LENGTHS = (12, 20, 6, 34)


def llama(mesh):
    """Its embedding is parallel over the vocabulary."""
    model = Llama(Config(layers=1, width=16, hidden=24, head_width=4, vocabulary=VOCABULARY))
    parallelize_module(model, mesh, tensor_parallel_plan())
    return model, lambda tokens: model(tokens).full_tensor()


def transformers(_):
    from transformers import AutoConfig, AutoModelForCausalLM
    from transformers.distributed import DistributedConfig

    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "head_dim": 4}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model("llama", vocab_size=VOCABULARY, **sizes, **heads)
    model = AutoModelForCausalLM.from_config(config)
    plan, _, meshes = model.prepare_distribute_model(DistributedConfig(tp_size=2))
    model = model.maybe_distribute_model(model, plan, meshes)
    return model, lambda tokens: model(tokens, use_cache=False).logits


def run(make, backend, mesh):
    torch.compiler.reset()
    counters.clear()
    guards.clear()
    torch.manual_seed(0)
    model, forward = make(mesh)
    compiled, results = torch.compile(forward, backend=backend), []
    for length in LENGTHS:
        tokens = torch.randint(VOCABULARY, (3, length))
        torch._dynamo.maybe_mark_dynamic(tokens, 1)
        logits = compiled(tokens)
        gradients = torch.autograd.grad(logits.square().mean(), list(model.parameters()))
        results += [logits, *(g.to_local() if isinstance(g, DTensor) else g for g in gradients)]
    return results, counters["stats"]["unique_graphs"], guards[0]


def note_guards(env, *args, **kwargs):
    """Notes the lengths that the first graph's guards allow."""
    symbols = [s for s, hint in env.backed_var_to_val.items() if hint == LENGTHS[0]]
    if symbols and not guards:
        sizes = [env.backed_var_to_val | dict.fromkeys(symbols, n) for n in range(2, 100)]
        allowed = (at for at in sizes if all(guard.expr.xreplace(at) for guard in env.guards))
        guards.append([at[symbols[0]] for at in allowed])
    return produce_guards(env, *args, **kwargs)


guards, produce_guards = [], ShapeEnv.produce_guards_verbose
ShapeEnv.produce_guards_verbose = note_guards
torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = False
dist.init_process_group("gloo")
mesh = dist.init_device_mesh("cpu", (2,))
for case in sys.argv[1:]:
    name, backend = case.split(":")
    wanted, stock_graphs, stock_lengths = run(globals()[name], backend, mesh)
    shardprop.torch.install(embedded=True)
    results, graphs, lengths = run(globals()[name], backend, mesh)
    stats = shardprop.torch.stats()
    shardprop.torch.uninstall()
    assert all(map(torch.equal, wanted, results)), f"{case} gives other results"
    report = {"graphs": [stock_graphs, graphs], "lengths": [stock_lengths, lengths]}
    if dist.get_rank() == 0:
        print(json.dumps(report | stats), flush=True)
dist.destroy_process_group()
