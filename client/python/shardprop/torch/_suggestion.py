"""The schema by which DTensor redistributes a call's inputs and rewrites it for this rank."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import OpSchema, tree_leaves  # type: ignore[attr-defined]


def _replace_specs(value: Any, specs: Iterator[DTensorSpec]) -> Any:
    if type(value) is DTensorSpec:
        return next(specs)
    if isinstance(value, list | tuple) and DTensorSpec in map(type, value):
        items = [next(specs) if type(item) is DTensorSpec else item for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value


def with_inputs(schema: OpSchema, inputs: list[DTensorSpec], by_element: bool) -> OpSchema:
    specs = iter(inputs)
    args = [_replace_specs(arg, specs) for arg in schema.args_schema]
    if not by_element and schema.schema_info is not None and schema.schema_info.needs_pytree:
        args = tree_leaves(args)
    return OpSchema(schema.op, tuple(args), schema.kwargs_schema)


@functools.cache
def _op_named(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)


def with_local_call(schema: OpSchema, op_name: str, local_call: dict[str, Any]) -> OpSchema:
    # Only sizes and dimensions are ever rewritten. The rest keep their own Python objects.
    args = [
        arg if type(arg) in (int, tuple) else schema.args_schema[i]
        for i, arg in enumerate(local_call["args"])
    ]
    if local_call["op"] == op_name:
        return OpSchema(schema.op, tuple(args), schema.kwargs_schema)
    return OpSchema(_op_named(local_call["op"]), tuple(args), {})
