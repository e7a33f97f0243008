"""The casts of mixed precision."""

import contextlib
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only


def cast(values: Any, dtype: torch.dtype | None) -> Any:
    def cast_one(tensor: torch.Tensor) -> torch.Tensor:
        is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
        return tensor.to(dtype) if is_eligible else tensor

    return tree_map_only(torch.Tensor, cast_one, values) if dtype else values


def cast_around(unit: nn.Module, policy: Any, hooks: contextlib.ExitStack) -> None:
    """As FSDP2 does under a MixedPrecisionPolicy."""
    of_inputs = policy.param_dtype if policy.cast_forward_inputs else None
    hooks.enter_context(
        unit.register_forward_pre_hook(
            lambda _, *inputs: cast(inputs, of_inputs), prepend=True, with_kwargs=True
        )
    )
    hooks.enter_context(
        unit.register_forward_hook(lambda _, __, out: cast(out, policy.output_dtype))
    )
