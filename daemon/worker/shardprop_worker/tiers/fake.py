"""The fake tier for metadata: FakeTensor, with its fallback to real kernels off."""

import contextlib
from typing import Any

import torch
from shardprop.torch._descriptors import Builder
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_leaves

from .call import Call
from .failure import Failure
from .metadata import Observer
from .symbols import Symbols


def _shows_stored_elements(call: Call, results: Any) -> bool:
    """A fake sparse tensor stores none, under indices of a dtype that no descriptor gives."""
    if all("strided" in d.get("layout", "strided") for d in call.descriptors):
        return False
    tensors = [t for t in tree_leaves(results) if isinstance(t, torch.Tensor)]
    return "indices" in call.op.name() or any(
        t.layout == torch.strided and 0 in t.shape for t in tensors
    )


def answer(call: Call) -> dict[str, Any]:
    symbols = Symbols()
    symbols.declare(call.values)
    mode = FakeTensorMode(allow_fallback_kernels=False, shape_env=symbols.env)
    mode.cache_enabled = False  # it is shared by all modes, and never shrinks
    builder = Builder(mode, symbols.read)
    args, kwargs = call.arguments(builder.tensor, symbols.read)
    observer = Observer(call, builder.tensors, symbols.write)
    with mode, enable_python_dispatcher() if symbols.in_use else contextlib.nullcontext():
        results = call.op(*args, **kwargs)
    if _shows_stored_elements(call, results):
        raise Failure("data_dependent", "the result depends on what the sparse tensor holds")
    return observer.reply(results)
