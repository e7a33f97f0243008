"""Keeps FakeTensor's fallback out of the trainer while DTensor propagates.

For an op with no meta kernel, FakeTensor runs the real kernel on zeros of the tensors' global
sizes. Here a C rule or a worker describes the outputs instead. Where neither can, a kernel whose
inputs are small enough to do no harm runs as it would have.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._mode_utils import no_dispatch
from torch.utils._pytree import TreeSpec, tree_map, tree_unflatten

from shardprop import _native
from shardprop._connections import Error
from shardprop.torch._build import with_build_tag
from shardprop.torch._descriptors import Builder
from shardprop.torch._link import Link
from shardprop.torch._report import Counts
from shardprop.torch._values import DTYPE_NAMES, Declined, plain_value

Function = Callable[..., Any]

SMALL_BYTES = 16 << 20  # not worth waiting for a worker that is not at hand
HARMLESS_BYTES = 256 << 20  # for an op that no worker will run


def _bytes_of(tensors: list[torch.Tensor]) -> int:
    return sum(tensor.numel() * tensor.itemsize for tensor in tensors)


def _size_text(tensors: list[torch.Tensor]) -> str:
    amount, unit = float(_bytes_of(tensors)), "bytes"
    for larger in ("KiB", "MiB", "GiB", "TiB"):
        if amount >= 1024:
            amount, unit = amount / 1024, larger
    return f"{amount:.4g} {unit} ({', '.join(str(list(tensor.shape)) for tensor in tensors)})"


def _stand_in(tensor: torch.Tensor, number: int) -> dict[str, Any]:
    """The zeros that FakeTensor would make. Every rank numbers them alike, and so asks alike."""
    if tensor.layout != torch.strided:
        raise Declined(f"an input has layout {tensor.layout}")
    with no_dispatch():
        stride = torch.empty_like(tensor, device="meta").stride()
    return {
        "size": tensor.shape,
        "stride": stride,
        "dtype": DTYPE_NAMES[tensor.dtype],
        "device": tensor.device.type,
        "id": number,
        "storage": number,
    }


def _results(op: OpOverload, outputs: list[Any]) -> Any:
    returns = op._schema.returns
    if len(returns) != 1:
        return tuple(outputs) or None
    return outputs if isinstance(returns[0].type, torch.ListType) else outputs[0]


class _Propagation(threading.local):
    def __init__(self) -> None:
        self.ops: list[OpOverload] = []  # the outermost first
        self.failure: RuntimeError | None = None


class _Unshardable(Exception):
    """DTensor is going to refuse the op, whatever its outputs are."""


class Fallback:
    def __init__(self, link: Link, counts: Counts, release: str | None, propagator: Any) -> None:
        self._propagator = propagator
        self._release = release and with_build_tag(release)
        self._link = link
        self._counts = counts
        self._propagation = _Propagation()

    def guarded(self, propagate: Function) -> Function:
        """`propagate`, with the fallback diverted for as long as it runs."""
        state = self._propagation

        def guarded_propagate(op_schema: Any) -> Any:
            state.ops.append(op_schema.op)
            try:
                return propagate(op_schema)
            except _Unshardable:
                return None  # as its outputs' metadata
            finally:
                state.ops.pop()
                # DTensor's decompositions swallow errors. A rank that then chose other placements
                # than its peers would hang them.
                if state.failure and not state.ops:
                    failure, state.failure = state.failure, None
                    raise failure

        return guarded_propagate

    def in_place_of(self, run_kernel: Function) -> Function:
        """Outside DTensor's propagation, FakeTensor is the user's and stays as it is."""

        def run_fallback_kernel(*args: Any, **kwargs: Any) -> Any:
            run_here = functools.partial(run_kernel, *args, **kwargs)
            return self._divert(run_here, *args, **kwargs) if self._propagation.ops else run_here()

        return run_fallback_kernel

    def _divert(
        self,
        run_here: Function,
        mode: FakeTensorMode,
        op: OpOverload,
        leaves: list[Any],
        structure: TreeSpec,
        no_kernel: Exception,
    ) -> Any:
        if torch.Tag.inplace_view in op.tags:
            raise no_kernel
        inputs = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        builder = Builder(mode)
        builder.tensors.update(enumerate(inputs))

        def rebuild(output: Any) -> Any:
            if not isinstance(output, dict):
                return output
            if "id" not in output and output.get("storage", -1) >= 0:
                raise no_kernel  # FakeTensor's fallback makes no views.
            if not all(type(size) is int for size in output["size"]):
                raise Declined("the size of an output depends on values")
            # The request leaves out the device's index, which differs between ranks.
            devices = (t.device for t in inputs if t.device.type == output.get("device"))
            device = next(devices, output.get("device", "cpu"))
            return builder.tensor({**output, "device": str(device)})

        size = _bytes_of(inputs)
        try:
            reply = self._describe(self._request(op, leaves, structure), size)
            outputs = tree_map(rebuild, reply["outputs"], is_leaf=lambda x: isinstance(x, dict))
        except (Declined, Error, OSError) as error:
            code = error.code if isinstance(error, Error) else None
            if code != "memory_cap" and size <= (
                SMALL_BYTES if code == "op_error" else HARMLESS_BYTES
            ):
                self._counts.fallbacks["in_process"] += 1
                return run_here()
            if self._has_no_strategy():
                raise _Unshardable from None
            if isinstance(error, Error) and code == "op_error":
                raise RuntimeError(error.message) from None
            self._propagation.failure = RuntimeError(
                f"shardprop: to learn the outputs of {op}, FakeTensor would run it in this process "
                f"on {_size_text(inputs)} of zeros, and no worker could do that instead: {error}"
            )
            raise self._propagation.failure from None
        self._counts.fallbacks[reply["tier"]] += 1
        return _results(op, outputs)

    def _describe(self, request: dict[str, Any], size: int) -> Any:
        if reply := self._link.describe_outputs(request, self._release):
            return reply
        packed, workers = _native.pack({**request, "tiers": ["fake", "eager"]}), self._link.workers
        if size <= SMALL_BYTES:
            return workers.ask_if_at_hand(packed)
        if self._has_no_strategy():
            raise _Unshardable
        return workers.ask(packed)

    def _has_no_strategy(self) -> bool:
        """For the op whose sharding is being decided. Its metadata is asked for inside that."""
        ops, propagator = self._propagation.ops, self._propagator
        if len(ops) < 2 or ops[-1] is not ops[-2]:
            return False
        names = ("op_single_dim_strategy_funcs", "op_strategy_funcs", "op_to_rules")
        if any(ops[-1] in getattr(propagator, name, ()) for name in names):
            return False
        decompositions = getattr(propagator, "decomp_strategy", None)
        return not (decompositions and decompositions.has_decomp(ops[-1]))

    @staticmethod
    def _request(op: OpOverload, leaves: list[Any], structure: TreeSpec) -> dict[str, Any]:
        numbers = iter(range(len(leaves)))

        def convert(value: object) -> object:
            if isinstance(value, torch.Tensor):
                return _stand_in(value, next(numbers))
            return plain_value(value)

        args, kwargs = tree_unflatten(leaves, structure)
        return {
            "op": str(op),
            "args": _native.pack(args, convert),
            "kwargs": _native.pack(dict(kwargs), convert),
            "default_dtype": DTYPE_NAMES[torch.get_default_dtype()],
        }
