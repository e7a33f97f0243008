"""Sets up native/op_info.c, which unwraps the usual call's DTensors without running Python."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor, _dispatch
from torch.distributed.tensor._op_schema import OpInfo, OpSchema

from shardprop import _native
from shardprop.torch._dynamo import hide_from_dynamo

SCHEMA_MAKER = (OpSchema, torch._C._DTensor_OpSchema_post_init)


class Parts(NamedTuple):
    """native/op_info.c has the same fields."""

    dtensor_class: type
    tensor_class: type
    op_info_class: type
    schema_maker: tuple[Any, ...]
    schema_infos: dict[Any, Any]
    single_dim_schema_infos: dict[Any, Any]
    tree_spec_of: Callable[..., object]
    stock: Callable[..., OpInfo]


@functools.lru_cache(256)
@hide_from_dynamo
def _tree_spec_of(*lengths: int | None) -> object:
    """Takes the length of each argument that is a list."""
    args = tuple(0 if length is None else [0] * length for length in lengths)
    return _dispatch.pytree.tree_structure(args)  # type: ignore[attr-defined]


def unwrapper(dispatcher: Any) -> Callable[..., OpInfo]:
    propagator = dispatcher.sharding_propagator
    parts = Parts(
        DTensor,
        torch.Tensor,
        OpInfo,
        SCHEMA_MAKER,
        propagator.op_to_schema_info,
        propagator.op_to_schema_info_for_single_dim_strategy,
        _tree_spec_of,
        dispatcher.unwrap_to_op_info,
    )
    return _native.unwrapper(parts)
