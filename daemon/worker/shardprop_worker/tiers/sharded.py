"""Both tiers for sharded requests: DTensor's own propagator, on meshes that need no processes."""

import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from shardprop.torch._descriptors import Descriptor, constant_name, named_constant
from shardprop.torch._placements import parse, placement_text
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.device_mesh import DeviceMesh, _mesh_resources
from torch.distributed.tensor import DTensor, _redistribute, _sharding_prop
from torch.distributed.tensor._collective_utils import MeshTopoInfo
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor._utils import compute_local_shape_and_global_offset
from torch.distributed.tensor.placement_types import Shard, _StridedShard

from . import allowlist, eager
from .call import Call
from .failure import Failure, failure_of
from .options import Options

PROPAGATOR: Any = DTensor._op_dispatcher.sharding_propagator


def _concrete(value: Any) -> int:
    if not isinstance(value, int):
        raise Failure("unsupported", "DTensor's costs need sizes that are not symbolic")
    return value


def _device_mesh(index: int, mesh: dict[str, Any]) -> DeviceMesh:
    ranks = torch.arange(math.prod(mesh["shape"]), dtype=torch.int).view(mesh["shape"])
    rank = int(ranks[tuple(mesh.get("coordinate", [0] * ranks.ndim))])
    names = tuple(f"{index}.{dim}" for dim in range(ranks.ndim))  # so that no two are equal
    device = mesh.get("device", "cpu").partition(":")[0]
    return DeviceMesh(device, ranks, mesh_dim_names=names, _init_backend=False, _rank=rank)


def _specs_in(value: Any) -> Iterator[DTensorSpec]:
    if isinstance(value, DTensorSpec):
        yield value
    elif isinstance(value, list | tuple):
        for element in value:
            yield from _specs_in(element)


class Specs:
    """Descriptors to DTensorSpecs, and back."""

    def __init__(self, meshes: list[dict[str, Any]]) -> None:
        self.meshes = [_device_mesh(index, mesh) for index, mesh in enumerate(meshes)]
        self._placements: dict[str, Any] = {}  # so that equal MaskPs share a buffer

    def _placement(self, text: str, ndim: int) -> Any:
        placement = self._placements.setdefault(text, parse(text))
        if isinstance(placement, _StridedShard):
            return _StridedShard(placement.dim % ndim, split_factor=placement.split_factor)
        return Shard(placement.dim % ndim) if isinstance(placement, Shard) else placement

    def read(self, descriptor: Descriptor) -> DTensorSpec:
        if "strided" not in descriptor.get("layout", "strided"):
            raise Failure("unsupported", "DTensor has only strided tensors")
        size = torch.Size(map(_concrete, descriptor["size"]))
        stride = descriptor.get("stride") or torch.empty(size, device="meta").stride()
        dtype = named_constant(descriptor["dtype"], torch.dtype)
        placements = tuple(self._placement(text, len(size)) for text in descriptor["placements"])
        strided = any(isinstance(placement, _StridedShard) for placement in placements)
        return DTensorSpec(
            self.meshes[descriptor.get("mesh", 0)],
            placements,
            TensorMeta(size, tuple(map(_concrete, stride)), dtype),
            use_strided_shard_as_shard_order=strided and descriptor.get("strided_as_order", True),
        )

    def placed(self, spec: DTensorSpec) -> dict[str, Any]:
        fields: dict[str, Any] = {"placements": list(map(placement_text, spec.placements))}
        if index := self.meshes.index(spec.mesh):
            fields["mesh"] = index
        strided = any(isinstance(placement, _StridedShard) for placement in spec.placements)
        if strided and not spec.use_strided_shard_as_shard_order:
            fields["strided_as_order"] = False
        return fields

    def output(self, spec: DTensorSpec | None) -> dict[str, Any] | None:
        if spec is None or spec.tensor_meta is None:
            return None
        size, stride, dtype = spec.tensor_meta
        local, _ = compute_local_shape_and_global_offset(size, spec.mesh, spec.placements, True)
        layout = {"size": size, "stride": stride, "dtype": constant_name(dtype)}
        return layout | self.placed(spec) | {"local_size": local}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(element) for element in value]
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format | torch.device):
        return constant_name(value)
    return None if isinstance(value, DTensorSpec) else value


def _forget_earlier_calls() -> None:
    """They would fill the worker, and the planner's memory of them can change its answer."""
    _redistribute.clear_redistribute_planner_cache()
    _redistribute._gen_transform_infos.cache_clear()
    MeshTopoInfo.build_from_mesh.cache_clear()
    PROPAGATOR.propagate_op_sharding.cache_clear()
    FakeTensorMode.cache_clear()


def _decide(call: Call) -> dict[str, Any]:
    specs = Specs(call.meshes)
    args, kwargs = call.arguments(specs.read, _concrete)
    info = PROPAGATOR.op_to_schema_info.get(call.op)
    info = info or PROPAGATOR.op_to_schema_info_for_single_dim_strategy.get(call.op)
    schema = OpSchema(call.op, tuple(args), kwargs, schema_info=info)
    try:
        sharding = PROPAGATOR.propagate_op_sharding_non_cached(schema)
    except Exception as error:
        PROPAGATOR._propagate_tensor_meta_non_cached(schema)  # raises if the op itself refuses
        raise failure_of(error, "no_sharding") from error

    outputs = sharding.output_spec
    if not isinstance(outputs, list | tuple):
        outputs = [outputs] if call.op._schema.returns else []
    wanted = sharding.redistribute_schema if sharding.needs_redistribute else schema
    reply: dict[str, Any] = {
        "outputs": [specs.output(spec) for spec in outputs],
        "inputs": [specs.placed(spec) for spec in _specs_in(wanted.args_schema)],
    }
    if sharding.use_val_from_redistribute_schema:
        reply["local_call"] = {"op": str(wanted.op), "args": _plain(wanted.args_schema)}
    return reply


def answer(call: Call, options: Options, run_kernels: bool) -> dict[str, Any]:
    """With `run_kernels`, an op that has no meta kernel gets its layout from the real one."""
    ran = []

    class Mode(FakeTensorMode):  # type: ignore[no-untyped-call]
        def can_run_unsafe_fallback(self, func: Any) -> bool:
            if run_kernels:
                allowlist.require_runnable(func, options)
                eager.admit(call, options)
                ran.append(func)
            return run_kernels

    per_host = call.meshes[0].get("devices_per_host", 8)
    _forget_earlier_calls()
    with (
        mock.patch.object(_sharding_prop, "FakeTensorMode", Mode),
        mock.patch.object(_mesh_resources, "num_devices_per_host", lambda _: per_host),
    ):
        reply = _decide(call)
    if run_kernels and not ran:
        raise Failure("unsupported", "DTensor takes this op's layout from its meta kernel")
    return reply
