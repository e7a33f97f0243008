"""Stands between DTensor's dispatcher and propagation on a miss, for the calls whose right result
takes more than a choice of placements. A result in place of a sharding is returned as it is, and
is not cached."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._op_schema import OpInfo, OutputSharding

from shardprop.torch import _gathered_views, _local
from shardprop.torch._cache_keys import CacheKeys
from shardprop.torch._corrections import Corrected, NoTrueAnswer, Unplaceable
from shardprop.torch._local import Args, Kwargs
from shardprop.torch._replicated import Replicator
from shardprop.torch._report import Counts
from shardprop.torch._strategies import Strategies

aten = torch.ops.aten

_ITEM, _UNSAFE_VIEW, _CONJ = (
    aten._local_scalar_dense.default,
    aten._unsafe_view.default,
    aten._conj.default,
)
_IN_PLACE_VIEWS = {
    id(getattr(getattr(aten, f"{name}_"), overload)): getattr(getattr(aten, name), functional)
    for name, overload, functional in (
        ("unsqueeze", "default", "default"),
        ("transpose", "default", "int"),
        ("t", "default", "default"),
        ("squeeze", "default", "default"),
        ("squeeze", "dim", "dim"),
        ("squeeze", "dims", "dims"),
    )
}
_MEAN, _SUM = 1, 2
_BY_ELEMENT = (
    "mse_loss",
    "smooth_l1_loss",
    "huber_loss",
    "soft_margin_loss",
    "binary_cross_entropy",
)
_BY_SAMPLE = ("multi_margin_loss", "multilabel_margin_loss")
_LOSS_GRADIENTS = {
    id(getattr(aten, f"{name}_backward").default): name for name in _BY_ELEMENT + _BY_SAMPLE
}


class Dispatch:
    def __init__(
        self,
        stock: Callable[..., Any],
        strategies: Strategies,
        keys: CacheKeys,
        replicator: Replicator,
        counts: Counts,
        guard_views: Callable[[], None],
        resolve_conjugates: Callable[[], None],
    ) -> None:
        self._stock, self._strategies, self._keys = stock, strategies, keys
        self._replicator, self._counts = replicator, counts
        # By the op's id, because hashing an op runs Python code. Each entry keeps its op alive.
        self._seen: dict[int, tuple[OpOverload, bool]] = {}
        # These cost each view or move some time, so they wait until a tensor may need them.
        self._guard_views, self._guards_views = guard_views, False
        self._resolve_conjugates = functools.cache(resolve_conjugates)

    def on_miss(
        self, op: OpOverload, args: Args, kwargs: Kwargs, op_info: OpInfo, try_cache: bool
    ) -> Any:
        if id(op) not in self._seen:
            self._seen[id(op)] = op, _is_special(op)
            if self._keys.widen(op) and not try_cache:
                return op(*args, **kwargs)
        _, is_special = self._seen[id(op)]
        if _gathered_views.alive and _gathered_views.views_in(args, kwargs):
            return _gathered_views.run_on_views(op, args, kwargs)
        if is_special:
            if id(op) in _LOSS_GRADIENTS and self._is_sharded_mean(op, args, kwargs):
                return self._mean_gradient(op, _local.by_name(op, args, kwargs))
            if op is _CONJ:
                self._resolve_conjugates()
            if id(op) in _IN_PLACE_VIEWS and not self._strategies.is_custom(op):
                return self._view_in_place(op, args, kwargs)
        try:
            sharding = self._stock(op, args, kwargs, op_info, try_cache)
        except RuntimeError as refusal:
            return self._after_refusal(op, args, kwargs, refusal)
        if is_special and _is_complex_linalg(op, args, sharding):
            if op.overloadpacket is aten.linalg_pinv:
                self._counts.note_correction(op, "fault", "the kernel's own conjugates are ignored")
            with _local.seeing_conjugates():
                return DTensor._op_dispatcher.wrap(
                    run_locally(op, args, op_info, sharding), sharding.output_spec
                )
        if type(sharding) is Corrected and sharding.correction.kind != "layout":
            if (op.is_view or op is _UNSAFE_VIEW and self._guards_views) and _moves_first(
                op_info, sharding
            ):
                return _gathered_view(op, args, kwargs, op_info, sharding)
        elif op is _ITEM and any(
            not p.is_replicate() and not p.is_partial() for p in args[0].placements
        ):
            self._counts.note_correction(op, "fault", "a rank with an empty shard would raise")
            return _local.gathered(args[0])._local_tensor.item()
        if not self._guards_views and getattr(sharding, "needs_redistribute", False):
            is_moved = not sharding.use_val_from_redistribute_schema
            if is_moved and _reorders_result(sharding):
                self._guards_views = True
                self._guard_views()
        return sharding

    def _view_in_place(self, op: OpOverload, args: Args, kwargs: Kwargs) -> Any:
        tensor, view = args[0], _IN_PLACE_VIEWS[id(op)](*args, **kwargs)
        if not self._strategies.registered(op):
            self._counts.note_correction(op, "refusal", "DTensor has no strategy for this op")
        elif view.placements == tensor.placements and view.shape != tensor.shape:
            self._counts.note_correction(op, "fault", "the tensor would keep its old size")
        tensor._spec, tensor._local_tensor = view._spec, view._local_tensor
        return _local.with_aliasing(op, args, kwargs, tensor)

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
        return _local.call_by_name(
            op, named | {"grad_output": named["grad_output"] / count, "reduction": _SUM}
        )

    def _after_refusal(
        self, op: OpOverload, args: Args, kwargs: Kwargs, refusal: RuntimeError
    ) -> Any:
        is_untrue = isinstance(refusal.__cause__, NoTrueAnswer)
        if is_untrue or isinstance(refusal, Unplaceable):
            outs = {p.name for p in op._schema.arguments if p.is_write}
            keywords = {
                name: t
                for name, t in kwargs.items()
                if isinstance(t, DTensor) and name not in outs and not _local.is_replicated(t)
            }
            if keywords:  # DTensor itself moves no tensor that is given by keyword.
                self._replicator.admit(op, list(keywords.values()), refusal)
                return op(
                    *args, **kwargs | {name: _local.gathered(t) for name, t in keywords.items()}
                )
            if is_untrue and op.overloadpacket.__name__.endswith("_"):
                raise refusal
        elif self._strategies.registered(op) or op._can_decompose():
            raise refusal
        return self._replicator.run(op, args, kwargs, refusal)


def _is_special(op: OpOverload) -> bool:
    """The others' misses are spared the tests for these."""
    return id(op) in _LOSS_GRADIENTS or id(op) in _IN_PLACE_VIEWS or op is _CONJ or _is_linalg(op)


def _is_linalg(op: OpOverload) -> bool:
    return "linalg" in op.__name__


def _is_complex_linalg(op: OpOverload, args: Args, sharding: Any) -> bool:
    return (
        _is_linalg(op)
        and isinstance(sharding, OutputSharding)
        and args[0].is_complex()
        and not op._schema.is_mutable
    )


def _reorders_result(sharding: Any) -> bool:
    """A moved tensor is contiguous, so the rank's result is not in the order that its spec has."""
    specs = sharding.output_spec
    return any(
        spec and list(spec.stride) != sorted(spec.stride, reverse=True)
        for spec in (specs if isinstance(specs, list | tuple) else [specs])
    )


def _moves_first(op_info: OpInfo, sharding: OutputSharding) -> bool:
    given: Any = op_info.flat_args_schema[0]
    moved = sharding.redistribute_schema
    return bool(moved and moved.args_spec[0].placements != given.placements)


def run_locally(op: OpOverload, args: Args, op_info: OpInfo, sharding: OutputSharding) -> Any:
    """Moves the inputs, and runs the rank's call."""
    op_info.output_sharding = sharding
    return DTensor._op_dispatcher._dispatch_get_local_results_slow_path(op, args, op_info)


def _gathered_view(
    op: OpOverload, args: Args, kwargs: Kwargs, op_info: OpInfo, sharding: Any
) -> Any:
    results = DTensor._op_dispatcher.wrap(
        run_locally(op, args, op_info, sharding), sharding.output_spec
    )
    local: Any = op_info.local_args[0]
    _gathered_views.follow(
        results, args[0], _local.with_spec(local, sharding.redistribute_schema.args_spec[0])
    )
    return _local.with_aliasing(op, args, kwargs, results)
