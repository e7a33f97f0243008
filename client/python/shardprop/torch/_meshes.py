"""What a request says about a mesh, remembered for each mesh object."""

from typing import NamedTuple

from torch.distributed.device_mesh import DeviceMesh, _mesh_resources

from shardprop.torch._values import Declined

REMEMBERED = 4096


class KnownMesh(NamedTuple):
    """native/specs.h has the same fields."""

    mesh: DeviceMesh
    group: object  # the same for meshes that are equal
    shape: tuple[int, ...]
    device: str
    devices_per_host: int


# FSDP makes a mesh object for each parameter, and comparing two is slow, so each is compared once.
# The key is the mesh's address, which is sound because the entry keeps the mesh alive.
known_meshes: dict[int, KnownMesh] = {}
_groups: dict[DeviceMesh, object] = {}


def forget_meshes() -> None:
    known_meshes.clear()
    _groups.clear()


def learn_mesh(address: int, mesh: DeviceMesh) -> KnownMesh:
    if type(mesh) is not DeviceMesh:
        raise Declined(f"mesh of type {type(mesh).__name__}")
    try:
        devices_per_host = _mesh_resources.num_devices_per_host(mesh.device_type)
    except AttributeError:
        raise Declined("the mesh's devices cannot be counted") from None
    if len(known_meshes) >= REMEMBERED:
        known_meshes.clear()  # Not the groups: a request in the making relies on them.
    group = _groups.setdefault(mesh, object())
    known = KnownMesh(mesh, group, mesh.shape, mesh.device_type, devices_per_host)
    known_meshes[address] = known
    return known
