"""Picks the kernels and dtypes that a GPU would, on a machine that has none."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch.nn.attention import flex_attention
from torch.overrides import TorchFunctionMode

from shardprop.torch._capture.precision import cast
from shardprop.torch._capture.tracer import Tracer

aten = torch.ops.aten

# The CPU's autocast stands for CUDA's, but leaves these in half precision.
_AUTOCAST_TO_FLOAT32 = {
    *("acos", "asin", "cosh", "sinh", "tan", "erfinv", "reciprocal", "rsqrt", "pow", "softplus"),
    *("exp", "expm1", "log", "log10", "log1p", "log2", "cumprod", "cumsum", "sum", "logsumexp"),
    *("softmax", "log_softmax", "group_norm", "layer_norm", "rms_norm"),
    *("norm", "linalg_vector_norm", "cosine_similarity"),
}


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
    inputs = query, key, value
    if attn_mask is None and query.dtype.itemsize == 2:
        flash = aten._scaled_dot_product_flash_attention
        return flash(*inputs, dropout_p, is_causal, scale=scale)[0]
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


def _attend_flexibly(query: Any, key: Any, value: Any, _: Any, block_mask: Any, *__: Any) -> Any:
    """It saves what flash attention does. A block mask is taken to skip half of the work."""
    is_masked = block_mask[-1] is not flex_attention.noop_mask
    out, log_sums = aten._scaled_dot_product_flash_attention(query, key, value, 0, is_masked)[:2]
    return out, log_sums, log_sums


def _drop(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if training and 0 < p < 1 and not inplace:
        return aten.native_dropout(input, p, True)[0]
    return F.dropout(input, p, training, inplace)


class _FusedRmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tracer: Tracer, input: Any, shape: Any, weight: Any, eps: Any) -> Any:
        rows = [*input.shape[: -len(shape)], *[1] * len(shape)]
        wide = torch.promote_types(input.dtype, torch.float32)
        args = input, list(shape), weight, eps
        out, rstd = tracer.fused(
            aten._fused_rms_norm.default, args, (input.shape, input.dtype), (rows, wide)
        )
        ctx.save_for_backward(input, rstd, weight)
        ctx.tracer, ctx.shape = tracer, list(shape)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        input, rstd, weight = ctx.saved_tensors
        wanted = [ctx.needs_input_grad[1], ctx.needs_input_grad[3]]
        of_input, of_weight = ctx.tracer.fused(
            aten._fused_rms_norm_backward.default,
            (gradient.contiguous(), input, ctx.shape, rstd, weight, wanted),
            (input.shape, input.dtype) if wanted[0] else None,
            (weight.shape, weight.dtype) if wanted[1] else None,
        )
        return None, of_input, None, of_weight, None


class GpuKernels(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def _normalize(self, input: Any, normalized_shape: Any, weight: Any, eps: Any) -> Any:
        if weight is not None and weight.dtype != input.dtype:
            return F.rms_norm(input, normalized_shape, weight, eps)
        return _FusedRmsNorm.apply(self._tracer, input.contiguous(), normalized_shape, weight, eps)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in (F.multi_head_attention_forward, torch.autograd.backward):
            redispatch: Any = torch.overrides.redispatch_function
            with self:  # a mode is off inside the function that it handles
                return redispatch(function, types, args, kwargs)
        if torch.is_autocast_enabled("cpu"):
            if function is F.scaled_dot_product_attention:
                args, kwargs = cast((args, kwargs), torch.get_autocast_dtype("cpu"))
            elif getattr(function, "__name__", "").replace("__", "") in _AUTOCAST_TO_FLOAT32:
                args, kwargs = cast((args, kwargs), torch.float32)
        if function is F.scaled_dot_product_attention:
            query = args[0] if args else kwargs["query"]
            if query.ndim == 4 and query.dtype != torch.float64:
                function = _attend
        function = {F.dropout: _drop, F.rms_norm: self._normalize}.get(function, function)
        return function(*args, **kwargs)


def _is_in_cuda_autocast() -> bool:
    """Without a GPU, it has switched itself off, and only its level of nesting is left."""
    is_nested = torch.autocast_increment_nesting() > 1
    torch.autocast_decrement_nesting()
    was_disabled = is_nested and not torch.cuda.is_available()
    return (
        torch.is_autocast_enabled("cuda") or was_disabled and not torch.is_autocast_enabled("cpu")
    )


@contextlib.contextmanager
def as_on_gpu(tracer: Tracer) -> Iterator[None]:
    create = torch.autocast.__init__

    def create_for_cpu(
        self: Any, device_type: str, dtype: Any = None, *args: Any, **options: Any
    ) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        create(self, device_type, dtype, *args, **options)

    with contextlib.ExitStack() as stack:
        for owner, name, value in (
            (torch.autocast, "__init__", create_for_cpu),
            (flex_attention, "flex_attention_hop", _attend_flexibly),
            (flex_attention, "_validate_device", lambda *_: None),
            (flex_attention, "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG", True),
        ):
            stack.enter_context(mock.patch.object(owner, name, value))
        if _is_in_cuda_autocast():
            stack.enter_context(torch.autocast("cuda"))
        stack.enter_context(GpuKernels(tracer))
        yield
