"""Compares a rebuilt answer with DTensor's own."""

from typing import Any

import torch
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema, OutputSharding


def _at_hint(size: Any) -> Any:
    """Two expressions for one size may differ, and comparing them would add a guard."""
    if not isinstance(size, torch.SymInt):
        return size
    return size.node.hint if size.node.has_hint() else str(size)


def _promised_strides(meta: TensorMeta) -> list[int | None]:
    """Where a stride says nothing about the layout, PyTorch's own kernels disagree on it."""
    shape, strides = list(map(_at_hint, meta.shape)), list(map(_at_hint, meta.stride))
    if 0 in shape:
        return []
    tells_channels_last = len(shape) in (4, 5) and strides[1] == 1
    pairs = zip(shape, strides, strict=True)
    return [stride if size != 1 or tells_channels_last else None for size, stride in pairs]


def essence(answer: Any) -> Any:
    """Plain values that are equal just if two answers make DTensor do the same."""
    buffers: dict[int, int] = {}

    def placement(value: Any) -> str:
        if not hasattr(value, "mask_buffer"):
            return repr(value)
        return f"{value!r} with buffer {buffers.setdefault(id(value.mask_buffer), len(buffers))}"

    def walk(value: Any) -> Any:
        if isinstance(value, OutputSharding):
            suggestion = value.redistribute_schema if value.needs_redistribute else None
            rewrites = value.use_val_from_redistribute_schema
            return {"outputs": walk(value.output_spec), "call": walk(suggestion), "local": rewrites}
        if isinstance(value, OpSchema):
            return [str(value.op), *walk(value.args_schema)]
        if isinstance(value, DTensorSpec):
            placements = [placement(each) for each in value.placements]
            return [walk(value.tensor_meta), placements, walk(value.shard_order), value.mesh]
        if isinstance(value, TensorMeta):
            return [list(map(_at_hint, value.shape)), _promised_strides(value), value.dtype]
        if isinstance(value, list | tuple):
            return [walk(item) for item in value]
        return repr(_at_hint(value))

    return walk(answer)
