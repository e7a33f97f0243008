"""The fake tier for metadata: FakeTensor, with its fallback to real kernels off."""

import contextlib
from typing import Any

from shardprop.torch._descriptors import Builder
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode

from .call import Call
from .metadata import Observer
from .symbols import Symbols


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
    return observer.reply(results)
