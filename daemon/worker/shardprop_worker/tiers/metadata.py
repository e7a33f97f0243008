"""Runs a call on fake or real tensors, and describes what it returned and changed."""

from collections.abc import Callable
from typing import Any

import torch
from shardprop.torch._descriptors import Descriptor, layout_fields, named_device

from .call import Call
from .failure import Failure

DEFAULTS = {"storage_offset": 0, "device": "cpu"}


class Observer:
    def __init__(self, call: Call, inputs: dict[int, torch.Tensor], extent: Callable[[Any], Any]):
        self._call, self._inputs, self._extent = call, inputs, extent
        self._descriptors = {id(inputs[d["id"]]): d for d in call.descriptors}
        # Holding the storages keeps a new one from reusing an address.
        strided = [
            (inputs[d["id"]], d)
            for d in call.descriptors
            if "layout" not in self._fields(inputs[d["id"]])
        ]
        self._storages: dict[object, Descriptor] = {
            tensor.untyped_storage(): d for tensor, d in strided
        }
        self._new_storages: dict[object, int] = {}
        self._before = {number: self._fields(tensor) for number, tensor in inputs.items()}

    def _fields(self, tensor: torch.Tensor) -> Descriptor:
        try:
            return layout_fields(tensor, self._extent)
        except TypeError as error:
            raise Failure("unsupported", f"the result is {error}") from error

    def reply(self, results: Any, stands_for: torch.device | None = None) -> dict[str, Any]:
        """`stands_for` is the device that the call names, if it ran on another."""
        if len(self._call.op._schema.returns) == 0:
            results = []
        outputs = self._describe(
            results if isinstance(results, list | tuple) else [results], stands_for
        )
        returned = {output.get("id") for output in outputs if isinstance(output, dict)}
        changed = [
            self._describe(tensor, stands_for)
            for number, tensor in self._inputs.items()
            if number not in returned and self._fields(tensor) != self._before[number]
        ]
        optional = {"mutated": self._call.written_ids(), "changed": changed}
        return {"outputs": outputs} | {key: value for key, value in optional.items() if value}

    def _describe(self, value: Any, stands_for: torch.device | None) -> Any:
        if isinstance(value, list | tuple):
            return [self._describe(element, stands_for) for element in value]
        if not isinstance(value, torch.Tensor):
            return None
        described = self._fields(value)
        given = self._descriptors.get(id(value))
        owner = value if "layout" in described else value.untyped_storage()
        base = given if "layout" in described else self._storages.get(owner)
        if given:
            described["id"] = given["id"]
        if base:
            described["storage"] = base["storage"]
            described["device"] = str(named_device(base.get("device", "cpu")))
        else:
            described["storage"] = self._new_storages.setdefault(
                owner, -1 - len(self._new_storages)
            )
            described["device"] = str(stands_for or value.device)
        return {key: item for key, item in described.items() if DEFAULTS.get(key) != item}
