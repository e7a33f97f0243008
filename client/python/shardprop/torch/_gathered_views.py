"""Where no shard of a view's result holds the right elements, it is a view of a gathered copy.
This keeps the copy and the base in step."""

import weakref
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed._functional_collectives import _are_we_tracing
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.utils._pytree import tree_map_only

from shardprop.torch import _local


def _version(tensor: torch.Tensor) -> object:
    """A view shares its base's. An inference tensor has none, and so always counts as changed."""
    return object() if tensor.is_inference() else tensor._version


@dataclass(eq=False)
class Gathering:
    base: DTensor
    copy: DTensor
    version: object

    def refresh(self, version: object) -> None:
        if version != self.version:
            self.copy._local_tensor.copy_(_local.local_under(self.base, self.copy.placements))
            self.version = version

    def write_back(self) -> None:
        if _local.is_replicated(self.copy):
            _local.store(self.copy, self.base)
        else:
            self.base._local_tensor.copy_(_local.local_under(self.copy, self.base.placements))


class _GatheredSpec(DTensorSpec):
    """Equal to no other, so that every op on its tensor misses DTensor's cache."""

    plain: DTensorSpec
    gatherings: tuple[Gathering, ...]  # the latest first

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __reduce_ex__(self, _: Any) -> Any:
        return object.__new__, (DTensorSpec,), self.plain.__reduce_ex__(2)[2]


# Not a WeakSet, which runs Python code to tell each miss that it is empty.
alive: set[weakref.ref[Gathering]] = set()


def _mark(results: Any, gatherings: tuple[Gathering, ...]) -> None:
    for result in _local.dtensors_in(results):
        old, spec = result._spec, object.__new__(_GatheredSpec)
        vars(spec).update(vars(old))
        spec.plain = getattr(old, "plain", old)
        spec.gatherings = (*getattr(old, "gatherings", ()), *gatherings)
        result._spec = spec


def follow(results: Any, base: DTensor, copy: DTensor) -> None:
    if _are_we_tracing():
        return  # A traced graph has no aliases left.
    gathering = Gathering(_local.with_spec(base._local_tensor, base._spec), copy, _version(base))
    alive.add(weakref.ref(gathering, alive.discard))
    _mark(results, (gathering,))


def views_in(*values: object) -> list[DTensor]:
    return [t for t in _local.dtensors_in(values) if type(t._spec) is _GatheredSpec]


def run_on_views(op: OpOverload, args: _local.Args, kwargs: _local.Kwargs) -> Any:
    views: list[Any] = views_in(args, kwargs)
    for view in views:
        for gathering in reversed(view._spec.gatherings):
            gathering.refresh(_version(view))
    twins = {id(view): _local.with_spec(view._local_tensor, view._spec.plain) for view in views}
    plain_args, plain_kwargs = tree_map_only(DTensor, lambda t: twins.get(id(t), t), (args, kwargs))
    results = op(*plain_args, **plain_kwargs)

    written: list[Any] = views_in(_local.written_by(op, args, kwargs))
    for view in written:
        for gathering in view._spec.gatherings:
            gathering.write_back()
    if op.is_view or op is torch.ops.aten._unsafe_view.default:
        _mark(results, views[0]._spec.gatherings)
    if torch.Tag.inplace_view in op.tags:
        view, twin = views[0], twins[id(views[0])]
        _mark(twin, view._spec.gatherings)
        view._spec, view._local_tensor = twin._spec, twin._local_tensor
        return _local.with_aliasing(op, args, kwargs, view)
    originals = {id(twins[id(view)]): view for view in views}
    return tree_map_only(DTensor, lambda t: originals.get(id(t), t), results)
