"""Picks the attention kernel that a GPU would, on a machine that has none."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def _attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    aten, inputs = torch.ops.aten, (query, key, value)
    if attn_mask is None and query.dtype.itemsize == 2:
        return aten._scaled_dot_product_flash_attention(*inputs, dropout_p, is_causal, scale=scale)[
            0
        ]
    if enable_gqa:
        key, value = (t.repeat_interleave(query.size(1) // t.size(1), 1) for t in (key, value))
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0.0, -torch.inf).to(query.dtype)
        attn_mask = attn_mask.expand(*query.shape[:3], key.size(2))
    for_backward = torch.is_grad_enabled() and any(t.requires_grad for t in inputs)
    return aten._scaled_dot_product_efficient_attention(
        query, key, value, attn_mask, for_backward, dropout_p, is_causal, scale=scale
    )[0]


class GpuAttention(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.nn.functional.multi_head_attention_forward:
            redispatch: Any = torch.overrides.redispatch_function
            with self:  # a mode is off inside the function that it handles
                return redispatch(function, types, args, kwargs)
        if function is torch.nn.functional.scaled_dot_product_attention:
            query = args[0] if args else kwargs["query"]
            if query.ndim == 4 and query.dtype != torch.float64:
                function = _attend
        return function(*args, **kwargs)
