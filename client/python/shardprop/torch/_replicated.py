"""Runs an op that nothing can shard on whole tensors, on every rank."""

from typing import Any, NoReturn

import torch
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_leaves, tree_map_only

from shardprop.torch import _local
from shardprop.torch._corrections import Unplaceable, explain_limit
from shardprop.torch._report import Counts

# These see how a tensor lies in its storage, which gathering changes.
_STORAGE_OPS = ("set_", "set.", "resize", "_resize", "_reshape_alias", "is_set_to", "record_stream")


def fills_own_storage(op: OpOverload, args: _local.Args, kwargs: _local.Kwargs) -> bool:
    """Whether as_strided and its like find the same elements in a contiguous copy."""
    has_offset = _local.by_name(op, args, kwargs)["storage_offset"] is not None
    return bool(args[0].is_contiguous() and not (has_offset and args[0]._base is not None))


def may_run_replicated(op: OpOverload, args: _local.Args, kwargs: _local.Kwargs) -> bool:
    unfit = {torch.Tag.nondeterministic_seeded, torch.Tag.inplace_view}
    return (
        op.namespace == "aten"
        and not (op.is_view or unfit.intersection(op.tags) or op.__name__.startswith(_STORAGE_OPS))
        and (not op.__name__.startswith("as_strided") or fills_own_storage(op, args, kwargs))
    )


def _refuse(refusal: Exception, detail: str | None = None) -> NoReturn:
    error = refusal.dtensors_error() if isinstance(refusal, Unplaceable) else refusal
    if detail:
        explain_limit(error, detail)
    raise error from error.__cause__


class Replicator:
    def __init__(self, counts: Counts, gather_limit: int) -> None:
        self._counts, self._limit = counts, gather_limit

    def admit(self, op: OpOverload, tensors: list[DTensor], refusal: Exception) -> None:
        """Raises the refusal if gathering these is too much, and else says that it is done."""
        size = sum(t.numel() * t.itemsize for t in tensors if not _local.is_replicated(t))
        if size > self._limit or not self._limit:
            _refuse(
                refusal,
                f"to run {op} replicated would gather {size} bytes; gather_limit is {self._limit}",
            )
        why = "no strategy fits these placements"
        self._counts.note_correction(op, "replicated" if size else "refusal", why, size)

    def run(
        self, op: OpOverload, args: _local.Args, kwargs: _local.Kwargs, refusal: Exception
    ) -> Any:
        """What the op writes to keeps its placements. Where it cannot, the refusal is raised."""
        tensors = list({id(t): t for t in _local.dtensors_in(args, kwargs)}.values())
        mesh, written = tensors[0].device_mesh, _local.written_by(op, args, kwargs)
        is_here = all(t.device_mesh == mesh for t in tensors) and mesh.get_coordinate() is not None
        if not (
            is_here and may_run_replicated(op, args, kwargs) and all(map(_local.can_store, written))
        ):
            _refuse(refusal)
        self.admit(op, tensors, refusal)

        wholes = {id(t): _local.gathered(t) for t in tensors}
        if op.__name__.startswith("as_strided"):
            dense = wholes[id(args[0])]._local_tensor.clone(memory_format=torch.contiguous_format)
            wholes[id(args[0])] = _local.as_replicated(dense, mesh)
        args, kwargs = tree_map_only(DTensor, lambda t: wholes[id(t)]._local_tensor, (args, kwargs))
        with _local.seeing_conjugates():
            results = op(*args, **kwargs)
        made = [leaf for leaf in tree_leaves(results) if isinstance(leaf, torch.Tensor)]
        resized = any(t.shape != wholes[id(t)]._local_tensor.shape for t in written)
        if resized or any(t.layout != torch.strided or t.is_quantized or t.is_nested for t in made):
            _refuse(refusal)
        for tensor in written:
            if wholes[id(tensor)] is not tensor:
                _local.store(wholes[id(tensor)], tensor)
        targets = {id(wholes[id(tensor)]._local_tensor): tensor for tensor in written}

        def wrapped(local: torch.Tensor) -> DTensor:
            return targets[id(local)] if id(local) in targets else _local.as_replicated(local, mesh)

        return tree_map_only(torch.Tensor, wrapped, results)
