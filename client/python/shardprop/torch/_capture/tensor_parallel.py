"""The styles of `parallelize_module`, as redistributions of whole tensors and their gradients."""

import contextlib
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    PrepareModuleInput,
    PrepareModuleInputOutput,
    PrepareModuleOutput,
    RowwiseParallel,
    SequenceParallel,
)

from shardprop.torch._capture.patterns import matching, no_match
from shardprop.torch._capture.tracer import Tracer
from shardprop.torch._placements import placement_text

R = Replicate()

TRANSFORMERS_STYLES = {
    "colwise": ColwiseParallel(),
    "colwise_rep": ColwiseParallel(output_layouts=R),
    "colwise_gather_output": ColwiseParallel(output_layouts=R),
    "rowwise": RowwiseParallel(),
    "rowwise_rep": RowwiseParallel(input_layouts=R),
    "rowwise_split_input": RowwiseParallel(input_layouts=R),
    "embedding_rowwise": RowwiseParallel(input_layouts=R),
    "embedding_colwise": ColwiseParallel(output_layouts=R),
    "sequence_parallel": SequenceParallel(use_local_output=True),
    "replicated_with_grad_allreduce": None,  # as any partial gradient is
}


def missing_prefix(plan: Mapping[str, Any], modules: dict[str, Any]) -> str:
    """Transformers' configurations have a plan for the model without its head."""
    base = getattr(modules[""], "base_model_prefix", None)
    return f"{base}." if base and not any(matching(pattern, modules) for pattern in plan) else ""


class Move(torch.autograd.Function):
    """The gradient goes where `back` says, or by default to where the tensor came from."""

    @staticmethod
    def forward(ctx: Any, tensor: Any, tracer: Tracer, to: Any, back: Any) -> Any:
        moved = tracer.place(tensor, placements=to) if to else tracer.twin(tensor)
        ctx.tracer = tracer
        ctx.back = {"placements": back} if back else {"gradient_of": dict(tracer.refs[tensor])}
        return moved

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return ctx.tracer.place(gradient, **ctx.back), None, None, None


def moved(tracer: Tracer, tensor: Any, to: list[str] | None, back: list[str] | None = None) -> Any:
    return Move.apply(tensor, tracer, to, back)


class TensorParallel:
    def __init__(self, tracer: Tracer, mesh_ndim: int, dim: int) -> None:
        self._tracer, self._mesh_ndim, self._dim = tracer, mesh_ndim, dim

    def on_mesh(self, placement: Any) -> list[str]:
        return [placement_text(placement if m == self._dim else R) for m in range(self._mesh_ndim)]

    def _from_local(self, tensor: Any, layout: Any) -> Any:
        if tensor in self._tracer.dtensors:
            return tensor
        wrapped = moved(
            self._tracer,
            tensor,
            None if layout.is_partial() else self.on_mesh(layout),
            self.on_mesh(R if layout.is_partial() else layout),
        )
        self._tracer.dtensors[wrapped] = True
        return wrapped

    def _to_local(self, tensor: Any) -> Any:
        local = moved(self._tracer, tensor, None)
        self._tracer.dtensors.pop(local, None)
        return local

    def _prepare(self, tensor: Any, given: Any, wanted: Any, as_local: bool = False) -> Any:
        """`given` is None where the tensor is moved from wherever it lies."""
        if given is not None:
            tensor = self._from_local(tensor, given)
        if wanted is not None and wanted != given:
            tensor = moved(self._tracer, tensor, self.on_mesh(wanted))
        return self._to_local(tensor) if as_local else tensor

    def _before_layer(self, given: Any, wanted: Any, _: Any, args: Any) -> Any:
        return self._prepare(args[0], given, wanted)

    def _before_norm(self, layout: Any, _: Any, args: Any) -> Any:
        return self._prepare(args[0], None if args[0] in self._tracer.dtensors else layout, layout)

    def _after_layer(self, wanted: Any, as_local: bool, _: Any, __: Any, output: Any) -> Any:
        return self._prepare(output, None, wanted, as_local)

    def _prepare_each(self, values: Any, given: Any, wanted: Any, as_local: bool) -> Any:
        if len(values) != len(given):
            raise ValueError(f"there are {len(values)} values, but the style has {len(given)}")
        return tuple(
            value if layout is None else self._prepare(value, layout, desired, as_local)
            for value, layout, desired in zip(values, given, wanted, strict=True)
        )

    def _before_module(self, style: Any, _: Any, args: Any, kwargs: Any) -> Any:
        as_local = style.use_local_output
        if style.input_layouts is not None:
            args = self._prepare_each(
                args, style.input_layouts, style.desired_input_layouts, as_local
            )
        for key in kwargs.keys() & style.input_kwarg_layouts.keys():
            layouts = style.input_kwarg_layouts[key], style.desired_input_kwarg_layouts.get(key)
            kwargs = kwargs | {key: self._prepare(kwargs[key], *layouts, as_local)}
        return args, kwargs

    def _after_module(self, style: Any, _: Any, __: Any, output: Any) -> Any:
        outputs = self._prepare_each(
            output if isinstance(output, tuple) else (output,),
            style.output_layouts,
            style.desired_output_layouts,
            style.use_local_output,
        )
        return outputs[0] if len(outputs) == 1 else outputs

    def _apply(self, style: Any, module: Any, hooks: contextlib.ExitStack) -> dict[str, Any]:
        """Gives the placements of the module's parameters."""
        names = [name for name, _ in module.named_parameters()]
        before, after = module.register_forward_pre_hook, module.register_forward_hook
        is_table = isinstance(module, nn.Embedding)
        if type(style) is PrepareModuleInputOutput:
            self._apply(style.prepare_module_input, module, hooks)
            return self._apply(style.prepare_module_output, module, hooks)
        if type(style) is PrepareModuleInput:
            hooks.enter_context(before(partial(self._before_module, style), with_kwargs=True))
            return {}
        if type(style) is PrepareModuleOutput:
            hooks.enter_context(after(partial(self._after_module, style)))
            return {}
        if type(style) is SequenceParallel:
            hooks.enter_context(before(partial(self._before_norm, *style.sequence_sharding)))
            hooks.enter_context(after(partial(self._after_layer, None, style.use_local_output)))
            return dict.fromkeys(names, R)
        if type(style) not in (ColwiseParallel, RowwiseParallel):
            raise ValueError(
                f"the style {style!r} is not known; leave it out, and describe that module with "
                "`placements` and `module_outputs`"
            )
        if not is_table and not isinstance(module, nn.Linear):
            raise ValueError(f"{type(style).__name__} takes only nn.Linear and nn.Embedding")
        by_rows = type(style) is RowwiseParallel
        wanted = Shard(-1) if by_rows and not is_table else R
        hooks.enter_context(before(partial(self._before_layer, style.input_layouts[0], wanted)))
        hooks.enter_context(
            after(partial(self._after_layer, style.output_layouts[0], style.use_local_output))
        )
        return {n: R if by_rows and n == "bias" else Shard(int(by_rows != is_table)) for n in names}

    def apply(
        self, plan: Mapping[str, Any], modules: dict[str, Any], hooks: contextlib.ExitStack
    ) -> dict[str, list[str]]:
        """Gives the placements of the parameters that the plan makes DTensors of."""
        parameters = [name for name, _ in modules[""].named_parameters()]
        if plan and not any(matching(pattern, modules) for pattern in plan):
            raise no_match(next(iter(plan)), modules)
        placed: dict[str, list[str]] = {}
        for pattern, style in plan.items():
            paths = matching(pattern, modules)
            if matching(pattern, parameters):
                raise ValueError(
                    f"tp_plan: {pattern!r} names parameters, not modules; leave it out, and "
                    "describe them with `placements` and `module_outputs`"
                )
            if isinstance(style, str):  # Such a plan also names modules that a model may lack.
                style = TRANSFORMERS_STYLES.get(style, style)
            elif not paths:
                warnings.warn(f"tp_plan: {no_match(pattern, modules)}", stacklevel=2)
            for path in paths if style is not None else ():
                try:
                    own = self._apply(style, modules[path], hooks)
                except ValueError as error:
                    raise ValueError(f"tp_plan, at the module {path!r}: {error}") from None
                placed |= {f"{path}.{n}".lstrip("."): self.on_mesh(p) for n, p in own.items()}
        return placed
