"""Writes down the ops that run on fake tensors, as a graph's nodes."""

import contextlib
import math
from typing import Any

import torch
from torch import nn
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from shardprop.torch._descriptors import constant_name

# Autograd can run on no other device without having it. The graph names the mesh's instead.
STAND_IN = torch.device("cpu")


class Tracer(TorchDispatchMode):
    def __init__(self, device: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.fake_mode = FakeTensorMode(allow_fallback_kernels=False)
        self.inputs: dict[str, dict[str, Any]] = {}
        self.inputs_by_any_name: dict[str, dict[str, Any]] = {}  # tied weights have several
        self.nodes: list[dict[str, Any]] = []
        self.refs: Any = WeakIdKeyDictionary()
        self.phase = "forward"
        self._device = device
        self._fakes: Any = WeakIdKeyDictionary()
        self._running_modules: list[str] = []
        self._module_of_autograd_node: dict[int, str] = {}

    def input(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        """The fake tensor that stands for this one. A tensor keeps its first name."""
        while name in self.inputs_by_any_name:
            name += "'"
        if tensor not in self._fakes:
            size, stride = list(tensor.shape), list(tensor.stride())
            with _disable_current_modes():
                meta = torch.empty_strided(size, stride, dtype=tensor.dtype, device="meta")
            fake = FakeTensor(self.fake_mode, meta, STAND_IN, requires_grad=tensor.requires_grad)
            dtype = constant_name(tensor.dtype)
            self.inputs[name] = {"size": size, "stride": stride, "dtype": dtype}
            self._fakes[tensor], self.refs[fake] = fake, {"ref": name}
        self.inputs_by_any_name[name] = self.inputs[self.refs[self._fakes[tensor]]["ref"]]
        return self._fakes[tensor]  # type: ignore[no-any-return]

    def follow_modules(self, model: nn.Module, hooks: contextlib.ExitStack) -> None:
        def leave(*_: Any) -> None:
            self._running_modules.pop()

        for path, module in model.named_modules():

            def enter(*_: Any, path: str = path) -> None:
                self._running_modules.append(path)

            hooks.enter_context(module.register_forward_pre_hook(enter, prepend=True))
            hooks.enter_context(module.register_forward_hook(leave, always_call=True))

    def place(self, tensor: torch.Tensor, placements: list[str]) -> torch.Tensor:
        """Adds a node that redistributes the tensor."""
        placed: torch.Tensor = torch.ops.aten.alias.default(tensor)
        self.nodes[-1]["args"][0]["placements"] = list(placements)
        return placed

    def _module(self) -> str:
        """A backward op belongs to the module that made its autograd node."""
        if self._running_modules:
            newest = torch.autograd._get_sequence_nr() - 1  # type: ignore[attr-defined]
            self._module_of_autograd_node.setdefault(newest, self._running_modules[-1])
            return self._running_modules[-1]
        node = torch._C._current_autograd_node()
        return self._module_of_autograd_node.get(node._sequence_nr(), "") if node else ""

    def _known(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor in self.refs else self.input(f"constant{len(self.inputs)}", tensor)

    def _encode(self, value: Any) -> Any:
        match value:
            case torch.Tensor():
                return dict(self.refs[value])
            case list() | tuple():
                return [self._encode(element) for element in value]
            case torch.device():
                return self._device
            case torch.dtype() | torch.layout() | torch.memory_format():
                return constant_name(value)
            case complex():
                return {"complex": self._encode([value.real, value.imag])}
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case torch.Generator():
                return None
        return value

    def __torch_dispatch__(self, op: OpOverload, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.namespace == "prim":  # FakeTensor's way to report its device
            return op(*args) if isinstance(args[0], FakeTensor) else args[0].device
        args, kwargs = tree_map_only(torch.Tensor, self._known, (args, kwargs or {}))
        args, kwargs = tree_map_only(torch.device, lambda _: STAND_IN, (args, kwargs))
        results = op(*args, **kwargs)
        outputs = tree_leaves(results)
        if op in (torch.ops.aten.detach.default, torch.ops.aten.lift_fresh.default):
            self.refs[results] = self.refs[args[0]]
        elif op._schema.is_mutable or any(isinstance(t, torch.Tensor) for t in outputs):
            self._add_node(op, args, kwargs, outputs)
        return results

    def _add_node(self, op: OpOverload, args: Any, kwargs: Any, outputs: list[Any]) -> None:
        name = f"{op.overloadpacket.__name__}#{len(self.nodes)}"
        node = {"name": name, "op": str(op), "args": self._encode(args)}
        if kwargs:
            node["kwargs"] = {key: self._encode(value) for key, value in kwargs.items()}
        self.nodes.append(node | {"module": self._module(), "phase": self.phase})
        for index, output in enumerate(outputs):
            if isinstance(output, torch.Tensor):
                self.refs[output] = {"ref": name, "output": index} if index else {"ref": name}
