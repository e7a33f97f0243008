"""Remembers answers for symbolic sizes, which DTensor works out anew each time."""

from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import OpSchema, OutputSharding
from torch.distributed.tensor.placement_types import _MaskPartial, _StridedShard
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols


class _Unkeyed(Exception):
    pass


def _key(value: Any) -> Any:
    kind = type(value)
    if kind is DTensorSpec:
        placements = _key(value.placements), value.use_strided_shard_as_shard_order
        # Each pass of the compiler has its own wrapper of a mesh, which outputs must hold too.
        return id(value.mesh), placements, value.shard_order, _key(value.tensor_meta)
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        # The expression is that after replacements, so a symbol that is replaced later misses.
        if free_unbacked_symbols(value):
            raise _Unkeyed  # An op may make new ones, and a check may narrow those it was given.
        return kind, value.node.expr
    if kind is _MaskPartial:
        raise _Unkeyed  # Each lookup in a graph needs a buffer of its own.
    if kind is _StridedShard:
        return kind, value.dim, _key(value.split_factor)
    if isinstance(value, torch.Tensor):
        raise _Unkeyed
    return kind, repr(value) if kind is float else value


def remembered(shape_env: Any, schema: OpSchema, answer: Callable[[], Any]) -> Any:
    """The first answer has installed the guards for the others."""
    try:
        arguments = _key((schema.args_schema, tuple(schema.kwargs_schema.items())))
        key = schema.op, arguments, torch.get_default_dtype(), shape_env._suppress_guards_tls()
        # Answers refer to the environment, so only it can hold them without being kept alive.
        # PyTorch leaves this attribute out where it compares or pickles one.
        answers = shape_env.fake_tensor_cache.setdefault(__name__, {})
        known = answers.get(key)
    except (_Unkeyed, TypeError):
        return answer()
    if known:
        return known[0]
    sharding: OutputSharding = answer()
    try:
        _key(sharding.output_spec)
    except _Unkeyed:
        return sharding
    answers[key] = sharding, schema  # which keeps the meshes' addresses taken
    return sharding
