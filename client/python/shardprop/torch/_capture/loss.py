"""Cross entropy under `loss_parallel`, in ops that send and hold what its handlers do."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from shardprop.torch._capture.tracer import Tracer


class _ShardedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Any, tracer: Tracer, whole: list[str], reduction: str) -> Any:
        def reduced(partial: Any) -> Any:
            return tracer.place(partial, placements=whole)

        wide = logits.float()
        shifted = wide - reduced(wide.amax(1, keepdim=True))
        total = reduced(shifted.exp().sum(1, keepdim=True))
        log_probabilities = (shifted - total.log()).to(logits.dtype)
        del wide, shifted
        ctx.save_for_backward(log_probabilities)
        # It stands for picking the label's class on the rank that has it.
        losses = reduced(log_probabilities.sum(1, keepdim=True)).squeeze(1)
        return losses if reduction == "none" else losses.sum()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        (log_probabilities,) = ctx.saved_tensors
        labels = torch.zeros_like(log_probabilities)
        scale = gradient.unsqueeze(1) if gradient.ndim else gradient
        return (labels + log_probabilities.exp()) * scale, None, None, None


class LossParallel(TorchFunctionMode):
    def __init__(self, tracer: Tracer, replicated: list[str]) -> None:
        super().__init__()
        self._tracer, self._replicated = tracer, replicated

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is not F.cross_entropy or args[0] not in self._tracer.dtensors:
            return function(*args, **kwargs)
        return _ShardedCrossEntropy.apply(
            args[0], self._tracer, self._replicated, kwargs.get("reduction", "mean")
        )


def next_token_loss(logits: torch.Tensor) -> torch.Tensor:
    labels = torch.zeros(logits.shape[:-1].numel(), dtype=torch.int64)
    return F.cross_entropy(logits.flatten(0, -2).float(), labels)
