"""The usual miss runs in C, and must make the very objects that the general way does."""

import gc
import sys

import pytest
import torch
from torch.distributed.tensor import DTensor, Replicate, Shard

from tests.adapter.tensors import sharded

pytestmark = pytest.mark.each_release

DISPATCHER = DTensor._op_dispatcher
R, S0, S1 = Replicate(), Shard(0), Shard(1)
aten = torch.ops.aten

# Each takes two matrices, and gives an op, its arguments and its keywords.
CALLS = {
    "tensors": lambda a, b: (aten.mul.Tensor, (a, b), {}),
    "inputs move": lambda a, b: (aten.mm.default, (a, b), {}),
    "a number first": lambda a, b: (aten.pow.Scalar, (2.5, a), {}),
    "sizes": lambda a, b: (aten.view.default, (a, [6, 2, 3]), {}),
    "sizes and a fill": lambda a, b: (aten.new_full.default, (a, [6, 6], 1.5), {}),
    "another local op": lambda a, b: (aten.squeeze.default, (a.unsqueeze(1),), {}),
    "a dtype": lambda a, b: (aten.to.dtype, (a, torch.int8), {}),
    "keywords": lambda a, b: (aten.zeros_like.default, (a,), {"dtype": torch.int8}),
    "a list": lambda a, b: (aten.cat.default, ([a, b], 1), {}),
    "lists": lambda a, b: (aten._foreach_div.ScalarList, ([a, b], [2, 0.5]), {}),
    "an empty list": lambda a, b: (aten.sum.dim_IntList, (a, [], True), {}),
    "holes": lambda a, b: (aten.index.Tensor, (a, [None, b.long()]), {}),
    "a list and a dtype": lambda a, b: (aten._foreach_norm.Scalar, ([a, b], 2, torch.float64), {}),
    "a tuple": lambda a, b: (aten.cat.default, ((a, b),), {}),
    "a plain tensor": lambda a, b: (aten.add.Tensor, (torch.tensor(1.0), a), {}),
    "a plain tensor in a list": lambda a, b: (
        aten._foreach_mul.List,
        ([a], [torch.tensor(1.0)]),
        {},
    ),
    "out": lambda a, b: (aten.neg.out, (a,), {"out": b}),
}


def call_named(name, mesh):
    return CALLS[name](sharded(mesh, (6, 6), S0, R), sharded(mesh, (6, 6), R, S1))


def fields(value):
    """DTensor's own comparisons leave fields out, and take a list for a tuple."""
    if isinstance(value, torch.Tensor):
        return id(value)
    if isinstance(value, list | tuple):
        return type(value), [*map(fields, value)]
    if isinstance(value, dict):
        return {key: fields(item) for key, item in value.items()}
    if type(value).__name__ in ("OpInfo", "OpSchema", "OutputSharding"):
        return type(value), fields(vars(value))
    return type(value), value


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_unwrapped_as_dtensor_does(adapter, mesh, name):
    adapter.install(embedded=True)
    call = call_named(name, mesh)
    stock = type(DISPATCHER).unwrap_to_op_info(DISPATCHER, *call)
    assert fields(DISPATCHER.unwrap_to_op_info(*call)) == fields(stock)


def test_a_call_without_a_dtensor_gets_dtensors_error(adapter):
    adapter.install(embedded=True)
    with pytest.raises(AssertionError, match="found no DeviceMesh"):
        DISPATCHER.unwrap_to_op_info(op_call=aten.ones.default, args=([2],), kwargs={})
    with pytest.raises(AssertionError, match="found no DeviceMesh"):
        DISPATCHER.unwrap_to_op_info(aten.ones.default, ([2],), {})


@pytest.mark.parametrize("name", CALLS)
def test_an_ops_later_misses_are_answered_as_its_first(adapter, mesh, name):
    schema = DISPATCHER.unwrap_to_op_info(*call_named(name, mesh)).schema
    adapter.install(embedded=True)
    first, later = map(
        DISPATCHER.sharding_propagator.propagate_op_sharding_non_cached, [schema] * 2
    )
    assert adapter.stats()["served"] == {"native": 2}
    assert fields(later) == fields(first)


@pytest.mark.parametrize("name", ["tensors", "sizes", "keywords", "lists", "out"])
def test_it_keeps_no_objects_and_no_references(adapter, mesh, name):
    adapter.install(embedded=True)
    op, args, kwargs = call_named(name, mesh)
    first = args[0][0] if isinstance(args[0], list) else args[0]
    shared = [op, args, kwargs, *args, first._spec, first._local_tensor, mesh, None, True, False]

    def counts_after(calls):
        for _ in range(calls):
            schema = DISPATCHER.unwrap_to_op_info(op, args, kwargs).schema
            DISPATCHER.sharding_propagator.propagate_op_sharding_non_cached(schema)
        gc.collect()
        return [sys.getallocatedblocks(), *map(sys.getrefcount, shared)]

    (blocks_before, *references_before), (blocks, *references) = map(counts_after, (10, 1000))
    assert blocks < blocks_before + 400  # what earlier tests left may still be freed meanwhile
    assert references == pytest.approx(references_before, abs=400)
