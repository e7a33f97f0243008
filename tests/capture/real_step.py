"""Runs a warm training step with PyTorch itself, on a fake process group, and measures it."""

import collections
import contextlib
import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from shardprop.torch._capture.patterns import matching_any
from torch.distributed._tools.mem_tracker import MemTracker
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.debug import _clear_sharding_prop_cache
from torch.distributed.tensor.parallel import loss_parallel, parallelize_module
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import create_selective_checkpoint_contexts

KINDS = {"allgather": "all_gather", "allreduce": "all_reduce", "reducescatter": "reduce_scatter"}
OPTIMIZERS = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "sgd": torch.optim.SGD}


class Collectives(TorchDispatchMode):
    """Of each kind, the count and the bytes of the larger buffers."""

    def __init__(self):
        super().__init__()
        self.counts, self.bytes = collections.Counter(), collections.Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented
        result = op(*args, **(kwargs or {}))
        for word, kind in KINDS.items():
            if "c10d" in op.namespace and word in op.__name__.replace("_", ""):
                tensors = [t for t in tree_leaves((args, result)) if isinstance(t, torch.Tensor)]
                self.counts[kind] += 1
                self.bytes[kind] += max(t.numel() * t.itemsize for t in tensors)
        return result


class Tracker(MemTracker):
    def _track_module_params_and_buffers(self, module, install_grad_hooks=True):
        """The hooks only relabel memory, and fail on frozen parameters."""
        return super()._track_module_params_and_buffers(module, False)


@dataclass
class Measured:
    counts: dict
    bytes: dict
    peak_bytes: int


def save_some_ops():
    products = collections.Counter()

    def policy(context, op, *_, **__):
        if op.__name__ in ("mm.default", "addmm.default"):
            products[context.is_recompute] += 1
            return products[context.is_recompute] % 2 == 1
        return op.__name__.startswith(("_scaled_dot_product", "reduce_scatter"))

    return create_selective_checkpoint_contexts(policy)


def set_up(model, mesh: dict, options: dict[str, Any]):
    """Does what the arguments of `capture` describe."""
    whole = dist.init_device_mesh("cpu", tuple(mesh.values()), mesh_dim_names=tuple(mesh))
    paths = [path for path, _ in model.named_modules()]
    if "tp_plan" in options:
        parallelize_module(model, whole["tp"], options["tp_plan"])
    policy = {"context_fn": save_some_ops} if options.get("selective") else {}
    for path in matching_any(options.get("checkpoint", ()), paths):
        wrapped = checkpoint_wrapper(model.get_submodule(path), preserve_rng_state=False, **policy)
        model.set_submodule(path, wrapped)
    settings = {k: options[k] for k in ("mp_policy", "reshard_after_forward") if k in options}
    data_mesh = whole[tuple(name for name in mesh if name != "tp")]
    for path in [*reversed(matching_any(options["fully_shard"], paths)), ""]:
        fully_shard(model.get_submodule(path), mesh=data_mesh, **settings)


def loss_of(model, inputs, options):
    output = tree_leaves(model(**inputs))[0]
    if "loss" not in options:
        return output.sum()
    labels = torch.zeros(output.shape[:-1].numel(), dtype=torch.int64)
    return F.cross_entropy(output.flatten(0, -2).float(), labels)


@contextlib.contextmanager
def fake_ranks(count):
    _clear_sharding_prop_cache()  # It may hold an equal mesh whose groups are gone.
    dist.init_process_group("fake", rank=0, world_size=count, store=FakeStore())
    try:
        yield
    finally:
        dist.destroy_process_group()


def measure(model, inputs, options, micro_batches=1):
    """`inputs` are those of one rank and one micro-batch."""
    optimizer = OPTIMIZERS[options.get("optimizer", "sgd")](model.parameters())

    def train(after_micro_batch):
        for _ in range(micro_batches):
            with loss_parallel() if options.get("loss_parallel") else contextlib.nullcontext():
                loss_of(model, inputs, options).backward()
            after_micro_batch()
        optimizer.step()
        optimizer.zero_grad()

    train(lambda: None)
    tracker = Tracker()
    tracker.track_external(model, optimizer, *inputs.values())
    with tracker:
        train(tracker.reset_mod_stats)
    with Collectives() as seen:
        train(lambda: None)
    peak = tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"]
    return Measured(dict(seen.counts), dict(seen.bytes), peak)


def run_for_real(make_model, make_inputs, mesh, options):
    with fake_ranks(math.prod(mesh.values())):
        model = make_model()
        set_up(model, mesh, options)
        return measure(model, make_inputs(), options)
