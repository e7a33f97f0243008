"""Keeps Dynamo out of the adapter."""

from collections.abc import Callable
from typing import Any

from torch._C._dynamo import eval_frame


def hide_from_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """Between the graphs of a compiled function, Dynamo tries to compile each frame that runs."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function
