"""List ops, with arguments drawn from each op's schema."""

import os
import re
from functools import cache

import torch

from core.meta.describe_schemas import LIST_OP, aten_ops, base_name, is_out
from tests.differential.harness import DTYPES, FLOATS, Call, differential, sharded
from tests.differential.harness.check import SCALE, covered_ops, draw_call, judge
from tests.differential.test_pointwise import draw_number

OPTIMIZER_NUMBERS = {"momentum": (0.0, 0.9), "dampening": (0.0,), "weight_decay": (0.0, 0.01)}


@cache
def list_ops(mode, prefix):
    """FOREACH_OPS narrows them by a pattern."""
    covered = covered_ops("sharding" if mode == "sharded" else "metadata")
    return [
        op
        for op in aten_ops()
        if LIST_OP.match(base_name(op)) and base_name(op).startswith(prefix) and str(op) in covered
        if re.search(os.getenv("FOREACH_OPS", ""), str(op))
    ]


def split_arguments(op, values):
    given = list(zip(op._schema.arguments, values, strict=False))
    args = tuple(value for parameter, value in given if not parameter.kwarg_only)
    return Call(
        op, args, {parameter.name: value for parameter, value in given if parameter.kwarg_only}
    )


def draw_outs(draw, tensors):
    def out(tensor):
        size = [0] if draw.chance(0.4) else tensor.shape
        return draw.tensor(
            size, draw.mostly(tensor.dtype), order=draw.choice(("contiguous", "permuted"))
        )

    return [out(tensor) for tensor in tensors]


def draw_foreach_argument(draw, op, parameter, elements):
    kind = str(parameter.real_type)
    # The functional _foreach_copy crashes on lists of unequal length.
    if "List" in kind and base_name(op) != "_foreach_copy" and draw.chance(0.02):
        elements = elements[1:]
    if kind == "List[Tensor]":
        if parameter.name == "mat2":
            return [draw.tensor([*size[-1:], 3], dtype) for size, dtype in elements]
        first = parameter.name == "self"
        return [
            draw.tensor(
                size if first or draw.chance(0.8) else draw.broadcastable(size),
                draw.mostly(dtype, 0.9),
            )
            for size, dtype in elements
        ]
    if kind == "List[number]":
        return [draw_number(draw) for _ in elements]
    if parameter.name == "scalars":
        return draw.tensor(draw.mostly([len(elements)]), draw.dtype(other=0.1))
    if kind == "Tensor":
        return draw.tensor(draw.mostly([]))
    if parameter.name == "ord":
        return draw.choice((2, 2, 1, 0, 3, -1, 0.5, float("inf"), -float("inf")))
    if parameter.name == "dtype":
        return draw.dtype() if draw.chance(0.2) else None
    if parameter.name == "memory_format":
        return draw.choice((None, torch.preserve_format, torch.contiguous_format))
    return draw.chance() if kind == "bool" else draw_number(draw)


@differential(
    cpu=2000,
    cuda=300,
    sharded=120,
    variants=0,
    max_declined=0.15,
    declining={"cuda:_zero": 0.45, r"sharded:addc..._?\.Tensor": 1},
)
def test_foreach(draw):
    op = draw.choice(list_ops(draw.mode, "_foreach_"))
    ndim = 2 if base_name(op) == "_foreach_mm" else (0, 4)
    kinds = [(draw.size(ndim), draw.dtype(other=0.15)) for _ in range(2)]
    # A call without tensors names no device, so it gets the CPU's answer.
    elements = draw.choices(kinds, k=draw.choice((int(draw.mode == "cuda"), *[1, 2, 3] * 10)))
    parameters = [p for p in op._schema.arguments if not p.is_out]
    values = [draw_foreach_argument(draw, op, p, elements) for p in parameters]
    if is_out(op):
        values.append(draw_outs(draw, values[0]))
    return split_arguments(op, values)


def draw_optimizer_argument(draw, parameter, params, settings):
    name, kind = parameter.name, str(parameter.type)
    if name == "self":
        return params
    if parameter.is_out:
        return draw_outs(draw, params)
    if name == "state_steps":
        return [torch.ones(()) for _ in params]
    if kind == "List[Tensor]":
        switch = {"max_exp_avg_sqs": "amsgrad", "momentum_buffer_list": "momentum"}.get(name)
        used = (not switch or bool(settings[switch])) == draw.chance(0.97)
        return [torch.ones_like(p, dtype=draw.mostly(p.dtype, 0.98)) for p in params if used]
    if "Tensor" in kind:
        absent = kind.startswith("Optional") and draw.chance(0.7)
        factor = torch.full(draw.choice(((), (1,))), 0.5)
        return None if absent else factor.to(draw.mostly(torch.float32))
    return settings[name]


@differential(
    cpu=400, cuda=100, sharded=60, variants=0, max_declined=0.25, declining={"cuda:": 0.55}
)
def test_optimizers(draw):
    op = draw.choice(list_ops(draw.mode, ("_fused_", "_amp_")))
    # The fused kernels take the memory of every tensor to be one block.
    orders = ("contiguous", "permuted", "channels_last")
    dtype = draw.choice(FLOATS if draw.chance(0.95) else DTYPES)
    params = [
        draw.tensor(None, dtype, order=draw.choice(orders)) for _ in range(draw.randint(1, 2))
    ]
    settings = {
        p.name: draw.chance()
        if str(p.type) == "bool"
        else draw.choice(OPTIMIZER_NUMBERS.get(p.name, (0.5,)))
        for p in op._schema.arguments
    }
    values = [draw_optimizer_argument(draw, p, params, settings) for p in op._schema.arguments]
    return split_arguments(op, values)


def on_two_meshes(draw, call):
    """Each element lies on one of two meshes, and now and then a tensor on the other."""
    meshes = [sharded.draw_mesh(draw, ndim=ndim) for ndim in (1, 2)]
    placed = [sharded.draw_specs(draw, call, mesh) for mesh in meshes]
    placed = [sharded.settled(one, [mesh]) for one, mesh in zip(placed, meshes, strict=True)]
    sides = [draw.chance() for _ in range(3)]

    def mixed(first, second):
        if not isinstance(first, list):
            return first
        pairs = zip(first, second, sides, strict=False)
        return [pair[side == draw.chance(0.93)] for *pair, side in pairs]

    args = tuple(map(mixed, placed[0].args, placed[1].args))
    return sharded.ask_dtensor(Call(call.op, args, placed[0].kwargs), meshes)


def test_lists_that_span_meshes():
    generators = (test_foreach.generator, test_foreach.generator, test_optimizers.generator)
    drawn = (draw_call(generators[n % 3], "sharded", n) for n in range(int(60 * SCALE)))
    judge([on_two_meshes(draw, call) for draw, call in drawn], max_declined=0.2)
