"""Runs one call on every rank of a small mesh, in this process, as shardprop's replies direct."""

import functools
import itertools
import operator
from collections import defaultdict

import torch
from shardprop.torch._placements import parse
from torch.distributed.tensor import Partial, Shard
from torch.distributed.tensor.placement_types import _MaskPartial, _StridedShard

from tests.differential.harness import Call
from tests.differential.harness.compare import sizes_agree

REDUCTIONS = {
    "sum": lambda parts: functools.reduce(torch.add, parts),
    "avg": lambda parts: sum(parts) / len(parts),
    "product": lambda parts: functools.reduce(torch.mul, parts),
    "max": lambda parts: functools.reduce(torch.maximum, parts),
    "min": lambda parts: functools.reduce(torch.minimum, parts),
}


class Impossible(Exception):
    """No local tensors have these placements: a complex maximum, an average of booleans."""


class Untrue(Exception):
    """`kind` is "raises", "size" or "values"."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def coordinates(shape):
    return list(itertools.product(*map(range, shape)))


def held_indices(size, placements, shape, coordinate):
    """For each dimension, the indices that this rank holds."""
    held = [torch.arange(n) for n in size]
    for placement, ranks, rank in zip(placements, shape, coordinate, strict=True):
        if type(placement) in (Shard, _StridedShard):
            along_first = Shard(0)
            if type(placement) is _StridedShard:
                along_first = _StridedShard(0, split_factor=placement.split_factor)
            chunks, _ = along_first._split_tensor(held[placement.dim], ranks, with_padding=False)
            held[placement.dim] = chunks[rank]
    return held


def block(held):
    return torch.meshgrid(*held, indexing="ij") if held else ()


def partial_parts(whole, placement, ranks):
    """Unequal tensors that reduce to `whole`."""
    kind = placement.reduce_op if type(placement) is Partial else "norm"
    inexact = whole.is_floating_point() or whole.is_complex()
    if (
        kind in ("avg", "norm")
        and not inexact
        or kind in ("max", "min", "norm")
        and whole.is_complex()
    ):
        raise Impossible
    owners = torch.randint(ranks, whole.shape)
    if kind in ("sum", "avg") and whole.dtype.is_signed:
        noise = [(4 * torch.rand(whole.shape) - 2).to(whole.dtype) for _ in range(ranks - 1)]
        parts = [*noise, whole - sum(noise)]
        return parts if kind == "sum" else [part * ranks for part in parts]
    if kind == "norm" and (whole < 0).any():
        raise Impossible
    if kind == "norm":
        return [whole / ranks ** (1 / placement.norm_type)] * ranks
    others = torch.full_like(whole, kind == "product")
    if kind in ("max", "min"):
        others = whole + (-1 if kind == "max" else 1) if whole.dtype.is_signed else whole
    return [torch.where(owners == rank, whole, others) for rank in range(ranks)]


def distribute(whole, texts, shape, masks):
    """Each rank's local tensor. Masked indices leave their masks in `masks`, for the output."""
    placements = list(map(parse, texts))
    kinds = {text.replace("avg", "sum") for text in texts if "P(" in text and "Mask" not in text}
    if len(kinds) > 1:
        raise Impossible  # DTensor refuses reductions whose order would matter.
    values = {(): whole}
    for placement, ranks in zip(placements, shape, strict=True):
        is_split = placement.is_partial() and type(placement) is not _MaskPartial
        split = {}  # Replicas must get the same parts.
        for value in values.values():
            if id(value) not in split:
                parts = partial_parts(value, placement, ranks) if is_split else [value] * ranks
                split[id(value)] = parts
        values = {(*at, r): split[id(v)][r] for at, v in values.items() for r in range(ranks)}
    for at, value in values.items():
        local = value[block(held_indices(whole.shape, placements, shape, at))]
        local = local.clone(memory_format=torch.contiguous_format)
        for m, placement in enumerate(placements):
            if type(placement) is _MaskPartial:
                rows = placement.offset_shape[placement.offset_dim]
                count, first = Shard.local_shard_size_and_offset(rows, shape[m], at[m])
                outside = (local < first) | (local >= first + count)
                masks[at] = outside | masks.get(at, False)
                local = (local - first).masked_fill(outside, 0)
        values[at] = local
    return values


def reduced(parts, placement):
    if hasattr(placement, "norm_type"):
        return sum(part**placement.norm_type for part in parts) ** (1 / placement.norm_type)
    return REDUCTIONS[placement.reduce_op](parts)


def check_output(whole, locals_, texts, shape, masks, compare_values):
    placements = list(map(parse, texts))
    held = {at: held_indices(whole.shape, placements, shape, at) for at in locals_}
    for at, local in locals_.items():
        if local is None or list(local.shape) != list(map(len, held[at])):
            raise Untrue("size", f"rank {at} has {getattr(local, 'shape', None)} of {whole.shape}")
    if not compare_values:
        return
    if _MaskPartial in map(type, placements):
        for at, local in locals_.items():
            mask = masks[at] if masks[at].ndim == local.ndim else masks[at].unsqueeze(-1)
            locals_[at] = local.masked_fill(mask, 0)
    for m, placement in enumerate(placements):
        if placement.is_partial():
            groups = defaultdict(list)
            for at, local in locals_.items():
                groups[(*at[:m], 0, *at[m + 1 :])].append(local)
            locals_ = {at: reduced(parts, placement) for at, parts in groups.items()}
    for at, local in locals_.items():
        wanted = whole[block(held[at])]
        wide = torch.complex128 if whole.is_complex() else torch.float64
        tolerance = 0.1 if whole.itemsize <= 2 and whole.is_floating_point() else 1e-3
        if not torch.allclose(local.to(wide), wanted.to(wide), tolerance, tolerance, True):
            raise Untrue("values", f"rank {at}: {local.flatten()[:4]}, not {wanted.flatten()[:4]}")


def each_use(call, convert):
    """Like `Call.map`, but a tensor that is given twice is converted twice."""

    def visit(value):
        if isinstance(value, list | tuple):
            return [visit(item) for item in value]
        return convert(value) if isinstance(value, torch.Tensor) else value

    return Call(call.op, tuple(visit(call.args)), {k: visit(v) for k, v in call.kwargs.items()})


def results_of(call):
    """What the call returns, or for a list op that returns nothing, the list that it changes."""
    results = call.op(*call.args, **call.kwargs)
    if not call.op._schema.returns:
        return call.args[0] if isinstance(call.args[0], list) else []
    return results if isinstance(results, list | tuple) else [results]


def rewritten(call, local_call):
    if local_call is None:
        return call
    op = operator.attrgetter(local_call["op"])(torch.ops)
    args = [
        new if type(new) in (int, list) else call.args[i]
        for i, new in enumerate(local_call["args"])
    ]
    return Call(op, args, call.kwargs if op is call.op else {})


def check(call, wholes, replies, placements, compare_values=True):
    """Raises `Untrue` unless the ranks' results make up `wholes`. `replies` is by coordinate."""
    shape = [last + 1 for last in max(replies)]
    reply, masks, shards = replies[max(replies)], {}, []
    texts = iter(placements)
    each_use(call, lambda whole: shards.append(distribute(whole, next(texts), shape, masks)))
    results = {}
    for at in replies:
        mine = iter([by_rank[at] for by_rank in shards])
        local = rewritten(
            each_use(call, lambda _, mine=mine: next(mine)), replies[at].get("local_call")
        )
        try:
            results[at] = results_of(local)
        except (RuntimeError, IndexError, ValueError) as error:
            raise Untrue("raises", f"rank {at}: {str(error)[:120]}") from None
    for i, whole in enumerate(wholes):
        locals_ = {at: result[i] if i < len(result) else None for at, result in results.items()}
        described = reply["outputs" if call.op._schema.returns else "inputs"][i]
        if not isinstance(whole, torch.Tensor) or described is None:
            continue
        check_output(whole, locals_, described["placements"], shape, masks, compare_values)
        for at, local in locals_.items() if call.op._schema.returns else ():
            promised = replies[at]["outputs"][i]
            sizes = [*promised["size"], *promised.get("local_size", local.shape)]
            if not sizes_agree([*whole.shape, *local.shape], sizes):
                raise Untrue("size", f"rank {at} has {local.shape}, but was promised {promised}")
