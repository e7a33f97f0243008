"""One call of `capture`: sets the model up on fake tensors, runs it, and writes the graph."""

import contextlib
import dataclasses
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.distributed.fsdp._fully_shard._fsdp_param import FSDPParam
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils._pytree import (
    keystr,
    tree_flatten,
    tree_flatten_with_path,
    tree_leaves,
    tree_unflatten,
)

from shardprop.torch._build import recognised_release
from shardprop.torch._capture import placing
from shardprop.torch._capture.gpu import as_on_gpu
from shardprop.torch._capture.lifetimes import Lifetimes
from shardprop.torch._capture.loss import LossParallel, next_token_loss
from shardprop.torch._capture.patterns import matching_any
from shardprop.torch._capture.step import Spans
from shardprop.torch._capture.tensor_parallel import TensorParallel, missing_prefix, moved
from shardprop.torch._capture.tracer import Tracer
from shardprop.torch._descriptors import constant_name

OPTIMIZERS = ("adamw", "adam", "sgd")
_WIDENS_GRADIENTS = hasattr(FSDPParam, "unsharded_grad_dtype")  # FSDP2 does, from 2.15 on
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


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _is_inside(path: str, other: str) -> bool:
    return path != other and (not other or path.startswith(other + "."))


@dataclasses.dataclass
class Recording:
    """Its fields are the arguments of `capture`."""

    model: nn.Module
    inputs: Any
    mesh: Any
    placements: Any
    module_outputs: Any
    device: str
    backward: bool
    tp_plan: Any
    fully_shard: Any
    checkpoint: Any
    optimizer: Any
    selective: bool
    mp_policy: Any
    reshard_after_forward: bool | None
    loss: str | None
    loss_parallel: bool
    batches: Iterable[int] = (1009, 1013, 1019, 1021, 1031)  # primes; one stands for the batch

    def __post_init__(self) -> None:
        self.placements = placing.texts_by_pattern(self.placements)
        ndim = max(map(len, self.placements.values()), default=1)
        self.mesh_fields = placing.mesh_fields(self.mesh or [1] * ndim, self.device)
        self.ndim, names = len(self.mesh_fields["shape"]), self.mesh_fields.get("names", [])
        self.tp_dim = names.index("tp") if "tp" in names else None
        for name in ("fully_shard", "checkpoint"):
            if isinstance(getattr(self, name), str):
                setattr(self, name, [getattr(self, name)])
        if self.optimizer is not None:
            self.optimizer = str(getattr(self.optimizer, "__name__", self.optimizer)).lower()

        # With these, each rank runs its own samples, and no tensor is a DTensor along the others.
        is_local = self.is_local = self.tp_plan is not None or self.fully_shard is not None
        self.data_dims = [m for m in range(self.ndim) if is_local and m != self.tp_dim]
        self.is_step = is_local or self.checkpoint is not None or self.optimizer is not None
        self._check_options()

        self.tracer, self.modules = Tracer(self.device), dict(self.model.named_modules())
        if self.is_step:
            self.tracer.lifetimes = Lifetimes(self.tracer.nodes)
        self._find_spans()

    def _check_options(self) -> None:
        is_fsdp, tunes_fsdp = self.fully_shard is not None, self.reshard_after_forward is not None
        for is_wrong, why in (
            (self.optimizer not in (None, *OPTIMIZERS), f"optimizer must be one of {OPTIMIZERS}"),
            (self.loss not in (None, "cross_entropy"), 'loss must be "cross_entropy" or None'),
            (self.tp_plan and self.tp_dim is None, 'tp_plan needs a mesh dimension named "tp"'),
            (self.loss_parallel and not self.tp_plan, "loss_parallel needs a tp_plan"),
            (self.selective and not self.checkpoint, "selective needs modules in checkpoint"),
            (not is_fsdp and self.mp_policy, "mp_policy needs fully_shard"),
            (not is_fsdp and tunes_fsdp, "reshard_after_forward needs fully_shard"),
            (
                tunes_fsdp and type(self.reshard_after_forward) is not bool,
                "reshard_after_forward must be True, False or None",
            ),
            (len(self.data_dims) > 2, 'a mesh may have two dimensions besides "tp"'),
        ):
            if is_wrong:
                raise ValueError(why)

    def _find_spans(self) -> None:
        paths = list(self.modules)
        units = matching_any(self.fully_shard or (), paths)
        # Without `checkpoint`, these are the modules that `shardprop plan` tries to recompute.
        named = matching_any(self.checkpoint, paths) if self.checkpoint else [*filter(None, units)]
        outermost = [p for p in named if not any(_is_inside(p, other) for other in named)]
        self.units = [] if self.fully_shard is None else ["", *filter(None, units)]
        self.spans = Spans(self.tracer, self.units, outermost)

    def _bind(self) -> tuple[inspect.BoundArguments, dict[str, Any], Any]:
        """The arguments of `forward`, and their leaves by name."""
        bind, inputs = inspect.signature(self.model.forward).bind, self.inputs
        if isinstance(inputs, Mapping):
            bound = bind(**inputs)
        else:
            bound = bind(*inputs) if isinstance(inputs, tuple | list) else bind(inputs)
        leaves, structure = tree_flatten_with_path(dict(bound.arguments))
        named: dict[str, Any] = {}
        for path, value in leaves:
            words = re.findall(r"\w+", keystr(path))
            if bound.signature.parameters[words[0]].kind == inspect.Parameter.VAR_KEYWORD:
                del words[0]
            name = ".".join(words)
            while name in named:
                name += "'"
            named[name] = value
        return bound, named, structure

    def _batch_dims(self, tensors: dict[str, Any], placed: dict[str, list[str]]) -> dict[str, int]:
        """The dimension that counts samples, for the inputs that have one. Those without
        placements follow the first that is sharded."""
        dims = {}
        for name, texts in placed.items():
            cuts = {texts[m] for m in self.data_dims} - {"R"}
            if cuts and (name not in tensors or len(cuts) > 1 or min(cuts)[0] != "S"):
                raise ValueError(
                    f"{name!r} is placed as {','.join(texts)}, but with tp_plan or fully_shard "
                    'only the batch of an input may be sharded outside "tp"'
                )
            if cuts:
                dims[name] = int(min(cuts)[2:-1]) % tensors[name].ndim
        sharded = next(iter(dims), None)
        first = sharded or next((name for name, t in tensors.items() if t.ndim), None)
        if not self.is_local or first is None:
            return {}
        dim = dims.setdefault(first, 0)
        for name, tensor in tensors.items():
            is_alike = tensor.shape[dim : dim + 1] == tensors[first].shape[dim : dim + 1]
            if is_alike and (name not in placed or not sharded):
                dims[name] = dim
                if sharded:
                    placed[name] = [
                        t if m in self.data_dims else "R" for m, t in enumerate(placed[sharded])
                    ]
        return dims

    def _make_inputs(self, hooks: contextlib.ExitStack) -> tuple[Any, inspect.BoundArguments]:
        tracer, dtype = self.tracer, self.mp_policy and self.mp_policy.param_dtype
        parameters = dict(self.model.named_parameters(remove_duplicate=False))
        buffers = dict(self.model.named_buffers(remove_duplicate=False))
        bound, leaves, structure = self._bind()
        tensors = {name: t for name, t in leaves.items() if isinstance(t, torch.Tensor)}
        placed = placing.texts_by_name(
            self.placements, [*parameters, *buffers, *tensors], self.ndim
        )
        batch_dims = self._batch_dims(tensors, placed)
        if batch_dims:
            sizes = {n for t in (parameters | buffers | tensors).values() for n in t.shape if n}
            tracer.batch = next(p for p in self.batches if all(n % p for n in sizes))

        fakes = {name: tracer.input(name, t, dtype) for name, t in parameters.items()}
        fakes |= {name: tracer.input(name, t) for name, t in buffers.items()}
        casts = dtype if dtype and self.mp_policy.cast_forward_inputs else None
        given = {n: tracer.input(n, t, casts, batch_dims.get(n)) for n, t in tensors.items()}
        bound.arguments.update(tree_unflatten((leaves | given).values(), structure))
        self.batch_dims = {tracer.refs[given[n]]["ref"]: dim for n, dim in batch_dims.items()}
        self.leaves = {
            tracer.refs[t]["ref"]: t
            for t in (*fakes.values(), *given.values())
            if self.backward and t.requires_grad
        }

        if self.tp_plan and self.tp_dim is not None:
            prefix = missing_prefix(self.tp_plan, self.modules)
            plan = {prefix + pattern: style for pattern, style in self.tp_plan.items()}
            styled = TensorParallel(tracer, self.ndim, self.tp_dim).apply(plan, self.modules, hooks)
            by_hand = [n for n, texts in placed.items() if n in fakes and texts[self.tp_dim] != "R"]
            tracer.dtensors.update({fakes[name]: True for name in (*styled, *by_hand)})
            tracer.marks_local, placed = True, styled | placed
            for name in (n for n in styled if set(placed[n]) == {"R"} and dtype):
                if _WIDENS_GRADIENTS:  # before it all-reduces those that are partial
                    fakes[name].grad_dtype = self.mp_policy.reduce_dtype or parameters[name].dtype
        for name, texts in placed.items():
            ref = tracer.refs[(fakes | given)[name]]["ref"] if name in given else name
            tracer.inputs_by_any_name[ref].setdefault("placements", list(texts))
        return fakes, bound

    def _enter_modes(self, stack: contextlib.ExitStack) -> None:
        for mode in (torch.set_grad_enabled(self.backward), self.tracer.fake_mode, self.tracer):
            stack.enter_context(mode)
        if self.device.startswith("cuda"):
            stack.enter_context(as_on_gpu(self.tracer))
        if self.device.startswith("cuda") or not self.is_step:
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

    def _forward(self, arguments: inspect.BoundArguments) -> list[torch.Tensor]:
        with contextlib.ExitStack() as stack:
            if self.is_step:
                stack.enter_context(self.spans.saving())
            if self.loss_parallel:
                stack.enter_context(LossParallel(self.tracer, ["R"] * self.ndim))
            results = tree_leaves(self.model(*arguments.args, **arguments.kwargs))
            results = [t for t in results if isinstance(t, torch.Tensor) and t in self.tracer.refs]
            if self.loss:
                results = [next_token_loss(results[0])]
        first = [t for t in results if t.requires_grad][:1]
        # A trainer keeps only the loss.
        return [t.sum() if t.ndim else t for t in first] if self.is_step and first else results

    def _run(self, arguments: inspect.BoundArguments) -> list[dict[str, Any]]:
        """The backward pass starts from the first output that has a gradient."""
        results = self._forward(arguments)
        self.tracer.phase = "backward"
        outputs = [dict(self.tracer.refs[result]) for result in results]
        if (root := next((t for t in results if t.requires_grad), None)) is not None:
            torch.autograd.backward(root, torch.ones_like(root))
        return outputs

    def _explained(self, error: Exception) -> Exception:
        path = self.tracer.failed_in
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
        where = f"the module {path!r}" if path else "the model"
        return RuntimeError(
            f"capture failed in {where} ({type(self.modules[path]).__name__}), with "
            f"{type(error).__name__}: {error}; {advice}"
        )

    def _step(self, gradients: dict[str, int]) -> dict[str, Any]:
        units = self.spans.units()
        for unit in units:
            keeps = not unit["module"] if self.reshard_after_forward is None else False
            unit["reshards"] = not keeps and self.reshard_after_forward is not False
        numbers = {unit["module"]: number for number, unit in enumerate(units)}
        parameters = []
        for name, parameter in self.model.named_parameters():
            fields = {"input": name, "dtype": constant_name(parameter.dtype)}
            around = [path for path in numbers if _is_inside(name, path)]
            facts = {
                "unit": numbers.get(max(around, key=len, default="")),
                "gradient": gradients.get(name),
            }
            parameters.append(fields | _without_none(facts))
        reduce_dtype = self.mp_policy and self.mp_policy.reduce_dtype
        if self.mp_policy and _WIDENS_GRADIENTS:
            reduce_dtype = reduce_dtype or next(self.model.parameters()).dtype
        level = "selective" if self.selective else "full" if self.checkpoint else "none"
        step = {
            "data_dims": self.data_dims,
            "batch": self.batch_dims,
            "parameters": parameters,
            "buffers": [name for name, _ in self.model.named_buffers()],
            "units": units,
            "checkpointed": self.spans.checkpointed(),
            "checkpointing": level,
            "optimizer": self.optimizer,
            "reduce_dtype": reduce_dtype and constant_name(reduce_dtype),
            "_setup": self._setup(),
        }
        return _without_none(step)

    def _setup(self) -> dict[str, Any]:
        """What `shardprop plan` needs to write the lines that set the model up."""
        dtype = self.mp_policy and self.mp_policy.param_dtype
        has_strings = any(isinstance(style, str) for style in (self.tp_plan or {}).values())
        setup = {
            "units": list(self.fully_shard or ()),
            "checkpointed": list(self.checkpoint or self.fully_shard or ()),
            "param_dtype": dtype and constant_name(dtype),
            "reshard_after_forward": self.reshard_after_forward,
            "tp_plan": "transformers" if has_strings else "styles" if self.tp_plan else None,
            "tp_prefix": missing_prefix(self.tp_plan, self.modules) if self.tp_plan else None,
            "loss_parallel": self.loss_parallel,
        }
        return _without_none(setup)

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[inspect.BoundArguments]:
        tracer = self.tracer
        with contextlib.ExitStack() as stack:
            fakes, arguments = self._make_inputs(stack)
            plan = placing.texts_by_pattern(self.module_outputs)
            for path, texts in placing.texts_by_name(plan, list(self.modules), self.ndim).items():
                hook = partial(_place_output, tracer, texts)
                stack.enter_context(self.modules[path].register_forward_hook(hook))
            self.spans.follow(self.modules, stack)
            tracer.follow_modules(self.model, stack)
            stack.enter_context(_reparametrize_module(self.model, fakes))
            self._enter_modes(stack)
            try:
                yield arguments
            except Exception as error:
                raise self._explained(error) from error

    def _check_other_batch(self) -> None:
        """The graph is to hold for any number of samples, so another must give the same ops."""
        other = dataclasses.replace(
            self, batches=(p for p in self.batches if p != self.tracer.batch)
        )
        with other._tracing() as arguments:
            other._forward(arguments)
        for first, second in zip(self.tracer.nodes, other.tracer.nodes, strict=False):
            if any(first.get(key) != second.get(key) for key in ("op", "args", "kwargs")):
                where = f"the module {first['module']!r}" if first["module"] else "the model"
                raise ValueError(
                    f"in {where}, {first['op']} is not in proportion to the number of samples; "
                    "say which dimension counts them, as in placements={'tokens': 'S(0),R'}, or "
                    "leave that op out of the captured model"
                )

    def graph(self) -> dict[str, Any]:
        tracer = self.tracer
        with self._tracing() as arguments:
            outputs = self._run(arguments)
        if tracer.lifetimes:
            tracer.lifetimes.finish()
        if tracer.batch:
            self._check_other_batch()

        for descriptor in tracer.inputs.values():
            descriptor.setdefault("placements", ["R"] * self.ndim)
        gradients = {}
        for name, leaf in self.leaves.items():
            if leaf.grad is not None:
                gradients[name], wanted = len(outputs), list(tracer.inputs[name]["placements"])
                outputs.append(
                    tracer.refs[leaf.grad] | {"name": f"{name}.grad", "placements": wanted}
                )
        release = recognised_release()
        return {
            **({"torch": release} if release else {}),
            "meshes": [self.mesh_fields],
            "inputs": tracer.inputs,
            "nodes": tracer.nodes,
            "outputs": outputs,
            **({"step": self._step(gradients)} if self.is_step else {}),
        }
