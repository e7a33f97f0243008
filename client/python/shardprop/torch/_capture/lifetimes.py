"""Notes the tensors that Python or autograd holds for longer than any op needs them."""

import weakref
from dataclasses import dataclass
from typing import Any

import torch


@dataclass
class _Storage:
    ref: dict[str, Any]
    last_use: int


class Lifetimes:
    def __init__(self, nodes: list[dict[str, Any]]) -> None:
        self._nodes = nodes
        self._living: dict[int, _Storage] = {}

    def note_use(self, tensor: torch.Tensor, ref: dict[str, Any]) -> None:
        storage = tensor.untyped_storage()
        if id(storage) not in self._living:
            weakref.finalize(storage, self._note_end, id(storage))
        self._living.setdefault(id(storage), _Storage(ref, 0)).last_use = len(self._nodes)

    def _note_end(self, address: int) -> None:
        storage = self._living.pop(address, None)
        if storage and storage.last_use < len(self._nodes):
            self._nodes[-1].setdefault("holds", []).append(dict(storage.ref))

    def finish(self) -> None:
        for address in list(self._living):
            self._note_end(address)
