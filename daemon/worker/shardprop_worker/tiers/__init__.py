"""The worker's answers: FakeTensor and DTensor (`fake`), and the real kernel (`eager`)."""

import importlib
import os
from typing import Any

from .options import Options

__all__ = ["Options", "answer", "warm_up"]


def _show_only(gpu: int | None) -> None:
    """FakeTensor makes a context on any GPU that it can see, which takes the trainers' memory."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if gpu is not None and visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = "".join(visible.split(",")[gpu : gpu + 1])
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = "" if gpu is None else str(gpu)


def warm_up(options: Options) -> None:
    """Imports and runs, once, all that a request may need. PyTorch must not be imported yet."""
    _show_only(options.gpu)
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # CUDA must not start before a fork
    # Newer instruction sets change the strides of 16-bit convolutions, and hosts must agree.
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    from . import order

    for module in options.imports:
        importlib.import_module(module)
    order.warm_up(options)


def answer(
    request: dict[str, Any], permitted: list[str], options: Options
) -> tuple[dict[str, Any] | None, dict[str, Any] | None, int]:
    """Returns an error or a reply, and the bytes that the inputs would take. Never raises."""
    from . import order

    return order.answer(request, permitted, options)
