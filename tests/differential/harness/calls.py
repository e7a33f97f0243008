"""A call on real tensors, and its form in the protocol."""

import math
from dataclasses import dataclass

import torch

from core.meta.describe_schemas import schema_flags


@dataclass
class Call:
    op: torch._ops.OpOverload
    args: tuple
    kwargs: dict

    def map(self, convert):
        """The same call with each tensor converted, once."""
        done = {}

        def visit(value):
            if isinstance(value, torch.Tensor):
                if id(value) not in done:
                    done[id(value)] = convert(value)
                return done[id(value)]
            return [visit(v) for v in value] if isinstance(value, list | tuple) else value

        kwargs = self.kwargs.items()
        return Call(self.op, tuple(map(visit, self.args)), {k: visit(v) for k, v in kwargs})

    def tensors(self):
        found = []
        self.map(found.append)
        return found

    def request(self, describe):
        """`describe` gives the descriptor of whatever stands for a tensor."""
        request = {"op": str(self.op), "args": encode(self.args, describe)}
        if self.kwargs:
            request["kwargs"] = {k: encode(v, describe) for k, v in self.kwargs.items()}
        return request


def call(name, /, *args, **kwargs):
    """call("add.Tensor", a, b, alpha=2); a name with no overload means the default one."""
    packet, _, overload = name.partition(".")
    return Call(getattr(getattr(torch.ops.aten, packet), overload or "default"), args, kwargs)


def has_op(name):
    """For the ops that only some releases have."""
    return hasattr(torch.ops.aten, name)


def has_strategy(name):
    return schema_flags(call(name).op)["DTENSOR_STRATEGY"]


def torch_name(value):
    return str(value).removeprefix("torch.")


def encode(value, describe):
    if isinstance(value, list | tuple):
        return [encode(v, describe) for v in value]
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format | torch.device):
        return torch_name(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return describe(value)
