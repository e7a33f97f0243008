"""Between DTensors and a rank's own tensors, below autograd."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._redistribute import redistribute_local_tensor
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

with_aliasing: Callable[[OpOverload, Args, Kwargs, Any], Any] = return_and_correct_aliasing


def dtensors_in(*values: object) -> list[DTensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, DTensor)]


def by_name(op: OpOverload, args: Args, kwargs: Kwargs) -> Kwargs:
    """Every argument of the call."""
    parameters = op._schema.arguments
    defaults = {p.name: p.default_value for p in parameters[len(args) :]}
    return {p.name: arg for p, arg in zip(parameters, args, strict=False)} | defaults | kwargs


def call_by_name(op: OpOverload, named: Kwargs) -> Any:
    parameters = op._schema.arguments
    args = [named[p.name] for p in parameters if not p.kwarg_only]
    return op(*args, **{p.name: named[p.name] for p in parameters if p.kwarg_only})


def written_by(op: OpOverload, args: Args, kwargs: Kwargs) -> list[DTensor]:
    named = by_name(op, args, kwargs)
    names = [p.name for p in op._schema.arguments if p.is_write]
    if op.overloadpacket is torch.ops.aten.native_batch_norm and named["training"]:
        names += ["running_mean", "running_var"]  # which its schema does not admit
    return dtensors_in([named[name] for name in names])


def is_replicated(tensor: DTensor) -> bool:
    sizes = tensor.device_mesh.shape
    return all(p.is_replicate() or n == 1 for p, n in zip(tensor.placements, sizes, strict=True))


def replicas(mesh: Any) -> tuple[Placement, ...]:
    return (Replicate(),) * int(mesh.ndim)


def local_under(tensor: DTensor, placements: Sequence[Placement]) -> torch.Tensor:
    wanted = DTensorSpec(tensor.device_mesh, tuple(placements), tensor._spec.tensor_meta)
    return redistribute_local_tensor(tensor._local_tensor.resolve_conj(), tensor._spec, wanted)


def with_spec(local: torch.Tensor, spec: DTensorSpec) -> DTensor:
    return DTensor(local, spec, requires_grad=False)


def as_replicated(local: torch.Tensor, mesh: Any) -> DTensor:
    meta = TensorMeta(local.shape, local.stride(), local.dtype)
    return with_spec(local, DTensorSpec(mesh, replicas(mesh), meta))


def gathered(tensor: DTensor) -> DTensor:
    mesh = tensor.device_mesh
    return (
        tensor
        if is_replicated(tensor)
        else as_replicated(local_under(tensor, replicas(mesh)), mesh)
    )


def can_store(tensor: DTensor) -> bool:
    partials = [p for p in tensor.placements if p.is_partial()]
    return all(type(p) is Partial and p.reduce_op in ("sum", "avg", "max", "min") for p in partials)


def store(whole: DTensor, tensor: DTensor) -> None:
    """Writes the rank's part of a replicated tensor. Of a sum, the first part is the whole."""
    shards = [Replicate() if p.is_partial() else p for p in tensor.placements]
    meta, as_order = tensor._spec.tensor_meta, tensor._spec.use_strided_shard_as_shard_order
    spec = DTensorSpec(
        tensor.device_mesh, tuple(shards), meta, use_strided_shard_as_shard_order=as_order
    )
    tensor._local_tensor.copy_(redistribute_local_tensor(whole._local_tensor, whole._spec, spec))
    for placement, rank in zip(
        tensor.placements, tensor.device_mesh.get_coordinate() or (), strict=True
    ):
        if rank and placement == Partial():
            tensor._local_tensor.zero_()


@contextlib.contextmanager
def seeing_conjugates() -> Iterator[None]:
    """Below a tensor subclass, PyTorch ignores the conjugate views that a kernel itself makes."""
    keys, exclude = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with exclude(keys.Conjugate, False), exclude(keys.Negative, False):
        yield
