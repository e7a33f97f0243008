"""What a request says about a mesh, remembered for each mesh object."""

from typing import Any, NamedTuple

from torch._library.fake_class_registry import FakeScriptObject
from torch.distributed import device_mesh
from torch.distributed.device_mesh import DeviceMesh, _mesh_resources

from shardprop._native import pack
from shardprop.torch._values import Declined

REMEMBERED = 4096


class KnownMesh(NamedTuple):
    """native/specs.h has the same fields."""

    mesh: object  # as the spec holds it
    real: DeviceMesh
    group: object  # the same for meshes that are equal
    shape: tuple[int, ...]
    device: str
    devices_per_host: int
    get_coordinate: object = None  # while the class has this method, requests take `packed`
    packed: bytes = b""


# FSDP makes a mesh object for each parameter, and comparing two is slow, so each is compared once.
# The key is the mesh's address, which is sound because the entry keeps the mesh alive.
known_meshes: dict[int, KnownMesh] = {}
_groups: dict[DeviceMesh, object] = {}


def forget_meshes() -> None:
    known_meshes.clear()
    _groups.clear()


def learn_mesh(address: int, mesh: object) -> KnownMesh:
    # While it compiles, DTensor may hold a wrapper, which the outputs' specs then hold too.
    real: Any = mesh.real_obj if isinstance(mesh, FakeScriptObject) else mesh
    if type(real) is not DeviceMesh:
        raise Declined(f"mesh of type {type(real).__name__}")
    try:
        # With no visible GPU DTensor counts 0, which prices every collective as 1 does.
        devices_per_host = max(_mesh_resources.num_devices_per_host(real.device_type), 1)
    except AttributeError:
        raise Declined("the mesh's devices cannot be counted") from None
    if len(known_meshes) >= REMEMBERED:
        known_meshes.clear()  # Not the groups: a request in the making relies on them.
    group = _groups.setdefault(real, object())
    known = KnownMesh(mesh, real, group, real.shape, real.device_type, devices_per_host)
    method = DeviceMesh.get_coordinate
    is_stock = getattr(method, "__globals__", None) is vars(device_mesh)
    if is_stock and (coordinate := method(real)) is not None:
        described = {key: getattr(known, key) for key in ("shape", "device", "devices_per_host")}
        packed = pack(described | {"coordinate": coordinate})
        known = known._replace(get_coordinate=method, packed=packed)
    known_meshes[address] = known
    return known
