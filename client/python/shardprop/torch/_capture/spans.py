"""Finds where FSDP2's units and checkpointed modules lie among a graph's nodes. The plan adds what
they do there, so that one trace serves every mesh and each level of checkpointing."""

import contextlib
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from shardprop.torch._capture.tracer import Tracer


@dataclass
class Span:
    """One call of a module. Each number counts the nodes before a moment."""

    module: str
    forward: list[int] = field(default_factory=list)
    backward_begins: int | None = None
    backward_ends: int | None = None
    inputs: list[dict[str, Any]] = field(default_factory=list)
    last_saving: int | None = None
    first_reading: int | None = None  # of a tensor that was saved

    def described(self, node_count: int) -> dict[str, Any]:
        fields: dict[str, Any] = {"module": self.module, "forward": self.forward}
        if self.backward_begins is not None:
            ends = node_count if self.backward_ends is None else self.backward_ends
            fields["backward"] = [self.backward_begins, max(ends, self.backward_begins)]
        return fields


class _Entry(torch.autograd.Function):
    """Its backward pass runs when that of a module has given the gradients of all its inputs."""

    @staticmethod
    def forward(ctx: Any, tracer: Tracer, span: Span, *inputs: Any) -> Any:
        ctx.tracer, ctx.span = tracer, span
        ctx.set_materialize_grads(False)
        return tuple(map(tracer.twin, inputs))

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        ctx.span.backward_ends = len(ctx.tracer.nodes)
        return None, None, *gradients


def _needs_gradient(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


class Spans:
    def __init__(self, tracer: Tracer, units: list[str], checkpointed: list[str]) -> None:
        self._tracer, self._units, self._checkpointed = tracer, units, checkpointed
        self._spans: dict[str, Span] = {}
        self._running: Span | None = None

    def follow(self, modules: dict[str, nn.Module], hooks: contextlib.ExitStack) -> None:
        for path in dict.fromkeys(self._units + self._checkpointed):
            module, options = modules[path], {"prepend": True, "with_kwargs": True}
            hooks.enter_context(
                module.register_forward_pre_hook(partial(self._enter, path), **options)
            )
            hooks.enter_context(module.register_forward_hook(partial(self._leave, path)))

    def saving(self) -> Any:
        return torch.autograd.graph.saved_tensors_hooks(self._save, self._read)

    def _enter(self, path: str, _: Any, args: Any, kwargs: Any) -> Any:
        if self._tracer.phase != "forward":
            return None  # The model's own checkpointing runs it again.
        if path in self._spans:
            raise ValueError(
                "it runs twice in a step, which is not planned for a unit of FSDP2 or a "
                "checkpointed module; name a module around both calls instead"
            )
        span = self._spans[path] = Span(path, [len(self._tracer.nodes)])
        leaves, structure = tree_flatten((args, kwargs))
        if path in self._checkpointed:
            self._running, refs = span, self._tracer.refs
            span.inputs = [refs[t] for t in leaves if isinstance(t, torch.Tensor) and t in refs]
        inputs = list(filter(_needs_gradient, leaves))
        if not inputs:
            return None
        entered = iter(_Entry.apply(self._tracer, span, *inputs))
        return tree_unflatten(
            [next(entered) if _needs_gradient(t) else t for t in leaves], structure
        )

    def _leave(self, path: str, _: Any, __: Any, output: Any) -> None:
        if self._tracer.phase != "forward":
            return
        span = self._spans[path]
        span.forward.append(len(self._tracer.nodes))
        self._running = None if self._running is span else self._running

        def note_gradient(_: Any) -> None:
            if span.backward_begins is None:
                span.backward_begins = len(self._tracer.nodes)

        for tensor in filter(_needs_gradient, tree_leaves(output)):
            tensor.register_hook(note_gradient)

    def _save(self, tensor: torch.Tensor) -> Any:
        if self._running:
            self._running.last_saving = len(self._tracer.nodes)
        return self._running, self._tracer.twin(tensor) if tensor in self._tracer.refs else tensor

    def _read(self, saved: Any) -> Any:
        span, tensor = saved
        if span and span.first_reading is None:
            span.first_reading = len(self._tracer.nodes)
        return tensor

    def units(self) -> list[dict[str, Any]]:
        """Those that ran, in the order in which they began."""
        count = len(self._tracer.nodes)
        return [span.described(count) for path, span in self._spans.items() if path in self._units]

    def checkpointed(self) -> list[dict[str, Any]]:
        """A module runs again when a tensor that it saved is read, and stops at the last."""
        return [
            span.described(len(self._tracer.nodes))
            | {"inputs": span.inputs}
            | {"recomputed_at": span.first_reading, "recomputed_end": span.last_saving}
            for span in self._spans.values()
            if span.first_reading is not None and span.backward_begins is not None
        ]
