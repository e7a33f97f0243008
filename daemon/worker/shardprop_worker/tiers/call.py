"""A request's op, and its arguments as PyTorch takes them."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from shardprop.torch._descriptors import Descriptor, named_constant, named_device

from .failure import Failure

CONSTANTS = {"ScalarType": torch.dtype, "Layout": torch.layout, "MemoryFormat": torch.memory_format}


def _find_op(name: str) -> Any:
    """Looks in the dispatcher first, so that no name can reach another attribute of torch.ops."""
    namespace, packet, overload = [*name.split(".", 2), "", ""][:3]
    qualified = f"{namespace}::{packet}" + ("" if overload == "default" else f".{overload}")
    try:
        if torch._C._dispatch_has_kernel(qualified):
            return getattr(getattr(getattr(torch.ops, namespace), packet), overload)
    except (AttributeError, RuntimeError, TypeError):
        pass
    raise Failure("unknown_op", "no such op; --worker-import loads a module that registers one")


def _descriptors_in(value: Any) -> Iterator[Descriptor]:
    if isinstance(value, dict) and "size" in value:
        yield value
    elif isinstance(value, list):
        for element in value:
            yield from _descriptors_in(element)


def _without_nils(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nils(item) for key, item in value.items() if item is not None}
    return [_without_nils(item) for item in value] if isinstance(value, list) else value


class Call:
    def __init__(self, request: dict[str, Any]) -> None:
        self.op = _find_op(request["op"])
        self.torch: str | None = request.get("torch")
        self.parameters = {parameter.name: parameter for parameter in self.op._schema.arguments}
        self.meshes: list[dict[str, Any]] = _without_nils(request.get("meshes") or [])
        self.default_dtype = named_constant(request.get("default_dtype") or "float32", torch.dtype)
        self.args: list[Any] = _without_nils(request.get("args") or [])
        self.kwargs = {k: _without_nils(v) for k, v in (request.get("kwargs") or {}).items()}
        self._pass_by_position()
        self.values = dict(zip(self.parameters, self.args, strict=False)) | self.kwargs
        self.descriptors = list(_descriptors_in([self.values.get(k) for k in self.parameters]))
        self._number_tensors()

    def _pass_by_position(self) -> None:
        """As the dispatcher does, since DTensor's strategies read arguments by position."""
        positional = [p for p in self.parameters.values() if not p.kwarg_only]
        if len(self.args) > len(positional):
            raise Failure("bad_request", f"the op takes at most {len(positional)} values in args")
        for name in self.kwargs:
            if name not in self.parameters or self.parameters[name] in positional[: len(self.args)]:
                raise Failure("bad_request", f"argument {name!r} is unknown, or given twice")
        rest = positional[len(self.args) :]
        for position, parameter in enumerate(rest):
            named_later = any(later.name in self.kwargs for later in rest[position:])
            if parameter.name not in self.kwargs and not parameter.has_default_value():
                raise Failure("bad_request", f"argument {parameter.name!r} is missing")
            if named_later:
                self.args.append(self.kwargs.pop(parameter.name, parameter.default_value))

    def _number_tensors(self) -> None:
        for key in ("id", "storage"):
            used = {descriptor.get(key) for descriptor in self.descriptors}
            unused = (number for number in itertools.count() if number not in used)
            by_id = {d["id"]: d[key] for d in self.descriptors if key in d}
            for descriptor in self.descriptors:
                if key not in descriptor:
                    descriptor[key] = (
                        by_id[descriptor["id"]] if descriptor.get("id") in by_id else next(unused)
                    )
                    by_id[descriptor["id"]] = descriptor[key]

    def written_ids(self) -> list[int]:
        written = [self.values.get(name) for name, p in self.parameters.items() if p.is_write]
        return list(dict.fromkeys(descriptor["id"] for descriptor in _descriptors_in(written)))

    def has_mask_index(self) -> bool:
        """A mask selects as many elements as it has true ones."""
        indices = self.values.get("indices")
        masks = (torch.bool, torch.uint8)
        listed = _descriptors_in(indices) if isinstance(indices, list) else ()
        return any(named_constant(index["dtype"], torch.dtype) in masks for index in listed)

    def device(self) -> torch.device:
        """Where the call would run."""
        named = [self.values.get("device"), *(d.get("device") for d in self.descriptors)]
        devices = [named_device(name) for name in named if isinstance(name, str)]
        if self.values.get("device"):
            return devices[0]
        return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))

    def input_bytes(self) -> int:
        """What the inputs' storages would take. A symbol counts as 0."""
        storages: dict[int, int] = {}
        for descriptor in self.descriptors:
            size, stride = descriptor["size"], descriptor.get("stride")
            offset = descriptor.get("storage_offset", 0)
            if all(isinstance(n, int) for n in [*size, *(stride or ()), offset]) and all(size):
                steps = zip(size, stride or (), strict=False)
                reach = 1 + sum((n - 1) * s for n, s in steps) if stride else math.prod(size)
                end = (offset + reach) * named_constant(descriptor["dtype"], torch.dtype).itemsize
                storages[descriptor["storage"]] = max(end, storages.get(descriptor["storage"], 0))
        return sum(storages.values())

    def arguments(
        self,
        tensor: Callable[[Descriptor], Any],
        symbol: Callable[[Any], Any],
        device: Callable[[str], torch.device] = named_device,
    ) -> tuple[list[Any], dict[str, Any]]:
        def convert(value: Any, kind: str) -> Any:
            if isinstance(value, list):
                return [convert(element, kind) for element in value]
            if isinstance(value, str) and kind in CONSTANTS:
                return named_constant(value, CONSTANTS[kind])
            if isinstance(value, str) and kind == "Device":
                return device(value)
            if not isinstance(value, dict):
                return value
            if "size" in value:
                return tensor(value)
            if "complex" in value:
                return complex(*convert(value["complex"], kind))
            return float(value["float"]) if "float" in value else symbol(value)

        converted = {}
        for name, value in self.values.items():
            kind = str(self.parameters[name].real_type).removeprefix("Optional[").removesuffix("]")
            if isinstance(value, int) and self.parameters[name].N:
                value = [value] * self.parameters[name].N
            try:
                converted[name] = convert(value, kind)
            except ValueError as error:
                raise Failure("bad_request", f"argument {name!r}: {error}") from error
            except TypeError as error:
                raise Failure("unsupported", f"argument {name!r}: {error}") from error
        return list(converted.values())[: len(self.args)], {k: converted[k] for k in self.kwargs}
