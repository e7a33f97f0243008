"""Puts stored calls on random meshes. tests/releases/store_calls.py writes the calls."""

import json
import math
import random
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch._prims_common import make_contiguous_strides_for
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor.placement_types import Placement, _StridedShard

from shardprop.torch._placements import parse

PARTIALS = ("P(sum)", "P(sum)", "P(avg)", "P(max)", "P(min)") * 3 + ("P(product)", "_NormP(2)")
MESH_SIZES = (1, 2, 2, 2, 2, 2, 3, 4, 4, 8)


class Call(NamedTuple):
    """Its tensors are TensorMetas, or once it is placed DTensorSpecs."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def map(self, kind: type, convert: Callable[[Any], Any]) -> "Call":
        def visit(value: Any) -> Any:
            if isinstance(value, kind):
                return convert(value)
            return list(map(visit, value)) if type(value) in (list, tuple) else value

        return Call(tuple(map(visit, self.args)), {k: visit(v) for k, v in self.kwargs.items()})

    def specs(self) -> list[DTensorSpec]:
        found: list[DTensorSpec] = []
        self.map(DTensorSpec, found.append)
        return found


def _read_value(fields: dict[str, Any]) -> Any:
    match fields:
        case {"tensor": [dtype, size, *stride]}:
            strides = tuple(stride[0] if stride else make_contiguous_strides_for(size))
            return TensorMeta(torch.Size(size), strides, getattr(torch, dtype))
        case {"constant": name}:
            return getattr(torch, name)
        case {"on_device": name}:
            return torch.device(name)
        case {"complex": parts}:
            return complex(*parts)
    return fields


def read_calls(text: str) -> list[Call]:
    return [Call(tuple(args), kwargs) for args, kwargs in json.loads(text, object_hook=_read_value)]


@cache
def mesh_of(device: str, shape: tuple[int, ...], rank: int, devices_per_host: int) -> DeviceMesh:
    """Its first name is its devices_per_host, since DTensor's caches tell meshes by their names."""
    names = (str(devices_per_host), *(f"{rank}.{dim}" for dim in range(1, len(shape))))
    ranks = torch.arange(math.prod(shape)).view(shape)
    return DeviceMesh(device, ranks, mesh_dim_names=names, _init_backend=False, _rank=rank)


def devices_per_host(mesh: DeviceMesh) -> int:
    return int((mesh.mesh_dim_names or ())[0])


def spec_of(
    meta: TensorMeta, mesh: DeviceMesh, placements: tuple[Placement, ...], as_order: bool
) -> DTensorSpec:
    as_order = as_order and any(isinstance(each, _StridedShard) for each in placements)
    return DTensorSpec(mesh, placements, meta, use_strided_shard_as_shard_order=as_order)


class Draw(random.Random):
    def mesh(self, device: str, ndim: int) -> DeviceMesh:
        shape = tuple(self.choices(MESH_SIZES, k=ndim))
        rank = self.choice((0, math.prod(shape) - 1))
        return mesh_of(device, shape, rank, self.choice((2, 8)))

    def placement(self, ndim: int, strided: float) -> str:
        roll = self.random()
        if roll < 0.55 and ndim:
            dim = self.randrange(ndim)
            return f"_S({dim},{self.choice((2, 2, 4))})" if self.random() < strided else f"S({dim})"
        return "R" if roll < 0.7 else self.choice(PARTIALS)

    def placed(self, call: Call, mesh: DeviceMesh, strided: float, as_order: bool) -> Call:
        """`strided` is the share of shards that are. Tensors often agree, as they do in models."""
        agreement = self.choice((0.2, 0.7, 1))
        previous: list[Any] = [None] * mesh.ndim

        def place(meta: TensorMeta) -> DTensorSpec:
            for m, last in enumerate(previous):
                fits = last is not None and getattr(last, "dim", -1) < len(meta.shape)
                if not fits or self.random() > agreement:
                    previous[m] = parse(self.placement(len(meta.shape), strided))
            return spec_of(meta, mesh, tuple(previous), as_order)

        return call.map(TensorMeta, place)

    def reordered(self, call: Call) -> Call:
        """The call with its tensors in other memory orders."""

        def reorder(meta: TensorMeta) -> TensorMeta:
            inside_out = list(reversed(range(len(meta.shape))))
            if self.random() < 0.5:
                self.shuffle(inside_out)
            elif self.random() < 0.5:
                inside_out.sort(key=lambda dim: dim != 1)  # channels-last
            stride, step = [0] * len(meta.shape), 1
            for dim in inside_out:
                stride[dim] = step
                step *= max(meta.shape[dim], 1)
            return meta._replace(stride=tuple(stride))

        return call.map(TensorMeta, reorder)
