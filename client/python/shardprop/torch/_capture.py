"""A module's training step as a graph for `propagate_graph`."""

import contextlib
import difflib
import fnmatch
import inspect
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils._pytree import (
    keystr,
    tree_flatten,
    tree_leaves,
    tree_map_with_path,
    tree_unflatten,
)

from shardprop.torch._build import recognised_release
from shardprop.torch._gpu_attention import GpuAttention
from shardprop.torch._tracer import Tracer

PLACEMENT = re.compile(r"\w+(?:\([^()]*\))?")


def _placement_texts(pattern: str, placements: Any) -> list[str]:
    # Imported here because they name PyTorch's internals, which another version may lack.
    from torch.distributed.tensor import Placement

    from shardprop.torch._placements import placement_text

    if isinstance(placements, str):
        return PLACEMENT.findall(placements.replace(" ", ""))
    if isinstance(placements, Placement):
        return [placement_text(placements)]
    if not isinstance(placements, Sequence):
        raise TypeError(f"{pattern!r} needs placements such as 'R,S(0)', not {placements!r}")
    return [text for placement in placements for text in _placement_texts(pattern, placement)]


def _plan(placements: Mapping[str, Any] | None) -> dict[str, list[str]]:
    return {key: _placement_texts(key, value) for key, value in (placements or {}).items()}


def _mesh(mesh: Mapping[str, int] | Sequence[int], device: str) -> dict[str, Any]:
    if isinstance(mesh, Mapping):
        return {"shape": list(mesh.values()), "names": list(mesh), "device": device}
    return {"shape": list(mesh), "device": device}


def _match(plan: dict[str, list[str]], names: list[str], ndim: int) -> dict[str, list[str]]:
    """The placements of each name that a pattern matches."""
    placed: dict[str, list[str]] = {}
    for pattern, placements in plan.items():
        if len(placements) != ndim:
            raise ValueError(f"{pattern!r} has {len(placements)} placements for a {ndim}-D mesh")
        matches = fnmatch.filter(names, pattern)
        if not matches:
            near = difflib.get_close_matches(pattern, names, cutoff=0)
            raise ValueError(f"{pattern!r} matches nothing; the nearest names are {near}")
        placed |= {name: placements for name in matches if name not in placed}
    return placed


def _place_output(tracer: Tracer, placements: list[str], _: Any, __: Any, output: Any) -> Any:
    """A forward hook. Of several outputs it places the first tensor."""
    leaves, structure = tree_flatten(output)
    for index, leaf in enumerate(leaves):
        if isinstance(leaf, torch.Tensor):
            leaves[index] = placed = tracer.place(leaf, placements)
            if placed.requires_grad:
                hook = partial(tracer.place, placements=placements)
                placed.register_hook(hook)  # type: ignore[no-untyped-call]
            break
    return tree_unflatten(leaves, structure)


def _arguments(model: nn.Module, inputs: Any, tracer: Tracer) -> inspect.BoundArguments:
    """The inputs as fake tensors, each named after its parameter of `forward`."""
    bind = inspect.signature(model.forward).bind
    if isinstance(inputs, Mapping):
        bound = bind(**inputs)
    else:
        bound = bind(*inputs) if isinstance(inputs, tuple | list) else bind(inputs)

    def fake(path: Any, value: Any) -> Any:
        words = re.findall(r"\w+", keystr(path))
        if bound.signature.parameters[words[0]].kind == inspect.Parameter.VAR_KEYWORD:
            del words[0]
        return tracer.input(".".join(words), value) if isinstance(value, torch.Tensor) else value

    bound.arguments.update(tree_map_with_path(fake, dict(bound.arguments)))
    return bound


def _gradients(outputs: list[torch.Tensor], leaves: list[torch.Tensor]) -> Sequence[Any]:
    """Starts from the first output that has a gradient, which is the loss if there is one."""
    root = next((output for output in outputs if output.requires_grad), None)
    if root is None:
        return [None] * len(leaves)
    return torch.autograd.grad(root, leaves, torch.ones_like(root), allow_unused=True)


def capture(
    model: nn.Module,
    inputs: Any,
    *,
    mesh: Mapping[str, int] | Sequence[int] | None = None,
    placements: Mapping[str, Any] | None = None,
    module_outputs: Mapping[str, Any] | None = None,
    device: str = "cuda",
    backward: bool = True,
) -> dict[str, Any]:
    """Traces a forward and backward pass without running it. The result can be saved as JSON.

    inputs: a tensor, a tuple of arguments or a dict of keyword arguments. No data is read.
    mesh: sizes, by name or in order. `shardprop graph --mesh` can replace them.
    placements: from patterns of parameters', buffers' and inputs' names to their placements, one
        for each mesh dimension. The first pattern that matches wins; the rest are replicated.
    module_outputs: the same for modules' paths. Their output, and its gradient, is redistributed.
    device: the mesh's.
    """
    plan = _plan(placements)
    mesh_fields = _mesh(mesh or [1] * max(map(len, plan.values()), default=1), device)

    tracer = Tracer(device)
    state = dict(model.named_parameters(remove_duplicate=False)) | dict(
        model.named_buffers(remove_duplicate=False)
    )
    fakes = {name: tracer.input(name, tensor) for name, tensor in state.items()}
    arguments = _arguments(model, inputs, tracer)
    given = [t for t in tree_leaves([fakes, arguments.arguments]) if isinstance(t, torch.Tensor)]
    ndim = len(mesh_fields["shape"])
    for name, texts in _match(plan, list(tracer.inputs_by_any_name), ndim).items():
        tracer.inputs_by_any_name[name].setdefault("placements", list(texts))
    modules = dict(model.named_modules())
    placed_modules = _match(_plan(module_outputs), list(modules), ndim)
    leaves = {tracer.refs[t]["ref"]: t for t in given if backward and t.requires_grad}

    with contextlib.ExitStack() as stack:
        for name, texts in placed_modules.items():
            stack.enter_context(
                modules[name].register_forward_hook(partial(_place_output, tracer, texts))
            )
        tracer.follow_modules(model, stack)
        stack.enter_context(_reparametrize_module(model, fakes))
        for mode in (torch.set_grad_enabled(backward), tracer.fake_mode, tracer):
            stack.enter_context(mode)
        # The math form plans alike on every build of the CPU's kernels.
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if device.startswith("cuda"):
            stack.enter_context(GpuAttention())
        results = tree_leaves(model(*arguments.args, **arguments.kwargs))
        results = [t for t in results if isinstance(t, torch.Tensor) and t in tracer.refs]
        tracer.phase = "backward"
        gradients = _gradients(results, list(leaves.values()))

    for descriptor in tracer.inputs.values():
        descriptor.setdefault("placements", ["R"] * ndim)
    outputs = [dict(tracer.refs[result]) for result in results]
    for name, gradient in zip(leaves, gradients, strict=True):
        if gradient is not None:
            wanted = list(tracer.inputs[name]["placements"])
            outputs.append(tracer.refs[gradient] | {"name": f"{name}.grad", "placements": wanted})
    release = recognised_release()
    return {
        **({"torch": release} if release else {}),
        "meshes": [mesh_fields],
        "inputs": tracer.inputs,
        "nodes": tracer.nodes,
        "outputs": outputs,
    }
