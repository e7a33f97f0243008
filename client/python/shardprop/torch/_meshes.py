"""The meshes of one request."""

from typing import Any, NamedTuple

from torch.distributed.device_mesh import DeviceMesh, _mesh_resources

from shardprop.torch._values import Declined

REMEMBERED = 4096


class _Known(NamedTuple):
    mesh: DeviceMesh
    group: object  # the same for meshes that are equal
    fields: dict[str, object]


# FSDP makes a mesh object for each parameter, and comparing two is slow, so each is compared once.
# The key is the mesh's id, which is sound because the entry keeps the mesh alive.
_known: dict[int, _Known] = {}
_groups: dict[DeviceMesh, object] = {}


def forget_meshes() -> None:
    _known.clear()
    _groups.clear()


def _learn(mesh: DeviceMesh) -> _Known:
    if type(mesh) is not DeviceMesh:
        raise Declined(f"mesh of type {type(mesh).__name__}")
    try:
        devices_per_host = _mesh_resources.num_devices_per_host(mesh.device_type)
    except AttributeError:
        raise Declined("the mesh's devices cannot be counted") from None
    fields = {"shape": mesh.shape, "device": mesh.device_type, "devices_per_host": devices_per_host}
    if len(_known) >= REMEMBERED:
        _known.clear()  # Not the groups: a request in the making relies on them.
    known = _known[id(mesh)] = _Known(mesh, _groups.setdefault(mesh, object()), fields)
    return known


class Meshes:
    """Numbers the distinct meshes in order of appearance."""

    def __init__(self) -> None:
        self.objects: list[DeviceMesh] = []
        self.described: list[dict[str, Any]] = []
        self._indices: dict[object, int] = {}

    def index(self, mesh: DeviceMesh) -> int:
        _, group, fields = _known.get(id(mesh)) or _learn(mesh)
        index = self._indices.get(group)
        if index is None:
            coordinate = mesh.get_coordinate()
            if coordinate is None:
                raise Declined("this rank is outside the mesh")
            index = self._indices[group] = len(self.objects)
            self.objects.append(mesh)
            self.described.append({**fields, "coordinate": coordinate})
        return index
