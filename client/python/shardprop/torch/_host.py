"""What the rules assume of the process, which no request states."""

import functools
import platform
from collections.abc import Callable
from typing import Any

import torch
from torch._guards import detect_fake_mode

from shardprop.torch._values import Declined

Requirement = Callable[[], None] | None


def _reader_of(setting: str) -> Callable[[], bool]:
    configs: list[Any] = [torch.compiler.config, getattr(torch.distributed, "config", None)]
    # Reading the attribute would first make and discard an AttributeError.
    readers = (functools.partial(c.__getattr__, setting) for c in configs if hasattr(c, setting))
    return next(readers, lambda: False)


compiles_on_one_rank = _reader_of("compile_on_one_rank")


def _require_onednn() -> None:
    onednn = torch.backends.mkldnn
    is_on = onednn.is_available() and onednn.enabled  # type: ignore[no-untyped-call]
    if not is_on or platform.machine() != "x86_64":
        raise Declined("the rule is for oneDNN on x86-64")


def _require_mkl() -> None:
    if not torch.backends.mkl.is_available():  # type: ignore[no-untyped-call]
        raise Declined("the rule is for MKL")


def cpu_requirement(op: str) -> Requirement:
    """What declines the op's calls on the CPU, if they depend on a library that may be missing."""
    if op.startswith(("aten.convolution", "aten._convolution")):
        return _require_onednn
    return _require_mkl if op.startswith("aten._fft_") else None


def chooses_by_coordinate(op: str) -> bool:
    """DTensor's filter for it looks at the rank's own shards."""
    return op.startswith("aten._grouped_mm.")


def require_known_coordinate() -> None:
    """With compile_on_one_rank, one graph serves all ranks, and each finds its place as it runs."""
    if compiles_on_one_rank() and (mode := detect_fake_mode()) and mode.shape_env:
        raise Declined("the rank's coordinate is symbolic")
