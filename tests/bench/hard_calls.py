"""The calls on which stock DTensor's search takes longest. They run in a process of their own."""

import contextlib
import json
import math
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any
from unittest import mock

import shardprop.torch
import torch
from shardprop.torch._placements import parse
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard, _redistribute
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor.placement_types import _StridedShard

PROPAGATOR = DTensor._op_dispatcher.sharding_propagator


@dataclass
class HardCall:
    what: str
    request: dict[str, Any]
    stock_seconds: float
    stopped: bool


class _OutOfTime(BaseException):
    """Not an Exception, which DTensor would catch."""


def _spec(
    size: list[int],
    placements: list[Placement],
    shape: list[int] | None = None,
    dtype: torch.dtype = torch.bfloat16,
) -> DTensorSpec:
    shape = shape or [2] * len(placements)
    ranks = torch.arange(math.prod(shape)).view(shape)
    mesh = DeviceMesh("cuda", ranks, _init_backend=False, _rank=0)
    tensor = torch.empty(size, dtype=dtype, device="meta")
    meta = TensorMeta(tensor.shape, tensor.stride(), tensor.dtype)
    return DTensorSpec(mesh, tuple(placements), meta, use_strided_shard_as_shard_order=False)


def _schema(op: Any, *args: object) -> OpSchema:
    infos = PROPAGATOR.op_to_schema_info_for_single_dim_strategy | PROPAGATOR.op_to_schema_info
    return OpSchema(op, args, {}, schema_info=infos.get(op))


def _schema_of(request: dict[str, Any]) -> OpSchema:
    def argument(value: Any) -> object:
        if not isinstance(value, dict):
            return value
        placements, dtype = [*map(parse, value["placements"])], getattr(torch, value["dtype"])
        return _spec(value["size"], placements, request["meshes"][0]["shape"], dtype)

    return _schema(attrgetter(request["op"])(torch.ops), *map(argument, request["args"]))


def _bmm(length: int, mesh_dims: int, moves: bool) -> OpSchema:
    """Attention's scores, after a view has folded sharded heads into a sharded batch."""
    folded: list[Placement] = [Shard(0), *[_StridedShard(0, split_factor=2)] * (mesh_dims - 1)]
    other: list[Placement] = [Shard(2), *folded[1:]] if moves else folded
    operands = _spec([64, length, 128], folded), _spec([64, 128, length], other)
    return _schema(torch.ops.aten.bmm.default, *operands)


def _attention(length: int, mesh_dims: int, moves: bool, last: Placement) -> OpSchema:
    size = [16, 32, length, 128]
    query = _spec(size, [*(Shard(2 * dim // mesh_dims) for dim in range(mesh_dims - 1)), last])
    key = _spec(size, [Replicate(), Shard(2), *query.placements[2:]]) if moves else query
    op = torch.ops.aten._scaled_dot_product_flash_attention.default
    return _schema(op, query, key, key, 0.0, True)


KINDS: list[tuple[str, Callable[[int, int, bool], OpSchema], int]] = [
    ("`_S` bmm", _bmm, 2),
    ("`_S` bmm", _bmm, 3),
    ("attention", partial(_attention, last=Shard(1)), 4),
    ("`_S` attention", partial(_attention, last=_StridedShard(1, split_factor=2)), 4),
]


def _stop(*_: object) -> None:
    raise _OutOfTime


def _timed(schema: OpSchema, limit: float) -> tuple[float, bool]:
    _redistribute.clear_redistribute_planner_cache()
    signal.signal(signal.SIGALRM, _stop)
    start = time.perf_counter()
    try:
        # It repeats, because an exception that is raised in a finalizer is dropped.
        signal.setitimer(signal.ITIMER_REAL, limit, 0.5)
        PROPAGATOR.propagate_op_sharding_non_cached(schema)
        return time.perf_counter() - start, False
    except _OutOfTime:
        return limit, True
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _record(schema: OpSchema, limit: float) -> Any:
    with tempfile.NamedTemporaryFile() as file:
        shardprop.torch.install(embedded=True, record=file.name)
        _timed(schema, limit)
        shardprop.torch.uninstall()
        return json.loads(file.readline())


@contextlib.contextmanager
def _warmed_up() -> Iterator[None]:
    with mock.patch.object(torch.cuda, "device_count", lambda: 8):
        for _, make, _ in KINDS:  # DTensor's first calls import modules
            _timed(make(64, 1, False), 60)
        yield


def measure(limit: float) -> list[HardCall]:
    calls: list[HardCall] = []
    with _warmed_up():
        for name, make, mesh_dims in KINDS:
            for moves in (False, True):
                schema = make(1024 + 128 * len(calls), mesh_dims, moves)
                what = f"{name}, {mesh_dims}-D mesh, {'inputs move' if moves else 'nothing moves'}"
                calls.append(HardCall(what, _record(schema, limit), *_timed(schema, limit)))
    return calls


def measure_requests(requests: dict[str, dict[str, Any]], limit: float) -> list[HardCall]:
    with _warmed_up():
        return [
            HardCall(what, request, *_timed(_schema_of(request), limit))
            for what, request in requests.items()
        ]
