"""Sets a model up on fake tensors, runs it, and writes the graph."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from shardprop.torch._build import recognised_release
from shardprop.torch._capture.arguments import Arguments
from shardprop.torch._capture.gpu import as_on_gpu
from shardprop.torch._capture.inputs import bind_inputs, find_batch_dims
from shardprop.torch._capture.lifetimes import Lifetimes
from shardprop.torch._capture.loss import LossParallel, next_token_loss
from shardprop.torch._capture.placing import texts_by_name
from shardprop.torch._capture.precision import cast_around
from shardprop.torch._capture.spans import Spans
from shardprop.torch._capture.step import WIDENS_GRADIENTS, describe_step, reduce_dtype
from shardprop.torch._capture.tensor_parallel import TensorParallel, missing_prefix, moved
from shardprop.torch._capture.tracer import Tracer

# One of these stands for a rank's number of samples, so that its multiples can be told.
_PRIMES = (1009, 1013, 1019, 1021, 1031)
_DEPENDS_ON_VALUES = (
    torch._subclasses.fake_tensor.DataDependentOutputException,
    torch._subclasses.fake_tensor.DynamicOutputShapeException,
)


def _place_output(tracer: Tracer, placements: list[str], _: Any, __: Any, output: Any) -> Any:
    """A forward hook. Of several outputs it places the first tensor."""
    leaves, structure = tree_flatten(output)
    for index, leaf in enumerate(leaves):
        if isinstance(leaf, torch.Tensor):
            leaves[index] = moved(tracer, leaf, placements)
            break
    return tree_unflatten(leaves, structure)


def _named(path: str) -> str:
    return f"the module {path!r}" if path else "the model"


class Recording:
    def __init__(self, given: Arguments, taken_batch: int = 0) -> None:
        self._given, self._taken_batch = given, taken_batch
        self._tracer = Tracer(given.device)
        if given.is_step:
            self._tracer.lifetimes = Lifetimes(self._tracer.nodes)
        self._spans = Spans(self._tracer, given.units, given.checkpointed)

    def _apply_tp_plan(
        self, fakes: dict[str, Any], placed: dict[str, list[str]], hooks: contextlib.ExitStack
    ) -> None:
        given, tracer = self._given, self._tracer
        if not given.tp_plan or given.tp_dim is None:
            return
        prefix = missing_prefix(given.tp_plan, given.modules)
        plan = {prefix + pattern: style for pattern, style in given.tp_plan.items()}
        styled = TensorParallel(tracer, given.ndim, given.tp_dim).apply(plan, given.modules, hooks)
        by_hand = [n for n, texts in placed.items() if n in fakes and texts[given.tp_dim] != "R"]
        tracer.dtensors.update({fakes[name]: True for name in (*styled, *by_hand)})
        tracer.marks_local = True
        for name, texts in styled.items():
            is_replicated = set(placed.setdefault(name, texts)) == {"R"}
            if is_replicated and given.param_dtype and WIDENS_GRADIENTS:
                fakes[name].grad_dtype = reduce_dtype(given)

    def _make_inputs(self, hooks: contextlib.ExitStack) -> tuple[Any, inspect.BoundArguments]:
        given, tracer = self._given, self._tracer
        parameters = dict(given.model.named_parameters(remove_duplicate=False))
        buffers = dict(given.model.named_buffers(remove_duplicate=False))
        bound, leaves, structure = bind_inputs(given)
        tensors = {name: t for name, t in leaves.items() if isinstance(t, torch.Tensor)}
        placed = texts_by_name(given.placements, [*parameters, *buffers, *tensors], given.ndim)
        batch_dims = find_batch_dims(given, tensors, placed)
        if batch_dims:
            sizes = {n for t in (parameters | buffers | tensors).values() for n in t.shape}
            sizes = (sizes | {self._taken_batch}) - {0}
            tracer.batch = next(p for p in _PRIMES if all(n % p for n in sizes))

        dtype = given.param_dtype
        fakes = {name: tracer.input(name, t, dtype) for name, t in parameters.items()}
        fakes |= {name: tracer.input(name, t) for name, t in buffers.items()}
        passed = {n: tracer.input(n, t, batch_dim=batch_dims.get(n)) for n, t in tensors.items()}
        bound.arguments.update(tree_unflatten((leaves | passed).values(), structure))
        self._batch_dims = {tracer.refs[passed[n]]["ref"]: dim for n, dim in batch_dims.items()}
        self._leaves = {
            tracer.refs[t]["ref"]: t
            for t in (*fakes.values(), *passed.values())
            if given.backward and t.requires_grad
        }

        self._apply_tp_plan(fakes, placed, hooks)
        for name, texts in placed.items():
            ref = tracer.refs[passed[name]]["ref"] if name in passed else name
            tracer.inputs_by_any_name[ref].setdefault("placements", list(texts))
        return fakes, bound

    def _enter_modes(self, stack: contextlib.ExitStack) -> None:
        given, tracer = self._given, self._tracer
        for mode in (torch.set_grad_enabled(given.backward), tracer.fake_mode, tracer):
            stack.enter_context(mode)
        if given.device.startswith("cuda"):
            stack.enter_context(as_on_gpu(tracer))
        if given.device.startswith("cuda") or not given.is_step:
            # The math form plans alike on every build of the CPU's kernels.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        # It cannot see that positions only rise, and would make a mask that a real run has not.
        masking = sys.modules.get("transformers.masking_utils")
        if hasattr(masking, "find_packed_sequence_indices"):
            stack.enter_context(
                mock.patch.object(masking, "find_packed_sequence_indices", lambda _: None)
            )

    def _explained(self, error: Exception) -> Exception:
        path = self._tracer.failed_in
        if path is None:
            return error
        advice = "run that module alone on the meta device to see what it needs"
        if isinstance(error, _DEPENDS_ON_VALUES):
            advice = (
                "that depends on values, which a capture lacks; give it fixed sizes and flow, as "
                'Transformers\' experts have with experts_implementation="grouped_mm"'
            )
        elif isinstance(error, ValueError):
            advice = "change the module, or the plan"
        return RuntimeError(
            f"capture failed in {_named(path)} ({type(self._given.modules[path]).__name__}), with "
            f"{type(error).__name__}: {error}; {advice}"
        )

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[inspect.BoundArguments]:
        given, tracer = self._given, self._tracer
        with contextlib.ExitStack() as stack:
            fakes, arguments = self._make_inputs(stack)
            outputs = texts_by_name(given.module_outputs, list(given.modules), given.ndim)
            for path, texts in outputs.items():
                hook = partial(_place_output, tracer, texts)
                stack.enter_context(given.modules[path].register_forward_hook(hook))
            for path in given.units if given.mp_policy else ():
                cast_around(given.modules[path], given.mp_policy, stack)
            self._spans.follow(given.modules, stack)
            tracer.follow_modules(given.model, stack)
            stack.enter_context(_reparametrize_module(given.model, fakes))
            self._enter_modes(stack)
            try:
                yield arguments
            except Exception as error:
                raise self._explained(error) from error

    def _forward(self, arguments: inspect.BoundArguments) -> list[torch.Tensor]:
        given, tracer = self._given, self._tracer
        with contextlib.ExitStack() as stack:
            if given.is_step:
                stack.enter_context(self._spans.saving())
            if given.loss_parallel:
                stack.enter_context(LossParallel(tracer, ["R"] * given.ndim))
            results = tree_leaves(given.model(*arguments.args, **arguments.kwargs))
            results = [t for t in results if isinstance(t, torch.Tensor) and t in tracer.refs]
            if given.loss:
                results = [next_token_loss(results[0])]
        first = [t for t in results if t.requires_grad][:1]
        # A trainer keeps only the loss.
        return [t.sum() if t.ndim else t for t in first] if given.is_step and first else results

    def _run(self, arguments: inspect.BoundArguments) -> list[dict[str, Any]]:
        """The backward pass starts from the first output that has a gradient."""
        results = self._forward(arguments)
        self._tracer.phase = "backward"
        outputs = [dict(self._tracer.refs[result]) for result in results]
        if (root := next((t for t in results if t.requires_grad), None)) is not None:
            torch.autograd.backward(root, torch.ones_like(root))
        return outputs

    def _check_other_batch(self) -> None:
        """The graph is to hold for any number of samples, so another must give the same ops."""
        other = Recording(self._given, self._tracer.batch)
        with other._tracing() as arguments:
            other._forward(arguments)
        for first, second in zip(self._tracer.nodes, other._tracer.nodes, strict=False):
            if any(first.get(key) != second.get(key) for key in ("op", "args", "kwargs")):
                raise ValueError(
                    f"in {_named(first['module'])}, {first['op']} is not in proportion to the "
                    "number of samples; say which dimension counts them, as in "
                    "placements={'tokens': 'S(0),R'}, or leave that op out of the captured model"
                )

    def graph(self) -> dict[str, Any]:
        given, tracer = self._given, self._tracer
        with self._tracing() as arguments:
            outputs = self._run(arguments)
        if tracer.lifetimes:
            tracer.lifetimes.finish()
        if tracer.batch:
            self._check_other_batch()

        for descriptor in tracer.inputs.values():
            descriptor.setdefault("placements", ["R"] * given.ndim)
        gradients = {}
        for name, leaf in self._leaves.items():
            if leaf.grad is not None:
                gradients[name] = len(outputs)
                fields = {
                    "name": f"{name}.grad",
                    "placements": [*tracer.inputs[name]["placements"]],
                }
                outputs.append(tracer.refs[leaf.grad] | fields)
        release = recognised_release()
        graph = {
            **({"torch": release} if release else {}),
            "meshes": [given.mesh],
            "inputs": tracer.inputs,
            "nodes": tracer.nodes,
            "outputs": outputs,
        }
        if given.is_step:
            graph["step"] = describe_step(given, self._spans, self._batch_dims, gradients)
        return graph
