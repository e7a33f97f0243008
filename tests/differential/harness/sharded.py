"""Random meshes and placements, and DTensor's answer under them."""

import contextlib
import math
from dataclasses import dataclass
from functools import cache
from unittest import mock

import torch
from torch.distributed.device_mesh import DeviceMesh, _mesh_resources
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, _redistribute
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor._ops._math_ops import _NormPartial
from torch.distributed.tensor._utils import compute_local_shape_and_global_offset
from torch.distributed.tensor.placement_types import _MaskPartial, _StridedShard

from .calls import Call, encode, torch_name

PROPAGATOR = DTensor._op_dispatcher.sharding_propagator


@dataclass(frozen=True)
class Mesh:
    shape: tuple
    coordinate: tuple
    devices_per_host: int = 8
    device: str = "cpu"

    def encoded(self):
        return vars(self) | {"shape": list(self.shape), "coordinate": list(self.coordinate)}


@cache
def device_mesh(mesh):
    ranks = torch.arange(math.prod(mesh.shape)).view(mesh.shape)
    # DTensor caches by mesh, so meshes that give different answers must not compare equal.
    names = tuple(f"{mesh}.{d}" for d in range(len(mesh.shape)))
    rank = int(ranks[mesh.coordinate])
    return DeviceMesh(mesh.device, ranks, mesh_dim_names=names, _init_backend=False, _rank=rank)


def draw_mesh(draw, device="cpu", ndim=None):
    ndim = ndim or draw.choice((1, 1, 1, 1, 2, 2, 2, 2, 2, 3))
    shape = tuple(draw.choice((1, 2, 2, 2, 2, 2, 3, 4, 4)) for _ in range(ndim))
    coordinate = tuple(draw.randrange(n) for n in shape)
    return Mesh(shape, coordinate, draw.choice((1, 4, 8)), device)


def draw_placement(draw, ndim, strided):
    roll = draw.random()
    if roll < 0.5 and ndim:
        dim = draw.randrange(ndim)
        strided = strided and draw.chance()
        return _StridedShard(dim, split_factor=draw.choice((2, 2, 4))) if strided else Shard(dim)
    if roll < 0.77:
        return Replicate()
    if roll < 0.78:
        return _NormPartial(2)
    return Partial(draw.choice(("sum",) * 6 + ("avg", "avg", "max", "max", "min", "product")))


def spec_of(tensor, mesh, placements, strided_as_order=True):
    strided = any(isinstance(p, _StridedShard) for p in placements)
    meta = TensorMeta(tensor.shape, tensor.stride(), tensor.dtype)
    order = {"use_strided_shard_as_shard_order": strided and strided_as_order}
    return DTensorSpec(device_mesh(mesh), tuple(placements), meta, **order)


def draw_specs(draw, call, mesh):
    """The call with a spec for each tensor. Tensors often agree, as they do in models."""
    strided = draw.chance(0.15)
    # Otherwise DTensor plans by a graph search, which takes minutes on three dimensions.
    as_order = len(mesh.shape) > 2 or draw.chance(0.6)
    agreement, previous = draw.choice((0.2, 0.6, 0.95)), [None] * len(mesh.shape)

    def spec(tensor):
        for m, p in enumerate(previous):
            if p is None or getattr(p, "dim", -1) >= tensor.ndim or not draw.chance(agreement):
                previous[m] = draw_placement(draw, tensor.ndim, strided)
        return spec_of(tensor, mesh, previous, as_order)

    return call.map(spec)


def placement_text(p):
    if type(p) is _StridedShard:
        return f"_S({p.dim},{p.split_factor})"
    if type(p) is _MaskPartial:
        shape = ",".join(map(str, p.offset_shape))
        return f"MaskP({p.reduce_op},[{shape}],{p.offset_dim})"
    return f"_NormP({p.norm_type:g})" if type(p) is _NormPartial else str(p)


def placed(spec, meshes):
    strided = any(isinstance(p, _StridedShard) for p in spec.placements)
    return {
        "placements": [placement_text(p) for p in spec.placements],
        "mesh": [device_mesh(mesh) for mesh in meshes].index(spec.mesh),
        "strided_as_order": spec.use_strided_shard_as_shard_order or not strided,
    }


def described(spec, meshes):
    size, stride, dtype = spec.tensor_meta
    layout = {"size": list(size), "stride": list(stride), "dtype": torch_name(dtype)}
    return layout | placed(spec, meshes)


def described_output(spec, meshes):
    if spec is None:
        return None
    local, _ = compute_local_shape_and_global_offset(spec.shape, spec.mesh, spec.placements, True)
    return described(spec, meshes) | {"local_size": list(local)}


@contextlib.contextmanager
def as_fresh_process(mesh):
    """The planner keeps the strided shards that it has seen, which can change its answer."""
    _redistribute.clear_redistribute_planner_cache()
    _redistribute._gen_transform_infos.cache_clear()
    with mock.patch.object(
        _mesh_resources, "num_devices_per_host", lambda _: mesh.devices_per_host
    ):
        yield


def decide(call, meshes):
    """Returns the specs that the call's inputs must have, and DTensor's OutputSharding."""
    info = PROPAGATOR.op_to_schema_info.get(call.op)
    info = info or PROPAGATOR.op_to_schema_info_for_single_dim_strategy.get(call.op)
    schema = OpSchema(call.op, call.args, call.kwargs, schema_info=info)
    with as_fresh_process(meshes[0]):
        sharding = PROPAGATOR.propagate_op_sharding_non_cached(schema)
    wanted = sharding.redistribute_schema if sharding.needs_redistribute else schema
    return specs_in(wanted.args_schema), sharding


def specs_in(value):
    if isinstance(value, list | tuple):
        return [spec for element in value for spec in specs_in(element)]
    return [value] if isinstance(value, DTensorSpec) else []


def ask_dtensor(call, meshes):
    """For a call on specs, returns the request and the expected reply."""
    request = call.request(lambda spec: described(spec, meshes))
    request["meshes"] = [mesh.encoded() for mesh in meshes]
    try:
        inputs, sharding = decide(call, meshes)
        specs = sharding.output_spec
        if not isinstance(specs, list | tuple):
            specs = [specs] if call.op._schema.returns else []
        outputs = [described_output(spec, meshes) for spec in specs]
    except Exception as error:
        return request, {"error": repr(error)}

    expected = {"outputs": outputs, "inputs": [placed(spec, meshes) for spec in inputs]}
    if sharding.use_val_from_redistribute_schema:
        local = sharding.redistribute_schema
        args = encode(local.args_schema, lambda _: None)
        expected["local_call"] = {"op": str(local.op), "args": args}
    return request, expected


def settled(call, meshes):
    """The call with its inputs where DTensor would move them, which few random draws are."""
    try:
        wanted = iter(decide(call, meshes)[0])
    except Exception:
        return call

    def move(value):
        if isinstance(value, list | tuple):
            return [move(element) for element in value]
        return next(wanted) if isinstance(value, DTensorSpec) else value

    return Call(call.op, tuple(move(call.args)), call.kwargs)
