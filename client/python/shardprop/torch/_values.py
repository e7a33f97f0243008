"""PyTorch's plain values in the protocol's terms, and what the two kinds of question share."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload

# From a packed request to its packed reply.
Send = Callable[[bytes], bytes]

DTYPES = {
    str(dtype).removeprefix("torch."): dtype
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Declined(Exception):
    """The call stays with DTensor. The argument is the reason, as `stats` shows it."""


class Symbolic(Declined):
    """The call holds this symbolic value, and so needs the question that has symbols."""

    def __init__(self, value: Any) -> None:
        super().__init__("symbolic value")
        self.shape_env = getattr(getattr(value, "node", None), "shape_env", None)


class OpFacts(NamedTuple):
    name: str
    returns: str  # "tensor", "tuple", "list" or "nothing"
    by_element: bool  # DTensor treats each element of its lists as a call
    norm_order_at: int | None  # the position of the argument that a _NormPartial is made of


class Parameter(NamedTuple):
    name: str
    type: str
    kwarg_only: bool


@functools.cache
def parameters_of(op: OpOverload) -> list[Parameter]:
    """Each read of the schema's own goes through pybind11, and the first step meets many ops."""
    return [Parameter(p.name, str(p.type), p.kwarg_only) for p in op._schema.arguments]


def _return_kind(op: OpOverload) -> str:
    types = [returned.type for returned in op._schema.returns]
    if any(isinstance(kind, torch.ListType) for kind in types):
        if len(types) > 1:
            raise Declined("it returns several lists")
        return "list"
    if not types or not isinstance(types[0], torch.TensorType):
        return "nothing"
    return "tensor" if len(types) == 1 else "tuple"


@functools.cache
def op_facts(op: OpOverload) -> OpFacts:
    name, parameters = str(op), parameters_of(op)
    takes_list = any(p.type == "List[Tensor]" for p in parameters)
    list_op = name.startswith(("aten._foreach_", "aten._amp_foreach_", "aten._fused_"))
    orders = (i for i, p in enumerate(parameters) if p.name in ("ord", "p"))
    norm_order_at = next(orders, None) if "norm" in name or "aten.dist." in name else None
    return OpFacts(name, _return_kind(op), list_op and takes_list, norm_order_at)


def plain_value(value: object) -> str | None:
    """The protocol's form of an argument that is neither a tensor nor built into Python."""
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format | torch.device):
        return str(value).removeprefix("torch.")
    if isinstance(value, torch.Generator):
        return None
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        raise Symbolic(value)
    raise Declined(f"argument of type {type(value).__name__}")
