"""The eager tier for metadata: the real kernel, on zeros laid out as the request says."""

import re
from typing import Any

import torch
from shardprop.torch._descriptors import Builder, Descriptor

from . import allowlist
from .call import Call
from .failure import Failure
from .metadata import Observer
from .options import Options

# What kernels say about zeros, which they would not say about the caller's values.
ABOUT_VALUES = re.compile(
    r"ZeroDivisionError|singular|positive-definite|failed to converge|[Pp]ivots (given|passed) to"
)
TRUST_SIZES = (torch.ops.aten._cummax_helper.default, torch.ops.aten._cummin_helper.default)


def admit(call: Call, options: Options) -> None:
    allowlist.require_runnable(call.op, options)
    if call.has_mask_index():
        raise Failure("data_dependent", "what a mask selects depends on its values")
    if call.op in TRUST_SIZES and len({str(d["size"]) for d in call.descriptors}) > 1:
        raise Failure("unsupported", "the kernel writes out of bounds unless all sizes are equal")
    if (needed := call.input_bytes()) > options.memory_cap:
        raise Failure("memory_cap", f"the inputs need {needed} bytes")


def _no_symbol(_: Any) -> Any:
    raise Failure("unsupported", "a real kernel cannot run on symbolic sizes")


class ZeroBuilder(Builder):
    def __init__(self, device: torch.device) -> None:
        super().__init__(None, lambda n: n if isinstance(n, int) else _no_symbol(n))
        self.device = device

    def sparse(self, descriptor: Descriptor, *_: Any) -> Any:
        raise Failure("unsupported", "a sparse tensor's descriptor does not say what it holds")

    def fill(self) -> None:
        for tensor in self.tensors.values():
            tensor.untyped_storage().fill_(0)  # type: ignore[attr-defined]


def _needs_gpu(op: Any) -> bool:
    keys = (
        "CPU",
        "CompositeExplicitAutograd",
        "CompositeExplicitAutogradNonFunctional",
        "CompositeImplicitAutograd",
    )
    return not any(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key) for key in keys)


def _device_for(call: Call, options: Options) -> torch.device:
    if call.device().type != "cuda" or not _needs_gpu(call.op):
        return torch.device("cpu")
    if options.gpu is None:
        raise Failure("unsupported", "the op has no CPU kernel, and --worker-gpu is not set")
    if not torch.cuda.is_available():
        raise Failure("unsupported", f"the worker's PyTorch cannot use GPU {options.gpu}")
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(min(options.memory_cap / total, 1.0))
    return torch.device("cuda:0")


def answer(call: Call, options: Options) -> dict[str, Any]:
    admit(call, options)
    device = _device_for(call, options)
    builder = ZeroBuilder(device)
    args, kwargs = call.arguments(builder.tensor, _no_symbol, lambda _: device)
    builder.fill()
    observer = Observer(call, builder.tensors, int)
    try:
        results = call.op(*args, **kwargs)
        if device.type == "cuda":
            torch.cuda.synchronize()
    except RuntimeError as error:
        if ABOUT_VALUES.search(str(error)):
            raise Failure("unsupported", f"the kernel does not take zeros: {error}") from error
        raise
    reply = observer.reply(results, stands_for=call.device())
    if call.device().type != "cpu":
        reply["executed_on"] = device.type
    return reply
