"""Runs an op that nothing can shard on whole tensors, on every rank."""

from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_leaves, tree_map_only

from shardprop.torch import _local
from shardprop.torch._corrections import explain_limit
from shardprop.torch._report import Counts

# These see how a tensor lies in its storage, which gathering changes.
_STORAGE_OPS = ("as_strided", "set_", "set.", "resize", "_reshape_alias", "is_set_to", "record_stream")


def may_run_replicated(op: OpOverload) -> bool:
    unfit = {torch.Tag.nondeterministic_seeded, torch.Tag.inplace_view}
    return (
        op.namespace == "aten"
        and not (op.is_view or unfit.intersection(op.tags))
        and not op.__name__.startswith(_STORAGE_OPS)
    )


class Replicator:
    def __init__(self, counts: Counts, gather_limit: int) -> None:
        self._counts, self._limit = counts, gather_limit

    def admit(self, op: OpOverload, tensors: list[DTensor], refusal: Exception) -> None:
        """Raises the refusal if gathering these is too much, and else says that it is done."""
        size = sum(t.numel() * t.itemsize for t in tensors if not _local.is_replicated(t))
        if size > self._limit or not self._limit:
            detail = f"to run {op} replicated would gather {size} bytes; gather_limit is {self._limit}"
            explain_limit(refusal, detail)
            raise refusal
        why = "DTensor has no strategy for this call"
        self._counts.note_correction(op, "replicated" if size else "refusal", why, size)

    def run(self, op: OpOverload, args: _local.Args, kwargs: _local.Kwargs, refusal: Exception) -> Any:
        """Raises the refusal where this cannot be done."""
        tensors = _local.dtensors_in(args, kwargs)
        mesh = tensors[0].device_mesh
        if any(t.device_mesh != mesh for t in tensors) or mesh.get_coordinate() is None:
            raise refusal
        written = _local.written_by(op, args, kwargs)
        if not all(map(_local.is_replicated, written)):
            way_out = "redistribute what it writes to Replicate first, or use the functional op"
            refusal.args = (f"{refusal}\nshardprop: {op} can only run replicated; {way_out}.",)
            raise refusal
        self.admit(op, tensors, refusal)

        def whole(tensor: DTensor) -> torch.Tensor:
            if _local.is_replicated(tensor):
                return tensor._local_tensor
            return _local.local_under(tensor, _local.replicas(mesh))

        args, kwargs = tree_map_only(DTensor, whole, (args, kwargs))
        results = op(*args, **kwargs)
        made = [leaf for leaf in tree_leaves(results) if isinstance(leaf, torch.Tensor)]
        resized = any(t.shape != t._local_tensor.shape for t in written)
        if resized or any(t.layout != torch.strided or t.is_quantized or t.is_nested for t in made):
            raise refusal
        targets = {id(tensor._local_tensor): tensor for tensor in written}

        def wrapped(local: torch.Tensor) -> DTensor:
            return targets[id(local)] if id(local) in targets else _local.as_replicated(local, mesh)

        return tree_map_only(torch.Tensor, wrapped, results)
