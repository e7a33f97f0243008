"""Turns a functional call into its in-place or out= form."""

from collections import defaultdict
from functools import cache

import torch

from core.meta.describe_schemas import bases, is_out

from .calls import Call


@cache
def variants_by_base():
    found = defaultdict(list)
    for variant, base in bases().items():
        found[base].append(variant)
    return found


def results_of(call):
    """What the call returns, without the CPU kernel where that has none."""
    for convert in (torch.clone, lambda tensor: tensor.to("meta")):
        copy = call.map(convert)
        try:
            results = copy.op(*copy.args, **copy.kwargs)
        except Exception:
            continue
        return results if isinstance(results, tuple) else (results,)
    return None


def draw_out(draw, result):
    if isinstance(result, list):
        return [draw_out(draw, element) for element in result]
    if result is None:
        return torch.empty(0)
    if draw.chance(0.35):
        return torch.empty_like(result, device="cpu")
    dtype = draw.mostly(result.dtype, 0.8)
    if draw.mode != "sharded" and draw.chance(0.45):
        return torch.empty(0 if draw.chance(0.8) else draw.size(least=1), dtype=dtype)
    return draw.tensor(result.shape, dtype)


def as_variant(draw, call, covered):
    """A variant among the ops named in `covered`, or the call itself."""
    variants = [op for op in variants_by_base()[call.op] if str(op) in covered]
    if not variants:
        return call
    op = draw.choice(variants)
    parameters = op._schema.arguments
    kwargs = {p.name: call.kwargs[p.name] for p in parameters if p.name in call.kwargs}
    if is_out(op):
        results = results_of(call)
        names = [p.name for p in parameters if p.is_out]
        if results is None or len(results) != len(names):
            return call
        kwargs |= {name: draw_out(draw, r) for name, r in zip(names, results, strict=True)}
    elif not isinstance(call.args[0], torch.Tensor | list):
        return call
    return Call(op, call.args, kwargs)
