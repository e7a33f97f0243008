"""Runs a graph's nodes with stock DTensor, on fake tensors and a fake process group."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from shardprop.torch._placements import parse
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Replicate
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._utils import compute_local_shape_and_global_offset
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._pytree import tree_leaves

Fields = dict[str, Any]


@functools.cache
def _parameter_kinds(op: Any) -> dict[str, str]:
    return {parameter.name: str(parameter.real_type) for parameter in op._schema.arguments}


@contextlib.contextmanager
def fake_mesh(graph: Fields) -> Iterator[DeviceMesh]:
    """The graph's mesh, as rank 0 sees it, on hosts of 8 devices."""
    (mesh,) = graph["meshes"]
    # DTensor caches costs by mesh, so it must not equal one that was made for other hosts.
    names = tuple(f"replay{d}" for d in range(len(mesh["shape"])))
    dist.init_process_group("fake", rank=0, world_size=math.prod(mesh["shape"]), store=FakeStore())
    try:
        with (
            mock.patch.object(torch.cuda, "device_count", lambda: 8),
            mock.patch.object(torch.cpu, "device_count", lambda: 8),
        ):
            yield init_device_mesh(mesh["device"], tuple(mesh["shape"]), mesh_dim_names=names)
    finally:
        dist.destroy_process_group()


class Replay:
    def __init__(self, graph: Fields, mesh: DeviceMesh) -> None:
        self.mesh, self.mode = mesh, FakeTensorMode(allow_non_fake_inputs=True)
        self.values = {name: [self._input(tensor)] for name, tensor in graph["inputs"].items()}

    def _wrap(self, local: torch.Tensor, size: torch.Size, stride: Any, placements: Any) -> DTensor:
        # Not from_local, which would move the piece to the mesh's device.
        spec = DTensorSpec(self.mesh, tuple(placements), TensorMeta(size, stride, local.dtype))
        return DTensor(local, spec, requires_grad=False)

    def _input(self, tensor: Fields) -> DTensor:
        size, placements = torch.Size(tensor["size"]), [*map(parse, tensor["placements"])]
        piece, _ = compute_local_shape_and_global_offset(size, self.mesh, placements)
        with self.mode:
            local = torch.empty(piece, dtype=getattr(torch, tensor["dtype"]))
        return self._wrap(local, size, tuple(tensor["stride"]), placements)

    def _value(self, value: Any, kind: str = "") -> Any:
        if isinstance(value, list):
            return [self._value(element) for element in value]
        if isinstance(value, dict):
            return self.tensor(value) if "ref" in value else float(value["float"])
        if "Device" in kind and value:
            return "cpu"  # even a fake piece cannot be copied on a device that PyTorch lacks
        return vars(torch)[value] if isinstance(value, str) and "str" not in kind else value

    def _replicated(self, value: Any) -> Any:
        if isinstance(value, DTensor) or not isinstance(value, torch.Tensor):
            return value
        return self._wrap(value, value.shape, value.stride(), [Replicate()] * self.mesh.ndim)

    def run(self, node: Fields) -> list[Any]:
        """Returns the node's outputs."""
        namespace, name, overload = node["op"].split(".")
        op = getattr(getattr(getattr(torch.ops, namespace), name), overload)
        kinds = _parameter_kinds(op)
        args = [*map(self._value, node["args"], kinds.values())]
        kwargs = {
            key: self._value(value, kinds[key]) for key, value in node.get("kwargs", {}).items()
        }
        # Only a factory needs the mode. Inside it DTensor cannot work out strided shards.
        is_factory = not any(isinstance(leaf, DTensor) for leaf in tree_leaves(args))
        below_autograd = (
            torch._C._AutoDispatchBelowAutograd()
        )  # which would split a GPU's fused ops
        with self.mode if is_factory else below_autograd:
            results = [*map(self._replicated, tree_leaves(op(*args, **kwargs)))]
        self.values[node["name"]] = results
        return results

    def tensor(self, ref: Fields) -> Any:
        tensor = self.values[ref["ref"]][ref.get("output", 0)]
        if "gradient_of" in ref:
            pairs = zip(self.tensor(ref["gradient_of"]).placements, tensor.placements, strict=True)
            wanted = [Replicate() if was.is_partial() and was != now else was for was, now in pairs]
            return tensor.redistribute(self.mesh, wanted)
        if "placements" not in ref:
            return tensor
        return tensor.redistribute(self.mesh, [*map(parse, ref["placements"])])
