"""Writes down the ops that run on fake tensors, as a graph's nodes."""

import contextlib
import math
import sys
from typing import Any

import torch
from torch import nn
from torch._ops import OpOverload
from torch._prims_common import make_contiguous_strides_for
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from shardprop.torch._capture.lifetimes import Lifetimes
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
        self.lifetimes: Lifetimes | None = None
        self.batch = 0  # if not 0, a prime that stands for a rank's number of samples
        self.dtensors: Any = WeakIdKeyDictionary()  # those that a real run has as DTensors
        self.marks_local = False  # the nodes that have none of those
        self.failed_in: str | None = None  # the innermost module that an exception has left
        self._device = device
        self._fakes: Any = WeakIdKeyDictionary()
        self._running_modules: list[str] = []
        self._module_of_autograd_node: dict[int, str] = {}

    def _new_fake(self, size: Any, stride: Any, dtype: torch.dtype) -> torch.Tensor:
        with _disable_current_modes():
            meta = torch.empty_strided(size, stride, dtype=dtype, device="meta")
        return FakeTensor(self.fake_mode, meta, STAND_IN)

    def input(
        self,
        name: str,
        tensor: torch.Tensor,
        dtype: torch.dtype | None = None,
        batch_dim: int | None = None,
    ) -> torch.Tensor:
        """The fake tensor that stands for this one. A tensor keeps its first name."""
        while name in self.inputs_by_any_name:
            name += "'"
        if tensor not in self._fakes:
            size, stride = list(tensor.shape), list(tensor.stride())
            dtype = dtype if dtype and tensor.is_floating_point() else tensor.dtype
            self.inputs[name] = {"size": size, "stride": stride, "dtype": constant_name(dtype)}
            if batch_dim is not None:
                size = [self.batch if d == batch_dim else n for d, n in enumerate(size)]
                stride = list(make_contiguous_strides_for(size))
            fake = self._new_fake(size, stride, dtype).requires_grad_(tensor.requires_grad)
            self._fakes[tensor], self.refs[fake] = fake, {"ref": name}
        self.inputs_by_any_name[name] = self.inputs[self.refs[self._fakes[tensor]]["ref"]]
        return self._fakes[tensor]  # type: ignore[no-any-return]

    def twin(self, tensor: torch.Tensor) -> torch.Tensor:
        """Another object for the same tensor of the graph, whose lifetime is noted by itself."""
        twin = self._new_fake(tensor.shape, tensor.stride(), tensor.dtype)
        self.refs[twin] = self.refs[self._known(tensor)]
        if tensor in self.dtensors:
            self.dtensors[twin] = True
        self._note_use(twin)
        return twin

    def _note_use(self, tensor: torch.Tensor) -> None:
        if self.lifetimes and self.refs[tensor]["ref"] not in self.inputs:
            self.lifetimes.note_use(tensor, self.refs[tensor])

    def follow_modules(self, model: nn.Module, hooks: contextlib.ExitStack) -> None:
        def leave(*_: Any) -> None:
            path = self._running_modules.pop()
            if sys.exc_info()[0] and self.phase == "forward" and self.failed_in is None:
                self.failed_in = path

        for path, module in model.named_modules():

            def enter(*_: Any, path: str = path) -> None:
                self._running_modules.append(path)

            hooks.enter_context(module.register_forward_pre_hook(enter, prepend=True))
            hooks.enter_context(module.register_forward_hook(leave, always_call=True))

    def place(self, tensor: torch.Tensor, **target: Any) -> torch.Tensor:
        """Adds a node that redistributes the tensor. `target` has the keys of a reference."""
        placed = self._new_fake(tensor.shape, tensor.stride(), tensor.dtype)
        self.add_node(torch.ops.aten.alias.default, (self._known(tensor),), {}, [placed])
        self.nodes[-1]["args"][0] |= target
        self.nodes[-1].pop("local", None)
        return placed

    def fused(self, op: OpOverload, args: Any, *outputs: tuple[Any, torch.dtype] | None) -> Any:
        """Adds a node for an op that the CPU would take in steps. It has outputs of these sizes."""
        made = [
            o and self._new_fake(o[0], make_contiguous_strides_for(o[0]), o[1]) for o in outputs
        ]
        self.add_node(op, args, {}, made)
        return tuple(made)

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
            case int() if self.batch and value and value % self.batch == 0:
                return {"batch": value // self.batch}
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
            if args[0] in self.dtensors:
                self.dtensors[results] = True
        elif op._schema.is_mutable or any(isinstance(t, torch.Tensor) for t in outputs):
            self.add_node(op, args, kwargs, outputs)
        return results

    def add_node(self, op: OpOverload, args: Any, kwargs: Any, outputs: list[Any]) -> None:
        name = f"{op.overloadpacket.__name__}#{len(self.nodes)}"
        node = {"name": name, "op": str(op), "args": self._encode(args)}
        if kwargs:
            node["kwargs"] = {key: self._encode(value) for key, value in kwargs.items()}
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        has_dtensor = any(tensor in self.dtensors for tensor in inputs)
        if self.marks_local and self.phase == "forward" and not has_dtensor:
            node["local"] = True
        self.nodes.append(node | {"module": self._module(), "phase": self.phase})
        for tensor in inputs:
            self._note_use(tensor)
        for index, output in enumerate(outputs):
            if isinstance(output, torch.Tensor):
                self.refs[output] = {"ref": name, "output": index} if index else {"ref": name}
                self._note_use(output)
                if has_dtensor:
                    self.dtensors[output] = True
