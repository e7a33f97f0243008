"""Descriptors of tensors, and tensors without data from descriptors."""

import itertools
import re
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import make_contiguous_strides_for
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes, is_traceable_wrapper_subclass
from torch.utils.weak import WeakIdKeyDictionary

Descriptor = dict[str, Any]

# Every tensor on these devices is a functional one, and none has a storage to look at.
LAZY_DEVICES = ("xla", "lazy")

# MetaTensorDesc's mark for each kind that a descriptor cannot rebuild, the most telling first.
WRAPPED_KINDS: dict[str, tuple[str, Callable[[torch.Tensor], bool]]] = {
    "is_nested": ("a nested tensor", lambda t: t.is_nested),
    "is_mkldnn": ("an mkldnn tensor", lambda t: t.is_mkldnn),
    "is_quantized": ("a quantized tensor", lambda t: t.is_quantized),
    "is_batchedtensor": ("a batched tensor", torch._C._functorch.is_batchedtensor),
    "is_legacy_batchedtensor": ("a batched tensor", torch._C._functorch.is_legacy_batchedtensor),
    "is_gradtrackingtensor": ("a grad-tracking tensor", torch._C._functorch.is_gradtrackingtensor),
    "is_functorch_wrapped": (
        "a functorch wrapper",
        torch._C._functorch.is_functorch_wrapped_tensor,
    ),
    "is_traceable_wrapper_subclass": ("a wrapper subclass", is_traceable_wrapper_subclass),
    "is_functional": ("a functional tensor", torch._is_functional_tensor),
}


def _refuse_wrapped(is_marked: Callable[[str], object], device: torch.device) -> None:
    for mark, (kind, _) in WRAPPED_KINDS.items():
        if is_marked(mark) and not (mark == "is_functional" and device.type in LAZY_DEVICES):
            raise TypeError(f"{kind} ({mark}) cannot be rebuilt from a descriptor")


class _Numbers:
    """Gives each object a number for as long as it lives, and never gives that number again."""

    def __init__(self) -> None:
        self._given: Any = WeakIdKeyDictionary()
        self._unused = itertools.count()
        self._lock = threading.Lock()

    def of(self, owner: object) -> int:
        with self._lock:
            if owner not in self._given:
                self._given[owner] = next(self._unused)
            return int(self._given[owner])


_ids, _storages = _Numbers(), _Numbers()


def constant_name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


def _extent(value: Any) -> Any:
    if isinstance(value, int):
        return value
    if value.node.expr.is_number:
        return int(value.node.expr)
    hint = {"hint": int(value.node.hint)} if value.node.has_hint() else {}
    return {"symbol": str(value), **hint}


def _storage_owner(tensor: torch.Tensor) -> object:
    if tensor.device.type in LAZY_DEVICES or not torch._C._has_storage(tensor):
        return tensor if tensor._base is None else tensor._base
    return tensor.untyped_storage()


def layout_fields(tensor: torch.Tensor, extent: Callable[[Any], Any] = _extent) -> Descriptor:
    """All of a descriptor but its identity."""
    _refuse_wrapped(lambda mark: WRAPPED_KINDS[mark][1](tensor), tensor.device)
    fields = {
        "size": [extent(n) for n in tensor.shape],
        "dtype": constant_name(tensor.dtype),
        "device": str(tensor.device),
    }
    if tensor.layout != torch.strided:
        return fields | {"layout": constant_name(tensor.layout), "dense_dim": tensor.dense_dim()}
    lazy_bits = {"is_conj": tensor.is_conj(), "is_neg": tensor.is_neg()}
    return fields | {
        "stride": [extent(n) for n in tensor.stride()],
        "storage_offset": extent(tensor.storage_offset()),
        **{bit: True for bit, is_set in lazy_bits.items() if is_set},
    }


def _describe_one(tensor: torch.Tensor) -> Descriptor:
    descriptor = layout_fields(tensor) | {"id": _ids.of(tensor)}
    if tensor.layout == torch.strided:
        descriptor["storage"] = _storages.of(_storage_owner(tensor))
    return descriptor


def describe(tensors: Any) -> Any:
    """Replaces each tensor, alone or in lists, tuples and dicts, by its descriptor.

    A tensor keeps its `id`, and a storage its number, for as long as it lives. No data is read.
    """
    if isinstance(tensors, torch.Tensor):
        with torch._C.DisableTorchFunctionSubclass():
            return _describe_one(tensors)
    if isinstance(tensors, dict):
        return {key: describe(value) for key, value in tensors.items()}
    return [describe(t) for t in tensors] if isinstance(tensors, list | tuple) else tensors


def named_constant(name: str, kind: type[Any]) -> Any:
    constant = vars(torch).get(name.removeprefix("torch."))
    if not isinstance(constant, kind):
        raise ValueError(f"{name!r} is not a {kind.__name__}")
    return constant


def named_device(name: str) -> torch.device:
    spelt_out = re.fullmatch(r"device\(type='(\w+)'(?:, index=(\d+))?\)", name)
    return torch.device(":".join(filter(None, spelt_out.groups())) if spelt_out else name)


def _concrete(extent: Any) -> int:
    if not isinstance(extent, int):
        raise TypeError(f"the symbolic size {extent} cannot be rebuilt from a descriptor")
    return extent


class Builder:
    """Builds tensors that keep the identity and the shared storage of their descriptors."""

    device = torch.device("meta")

    def __init__(
        self, fake_mode: FakeTensorMode | None, extent: Callable[[Any], Any] = _concrete
    ) -> None:
        self.fake_mode, self.extent = fake_mode, extent
        self.tensors: dict[int, torch.Tensor] = {}
        self.storages: dict[int, torch.UntypedStorage] = {}

    def build(self, value: Any) -> Any:
        if isinstance(value, dict) and "size" in value and "dtype" in value:
            return self.tensor(value)
        if isinstance(value, dict):
            return {key: self.build(item) for key, item in value.items()}
        return [self.build(item) for item in value] if isinstance(value, list | tuple) else value

    def tensor(self, descriptor: Descriptor) -> torch.Tensor:
        number = descriptor.get("id")
        if number in self.tensors:
            return self.tensors[number]
        device = named_device(descriptor.get("device", "cpu"))
        dtype = named_constant(descriptor["dtype"], torch.dtype)
        layout = named_constant(descriptor.get("layout", "strided"), torch.layout)
        marks = descriptor | {"is_quantized": constant_name(dtype).startswith("q")}
        _refuse_wrapped(marks.get, device)
        size = [self.extent(n) for n in descriptor["size"]]
        with _disable_current_modes():
            if layout == torch.strided:
                tensor = self.strided(descriptor, size, dtype)
            else:
                tensor = self.sparse(descriptor, size, dtype, layout)
            if self.fake_mode is not None:
                tensor = FakeTensor(self.fake_mode, tensor, device)
        if number is not None:
            self.tensors[number] = tensor
        return tensor

    def strided(self, descriptor: Descriptor, size: list[Any], dtype: torch.dtype) -> torch.Tensor:
        tensor = torch.empty(0, dtype=dtype, device=self.device)
        given = [self.extent(n) for n in descriptor.get("stride", ())]
        stride = given or make_contiguous_strides_for(size)
        offset = self.extent(descriptor.get("storage_offset", 0))
        storage = tensor.untyped_storage()
        if descriptor.get("storage") is not None:
            storage = self.storages.setdefault(descriptor["storage"], storage)
        tensor.set_(storage, offset, size, stride)  # grows the storage to fit
        torch._C._set_conj(tensor, descriptor.get("is_conj", False))
        torch._C._set_neg(tensor, descriptor.get("is_neg", False))
        return tensor

    def sparse(
        self, descriptor: Descriptor, size: list[Any], dtype: torch.dtype, layout: torch.layout
    ) -> Any:
        dense_dim = descriptor.get("dense_dim", 0)
        options = {"dtype": dtype, "layout": layout, "device": "meta"}
        aten = torch.ops.aten
        if layout == torch.sparse_coo:
            return aten._sparse_coo_tensor_with_dims(
                len(size) - dense_dim, dense_dim, size, **options
            )
        if layout in (torch.sparse_csr, torch.sparse_csc):
            return aten._sparse_compressed_tensor_with_dims(
                0, dense_dim, size, [], torch.int64, **options
            )
        raise TypeError(f"a {constant_name(layout)} tensor cannot be rebuilt from a descriptor")


def materialize(descriptors: Any, mode: FakeTensorMode | str = "fake") -> Any:
    """Replaces each descriptor, alone or in lists and dicts, by a tensor that has no data.

    Within one call, equal ids give one tensor and equal storages share one. `mode` is "fake" (fake
    tensors on the descriptors' devices), a FakeTensorMode to make them in, or "meta".
    """
    if isinstance(mode, str) and mode not in ("fake", "meta"):
        raise ValueError(f"mode must be 'fake', 'meta' or a FakeTensorMode, not {mode!r}")
    if isinstance(mode, str):
        return Builder(FakeTensorMode() if mode == "fake" else None).build(descriptors)
    return Builder(mode).build(descriptors)
