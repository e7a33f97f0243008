"""Placements to the protocol's text and back, remembered because DTensor's objects are slow."""

import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor._dtensor_spec import DTensorSpec, ShardOrder
from torch.distributed.tensor._ops._math_ops import _NormPartial
from torch.distributed.tensor.placement_types import (
    Partial,
    Placement,
    Replicate,
    Shard,
    _MaskPartial,
    _StridedShard,
)

from shardprop.torch._values import Declined, Symbolic

REMEMBERED = 4096

Texts = tuple[str, ...]


class Layout(NamedTuple):
    """A tuple of placements, and what follows from it. native/specs.h has the same fields."""

    placements: tuple[Placement, ...]
    texts: Texts
    default_order: ShardOrder
    strided: bool
    needs_originals: bool  # the texts do not say all: see _originals.py


def _strided_text(placement: _StridedShard) -> str:
    if type(placement.split_factor) is not int:
        raise Symbolic(placement.split_factor)
    return f"_S({placement.dim},{placement.split_factor})"


def _mask_text(placement: _MaskPartial) -> str:
    shape = placement.offset_shape
    if shape is None or any(type(size) is not int for size in shape):
        raise Declined("symbolic value")
    return f"MaskP({placement.reduce_op},[{','.join(map(str, shape))}],{placement.offset_dim})"


# By exact type: a subclass means something else, though it reports its base's fields.
_WRITERS: dict[type, Callable[[Any], str]] = {
    Replicate: lambda placement: "R",
    Shard: lambda placement: f"S({placement.dim})",
    _StridedShard: _strided_text,
    Partial: lambda placement: f"P({placement.reduce_op})",
    _NormPartial: lambda placement: f"_NormP({str(placement.norm_type).removesuffix('.0')})",
    _MaskPartial: _mask_text,
}


def placement_text(placement: Placement) -> str:
    writer = _WRITERS.get(type(placement))
    if writer is None:
        raise Declined(f"placement of type {type(placement).__name__}")
    return writer(placement)


def parse(text: str) -> Placement:
    """Each MaskP gets a buffer of its own."""
    kind, _, inside = text[:-1].partition("(")
    if text == "R":
        return Replicate()
    if kind == "P":
        return Partial(inside)
    if kind == "MaskP":
        reduce_op, _, inside = inside.partition(",")
        shape, dim = json.loads(f"[{inside}]")
        size = torch.Size(shape)
        return _MaskPartial(reduce_op, None, size, dim)  # type: ignore[no-untyped-call]
    if kind == "_NormP":
        return _NormPartial(int(inside) if inside.lstrip("-").isdigit() else float(inside))
    if kind == "_S":
        dim, split_factor = map(int, inside.split(","))
        return _StridedShard(dim, split_factor=split_factor)
    return Shard(int(inside))


@functools.lru_cache(REMEMBERED)
def layout_named(texts: Texts) -> Layout:
    """The result is shared, so its masks and norms are only stand-ins."""
    placements = tuple(map(parse, texts))
    kinds = set(map(type, placements))
    order = DTensorSpec.compute_default_shard_order(placements)
    needs_originals = _MaskPartial in kinds or _NormPartial in kinds
    return Layout(placements, texts, order, _StridedShard in kinds, needs_originals)


# By the placements' addresses, which is sound because each layout keeps them alive.
known_layouts: dict[bytes, Layout] = {}


def learn_layout(addresses: bytes, placements: tuple[Placement, ...]) -> Layout:
    if len(known_layouts) >= REMEMBERED:
        known_layouts.clear()
    named = layout_named(tuple(map(placement_text, placements)))
    layout = known_layouts[addresses] = Layout(placements, *named[1:])
    return layout
