"""Stands between DTensor's dispatcher and propagation on a miss, for the calls whose right result
takes more than a choice of placements. A result in place of a sharding is returned as it is, and
is not cached."""

from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed._functional_collectives import _are_we_tracing
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._op_schema import OpInfo, OutputSharding
from torch.utils._python_dispatch import return_and_correct_aliasing

from shardprop.torch import _gathered_views, _local
from shardprop.torch._cache_keys import CacheKeys
from shardprop.torch._corrections import Corrected, NoTrueAnswer, SizedByValues
from shardprop.torch._local import Args, Kwargs
from shardprop.torch._replicated import Replicator, may_run_replicated
from shardprop.torch._report import Counts
from shardprop.torch._strategies import Strategies

aten = torch.ops.aten

_MEAN, _SUM = 1, 2
_BY_ELEMENT = ("mse_loss", "smooth_l1_loss", "huber_loss", "soft_margin_loss", "binary_cross_entropy")
_BY_SAMPLE = ("multi_margin_loss", "multilabel_margin_loss")
_LOSS_GRADIENTS = {id(getattr(aten, f"{name}_backward").default): name for name in _BY_ELEMENT + _BY_SAMPLE}


class Dispatch:
    def __init__(self, stock: Callable[..., Any], strategies: Strategies, keys: CacheKeys, replicator: Replicator, counts: Counts) -> None:
        self._stock, self._strategies, self._keys = stock, strategies, keys
        self._replicator, self._counts = replicator, counts

    def on_miss(self, op: OpOverload, args: Args, kwargs: Kwargs, op_info: OpInfo, try_cache: bool) -> Any:
        if id(op) not in self._keys.complete and self._keys.widen(op) and not try_cache:
            return op(*args, **kwargs)
        if _gathered_views.alive and _gathered_views.views_in(args, kwargs):
            return _gathered_views.run_on_views(op, args, kwargs)
        if id(op) in _LOSS_GRADIENTS and self._is_sharded_mean(op, args, kwargs):
            return self._mean_gradient(op, _local.by_name(op, args, kwargs))
        try:
            sharding = self._stock(op, args, kwargs, op_info, try_cache)
        except RuntimeError as refusal:
            return self._after_refusal(op, args, kwargs, refusal)
        if type(sharding) is Corrected and op.is_view and sharding.correction.kind != "layout":
            return _gathered_view(op, args, kwargs, op_info, sharding)
        return sharding

    def _is_sharded_mean(self, op: OpOverload, args: Args, kwargs: Kwargs) -> bool:
        named = _local.by_name(op, args, kwargs)
        placements = (p for t in _local.dtensors_in(args[1:]) for p in t.placements)
        return (
            named["reduction"] == _MEAN
            and named["self"].numel() > 0
            and any(not p.is_replicate() and not p.is_partial() for p in placements)
            and not self._strategies.is_custom(op)
        )

    def _mean_gradient(self, op: OpOverload, named: Kwargs) -> Any:
        """The C rules can only gather, since no argument of the kernel scales it."""
        scores = named["self"]
        count = scores.numel()
        if _LOSS_GRADIENTS[id(op)] in _BY_SAMPLE:
            count = len(scores) if scores.ndim == 2 else 1
        else:
            why = "each rank would divide the gradient of a mean by its own number of elements"
            self._counts.note_correction(op, "fault", why)
        return _local.call_by_name(op, named | {"grad_output": named["grad_output"] / count, "reduction": _SUM})

    def _after_refusal(self, op: OpOverload, args: Args, kwargs: Kwargs, refusal: RuntimeError) -> Any:
        if isinstance(refusal.__cause__, NoTrueAnswer):
            outs = {p.name for p in op._schema.arguments if p.is_write}
            moved = {
                name: _local.as_replicated(_local.local_under(t, _local.replicas(t.device_mesh)), t.device_mesh)
                for name, t in kwargs.items()
                if isinstance(t, DTensor) and name not in outs and not _local.is_replicated(t)
            }
            if moved:  # DTensor itself moves no tensor that is given by keyword.
                return op(*args, **kwargs | moved)
        elif isinstance(refusal, SizedByValues) or (
            may_run_replicated(op) and not self._strategies.registered(op) and not op._can_decompose()
        ):
            return self._replicator.run(op, args, kwargs, refusal)
        raise refusal


def run_locally(op: OpOverload, args: Args, op_info: OpInfo, sharding: OutputSharding) -> Any:
    """Moves the inputs, and runs the rank's call."""
    op_info.output_sharding = sharding
    return DTensor._op_dispatcher._dispatch_get_local_results_slow_path(op, args, op_info)


def _gathered_view(op: OpOverload, args: Args, kwargs: Kwargs, op_info: OpInfo, sharding: OutputSharding) -> Any:
    base, moved = args[0], sharding.redistribute_schema
    if not moved or moved.args_spec[0].placements == base.placements:
        return sharding
    results = DTensor._op_dispatcher.wrap(run_locally(op, args, op_info, sharding), sharding.output_spec)
    # A traced graph has no aliases left, and nobody else holds what the backward pass views.
    if not _are_we_tracing() and torch._C._current_graph_task_id() == -1:
        local: Any = op_info.local_args[0]
        _gathered_views.follow(results, base, _local.with_spec(local, moved.args_spec[0]))
    return return_and_correct_aliasing(op, args, kwargs, results)
