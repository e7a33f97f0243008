"""The tensors among a model's arguments: their names, and which dimension counts samples."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from torch.utils._pytree import keystr, tree_flatten_with_path

from shardprop.torch._capture.arguments import Arguments


def bind_inputs(given: Arguments) -> tuple[inspect.BoundArguments, dict[str, Any], Any]:
    """The arguments of `forward`, their leaves by name, and how those nest."""
    bind, inputs = inspect.signature(given.model.forward).bind, given.inputs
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


def find_batch_dims(
    given: Arguments, tensors: dict[str, Any], placed: dict[str, list[str]]
) -> dict[str, int]:
    """Inputs without placements follow the first that is sharded, and are added to `placed`."""
    dims = {}
    for name, texts in placed.items():
        cuts = {texts[m] for m in given.data_dims} - {"R"}
        if cuts and (name not in tensors or len(cuts) > 1 or min(cuts)[0] != "S"):
            raise ValueError(
                f"{name!r} is placed as {','.join(texts)}, but with tp_plan or fully_shard "
                'only the batch of an input may be sharded outside "tp"'
            )
        if cuts:
            dims[name] = int(min(cuts)[2:-1]) % tensors[name].ndim
    sharded = next(iter(dims), None)
    first = sharded or next((name for name, t in tensors.items() if t.ndim), None)
    if not given.is_local or first is None:
        return {}
    dim = dims.setdefault(first, 0)
    for name, tensor in tensors.items():
        is_alike = tensor.shape[dim : dim + 1] == tensors[first].shape[dim : dim + 1]
        if is_alike and (name not in placed or not sharded):
            dims[name] = dim
            if sharded:
                cut = enumerate(placed[sharded])
                placed[name] = [text if m in given.data_dims else "R" for m, text in cut]
    return dims
