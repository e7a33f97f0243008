"""Takes over the ops that DTensor dispatches in ways of its own, where those go wrong."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import OutputSharding
from torch.utils._pytree import tree_map_only

from shardprop.torch import _gathered_views, _local
from shardprop.torch._by_batch import BATCHES, run_by_batch
from shardprop.torch._dispatch import run_locally
from shardprop.torch._local import Args, Kwargs
from shardprop.torch._replicated import Replicator, fills_own_storage
from shardprop.torch._report import Counts
from shardprop.torch._strategies import Strategies

aten = torch.ops.aten

Handler = Callable[[OpOverload, Args, Kwargs], Any]


def _dispatch(
    op: OpOverload, args: Args, kwargs: Kwargs, on_move: Callable[[], None] | None = None
) -> Any:
    """As DTensor dispatches a functional op that has no handler."""
    dispatcher = DTensor._op_dispatcher
    op_info = dispatcher.unwrap_to_op_info(op, args, kwargs)
    sharding = dispatcher._propagate_op_sharding_dispatch_slow_path(op, args, kwargs, op_info, True)
    if not isinstance(sharding, OutputSharding):
        return sharding
    if on_move and sharding.needs_redistribute:
        on_move()
    results, specs = run_locally(op, args, op_info, sharding), sharding.output_spec
    if isinstance(results, tuple) and isinstance(specs, list | tuple):
        # oneDNN returns a weight's gradient unasked.
        results = tuple(
            result if spec else None for result, spec in zip(results, specs, strict=True)
        )
    return dispatcher.wrap(results, specs)


def _has_empty_shard(tensor: DTensor) -> bool:
    left = list(tensor.shape)
    for placement, ranks in zip(tensor.placements, tensor.device_mesh.shape, strict=True):
        if type(placement) is Shard:
            full = -(-left[placement.dim] // ranks)
            left[placement.dim] = max(left[placement.dim] - (ranks - 1) * full, 0)
    return 0 in left


def in_index_order(gather: Callable[..., Any]) -> Callable[..., Any]:
    """Of equal extremes argmax takes the first, but the ranks' order need not be the indices'."""

    def gather_tensors(dim: int, *args: Any) -> Any:
        values, indices = gather(dim, *args)
        indices, order = indices.sort(dim)
        return values.gather(dim, order), indices

    return gather_tensors


def _view(op: OpOverload, args: Args, kwargs: Kwargs) -> Any:
    """Where a rank's tensor lies in another order than its spec says, only a copy can be viewed."""
    base = args[0]
    try:
        result = aten._unsafe_view.default(*args)
    except RuntimeError:
        if base._local_tensor.is_contiguous():
            raise
        copy = _local.with_spec(base._local_tensor.contiguous(), base._spec)
        result = aten._unsafe_view.default(copy, *args[1:])
        _gathered_views.follow(result, base, copy)
    return _local.with_aliasing(op, args, kwargs, result)


class Handlers:
    def __init__(self, strategies: Strategies, replicator: Replicator, counts: Counts) -> None:
        self._strategies, self._replicator, self._counts = strategies, replicator, counts
        self._stock: dict[OpOverload, Handler] = dict(DTensor._op_dispatcher._custom_op_handlers)

    def table(self) -> dict[OpOverload, Handler]:
        bag_ops = (
            aten._embedding_bag,
            aten._embedding_bag_forward_only,
            aten._embedding_bag_backward,
            aten._embedding_bag_per_sample_weights_backward,
        )
        ours: dict[OpOverload, Handler] = {
            aten.convolution.default: self._convolution,
            aten.convolution_backward.default: self._convolution_backward,
            aten.as_strided.default: self._as_strided,
            aten.argmax.default: self._index_of_extreme,
            aten.argmin.default: self._index_of_extreme,
            **{packet.default: self._embedding_bag for packet in bag_ops},
            **dict.fromkeys(BATCHES, functools.partial(run_by_batch, self._replicator)),
        }
        return {
            op: functools.partial(self._unless_custom, handler)
            for op, handler in ours.items()
            if op not in self._stock
            or getattr(self._stock[op], "__module__", "").startswith("torch.")
        }

    def view_handler(self) -> tuple[OpOverload, Handler]:
        return aten.view.default, functools.partial(self._unless_custom, _view)

    def _unless_custom(self, handler: Handler, op: OpOverload, args: Args, kwargs: Kwargs) -> Any:
        if _gathered_views.alive and _gathered_views.views_in(args, kwargs):
            return _gathered_views.run_on_views(op, args, kwargs)
        if self._strategies.is_custom(op):
            handler = self._stock.get(op, _dispatch)
        return handler(op, args, kwargs)

    def _convolution(self, op: OpOverload, args: Args, kwargs: Kwargs) -> Any:
        why = "its inputs would not be redistributed as its strategy asks"
        return _dispatch(op, args, kwargs, lambda: self._counts.note_correction(op, "fault", why))

    def _convolution_backward(self, op: OpOverload, args: Args, kwargs: Kwargs) -> Any:
        """DTensor first moves the gradient to the input, which decides the results' placements."""
        grad, images = args[:2]
        if isinstance(grad, DTensor) and isinstance(images, DTensor):
            usable = (Shard(0), Shard(images.ndim - 1))
            if all(p.is_replicate() or p in usable for p in images.placements):
                grad = grad.redistribute(images.device_mesh, images.placements)
        return self._convolution(op, (grad, *args[1:]), kwargs)

    def _index_of_extreme(self, op: OpOverload, args: Args, kwargs: Kwargs) -> Any:
        tensor = args[0]
        if any(type(p) is not Shard and hasattr(p, "dim") for p in tensor.placements):
            self._counts.note_correction(op, "refusal", "DTensor does not take a strided shard")
        elif tensor.numel() and _has_empty_shard(tensor):
            self._counts.note_correction(op, "fault", "a rank with an empty shard would raise")
        else:
            return self._placed_as_computed(op, self._stock[op](op, args, kwargs), args, kwargs)
        return _dispatch(op, args, kwargs)

    def _placed_as_computed(self, op: OpOverload, result: Any, args: Args, kwargs: Kwargs) -> Any:
        """DTensor's handler moves no shard, but labels its result as if it had."""
        named, tensor = _local.by_name(op, args, kwargs), args[0]
        reduced = None if named["dim"] is None else named["dim"] % max(tensor.ndim, 1)
        placements = tuple(
            Shard(p.dim - (p.dim > reduced and not named["keepdim"]))
            if type(p) is Shard and reduced is not None and p.dim != reduced
            else Replicate()
            for p in tensor.placements
        )
        if placements == result.placements:
            return result
        self._counts.note_correction(
            op, "fault", "the result would have other placements than it says"
        )
        spec = DTensorSpec(result.device_mesh, placements, result._spec.tensor_meta)
        return _local.with_spec(result._local_tensor, spec)

    def _as_strided(self, op: OpOverload, args: Args, kwargs: Kwargs) -> Any:
        try:
            return self._stock[op](op, args, kwargs)
        except RuntimeError as refusal:
            if not fills_own_storage(op, args, kwargs) or not _local.can_store(args[0]):
                raise
            self._replicator.admit(op, [args[0]], refusal)
        base, mesh = args[0], args[0].device_mesh
        dense = _local.gathered(base)._local_tensor.clone(memory_format=torch.contiguous_format)
        result = _local.as_replicated(op(dense, *args[1:], **kwargs), mesh)
        _gathered_views.follow(result, base, _local.as_replicated(dense, mesh))
        return _local.with_aliasing(op, args, kwargs, result)

    def _embedding_bag(self, op: OpOverload, args: Args, kwargs: Kwargs) -> Any:
        """For a matrix of indices, PyTorch makes the offsets as a plain tensor."""
        mesh = _local.dtensors_in(args)[0].device_mesh

        def placed(tensor: torch.Tensor) -> torch.Tensor:
            return tensor if isinstance(tensor, DTensor) else _local.as_replicated(tensor, mesh)

        return _dispatch(op, tree_map_only(torch.Tensor, placed, args), kwargs)
