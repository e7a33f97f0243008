"""PyTorch's exceptions as the protocol's errors."""

import re

from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

LONGEST_MESSAGE = 300

# Each library words it differently; MKL blames its configuration, and oneDNN its primitive.
OUT_OF_MEMORY = re.compile(
    r"can't allocate memory|cannot allocate memory|not enough memory|out of memory|bad_alloc"
    r"|failed to allocate|inconsistent configuration parameters"
    r"|could not create a (memory|primitive)",
    re.IGNORECASE,
)
NO_KERNEL = re.compile(
    r"Could not run '|no fake impl|no meta kernel|There was no fake|not linked with support for"
    r"|not compiled with|[Cc]annot (access|copy out of|be called on) (data|meta)"
    r"|out of bounds for storage|no Meta kernel|No CUDA GPUs|no NVIDIA driver"
    r"|pinned memory|pin_memory"
)
NEEDS_VALUES = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    GuardOnDataDependentSymNode,
)


class Failure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def failure_of(error: BaseException, refusal: str = "op_error") -> Failure:
    """`refusal` is the code for an exception that only says that the call is not valid."""
    if isinstance(error, Failure):
        return error
    text = str(error)
    message = " ".join(text.split())[:LONGEST_MESSAGE] or type(error).__name__
    if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(text):
        return Failure("memory_cap", message)
    if isinstance(error, NEEDS_VALUES):
        return Failure("data_dependent", f"the answer depends on values or symbols: {message}")
    if isinstance(error, fake_tensor.UnsupportedOperatorException):
        return Failure("unsupported", f"{message} has no meta kernel")
    if NO_KERNEL.search(text) or isinstance(error, ImportError | OSError):
        return Failure("unsupported", message)
    if "Declaration: " in text:
        return Failure("bad_request", message)
    if error.__cause__ and isinstance(error, NotImplementedError):
        cause = failure_of(error.__cause__, refusal)
        if cause.code in ("memory_cap", "unsupported"):
            return cause
    return Failure(refusal, message)
