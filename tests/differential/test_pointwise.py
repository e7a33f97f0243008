"""Elementwise ops, with arguments drawn from each op's schema."""

import os
import re
from functools import cache

import pytest
import torch
from torch.distributed.tensor import Replicate

from core.meta.describe_schemas import aten_ops, base_name, bases, is_out, schema_flags
from tests.differential.harness import (
    DTYPES,
    FLOATS,
    INTEGERS,
    Call,
    Draw,
    call,
    differential,
    sharded,
)
from tests.differential.harness.check import SCALE, SEED, covered_ops, draw_call, judge
from tests.differential.harness.metadata import ask_fake_cuda, ask_kernel

pytestmark = pytest.mark.filterwarnings("ignore")

UNTAGGED = re.compile(
    r"(elu|hard(shrink|sigmoid|swish|tanh)|soft(plus|shrink)|leaky_relu|mish|log_sigmoid"
    r"|_prelu_kernel|rrelu_with_noise|native_dropout)(_forward|_backward)?"
    r"|floor_divide|rsub|complex|polar|masked_fill|_conj_physical|polygamma_|equal"
    r"|true_divide|__(and|or)__"
)
ARITHMETIC = re.compile(r"add|sub|mul|div|pow|where|masked_fill|clamp|lerp|addc(mul|div)")
INTEGRAL = re.compile(r"bitwise_.*|__.*__|gcd|lcm")
EXTREMES = (300, -200, 70000, 1e10, 1e40, float("inf"), -float("inf"), float("nan"))
STRINGS = {"approximate": ("none", "tanh"), "rounding_mode": ("floor", "trunc", None)}


@cache
def pointwise_ops(aspect):
    """The covered ops that are no variant of another. POINTWISE_OPS narrows them by a pattern."""
    return [
        op
        for op in aten_ops()
        if torch.Tag.pointwise in op.tags or UNTAGGED.fullmatch(base_name(op))
        if op not in bases() and not is_out(op) and base_name(op) != "clone"
        if str(op) in covered_ops(aspect) and re.search(os.getenv("POINTWISE_OPS", ""), str(op))
    ]


def draw_number(draw):
    if draw.chance(0.6):
        return draw.choice((2, 3, 1, 0.5, 2.0))
    return draw.choice(EXTREMES) if draw.chance(0.25) else draw.number()


def draw_operand(draw, op, parameter, size, dtype):
    if parameter.name in ("mask", "condition"):
        dtype = draw.mostly(torch.bool)
    elif parameter.name == "value":
        size = draw.mostly([])
    takes_number = torch._C._should_allow_numbers_as_tensors(base_name(op))
    if parameter.name == "other" and takes_number and draw.chance(0.25):
        return draw_number(draw)
    if parameter.name in ("min", "max") and draw.chance(0.15):
        return None
    tensor = draw.tensor(size, dtype, low=2)
    if dtype == torch.bool:
        tensor.untyped_storage().fill_(1)  # no division by zero
    return tensor.conj() if draw.mode != "sharded" and draw.chance(0.1) else tensor


def draw_plain(draw, op, parameter):
    kind = str(parameter.type)
    if parameter.name in STRINGS:
        return draw.choice(STRINGS[parameter.name]) if draw.chance(0.97) else "other"
    if kind.startswith("Optional") and draw.chance(0.3):
        return None
    if "number" in kind:
        # These kernels loop as often as the number says.
        return draw.number() if base_name(op).startswith("special_") else draw_number(draw)
    if "float" in kind:
        return draw.choice((0.1, 0.1, 0.5, 0.0, 1.0))
    return draw.chance() if "bool" in kind else draw.mostly(draw.randint(1, 3))


def draw_pointwise(draw, op, size=None):
    size = size or draw.size()
    usual = INTEGERS if INTEGRAL.fullmatch(base_name(op)) else FLOATS
    dtype, mixing = draw.dtype(usual, 0.3 if draw.mode == "cpu" else 0.1), draw.choice((0, 0, 0.6))
    broadcasts = draw.chance(0.15 if "backward" in str(op) else 0.8)
    args, kwargs = [], {}
    for position, parameter in enumerate(op._schema.arguments):
        optional = parameter.has_default_value() and parameter.name not in ("min", "max")
        if parameter.name == "generator" or (optional and draw.chance()):
            break
        if "Tensor" in str(parameter.type):
            own = draw.broadcastable(size) if broadcasts and draw.chance(0.3 + position) else size
            kind = draw.choice((*usual, *DTYPES)) if draw.chance(mixing) else dtype
            value = draw_operand(draw, op, parameter, draw.mostly(own, 0.99), kind)
        else:
            value = draw_plain(draw, op, parameter)
        if parameter.kwarg_only:
            kwargs[parameter.name] = value
        else:
            args.append(value)
    return Call(op, tuple(args), kwargs)


def ops_for(draw):
    return pointwise_ops("sharding" if draw.mode == "sharded" else "metadata")


@differential(
    cpu=3000,
    cuda=500,
    sharded=150,
    max_declined=0.25,
    declining={"cuda:dropout|log_sigmoid|rrelu": 0.85, "rrelu": 0.5},
)
def test_every_op(draw):
    return draw_pointwise(draw, draw.choice(ops_for(draw)))


@differential(cpu=1500, cuda=300, sharded=120, max_declined=0.15)
def test_arithmetic(draw):
    ops = [op for op in ops_for(draw) if ARITHMETIC.fullmatch(base_name(op))]
    return draw_pointwise(draw, draw.choice(ops))


def test_ops_that_dtensor_decomposes():
    """DTensor refuses an op whose decomposition makes a tensor of its own."""
    mesh, cases = sharded.Mesh((2,), (0,)), []
    for op in pointwise_ops("sharding"):
        if schema_flags(op)["DTENSOR_DECOMPOSES"]:
            for n in range(int(4 * SCALE)):
                drawn = draw_pointwise(Draw(f"{SEED} {op} {n}", "sharded"), op)
                placed = drawn.map(lambda tensor: sharded.spec_of(tensor, mesh, [Replicate()]))
                cases.append(sharded.ask_dtensor(placed, [mesh]))
    judge(cases, max_declined=0.25)


@differential(
    cpu=1000,
    cuda=300,
    variants=0.1,
    max_declined=0.3,
    declining={"cuda:dropout|log_sigmoid|r?[rp]relu|where": 0.9},
)
def test_sizes_of_one_between_memory_formats(draw):
    size = [draw.choice((1, 1, 2, 3)) for _ in range(draw.choice((4, 4, 5)))]
    return draw_pointwise(draw, draw.choice(ops_for(draw)), size)


def on_mixed_devices(draw, drawn):
    def device_of(tensor):
        if tensor.ndim == 0 and draw.chance(0.7):
            return "cpu"
        return "cuda:0" if draw.chance(0.93) else draw.choice(("cpu", "cuda:1"))

    drawn.args = tuple(
        draw.tensor([], value.dtype)
        if isinstance(value, torch.Tensor) and draw.chance(0.3)
        else value
        for value in drawn.args
    )
    # FakeTensor does not speak for the CPU's kernels.
    devices = {id(tensor): device_of(tensor) for tensor in drawn.tensors()}
    on_gpu = set(devices.values()) - {"cpu"}
    return ask_fake_cuda(drawn, lambda tensor: devices[id(tensor)]) if on_gpu else (None, None)


def test_mixed_devices():
    generators = (test_arithmetic.generator, test_every_op.generator)
    drawn = (draw_call(generators[n % 2], "cuda", n, 0.3) for n in range(int(300 * SCALE)))
    cases = [on_mixed_devices(*pair) for pair in drawn]
    judge(cases, max_declined=0.25, declining={"[rp]relu.*_backward": 0.9})


def test_strides_that_depend_on_every_step():
    laid_out = torch.empty_strided
    ones = [1, 1, 3, 2, 1]
    calls = [
        call("sinc", laid_out([1, 1, 1, 3, 3], [1, 1, 1, 6, 2])),
        call("softshrink", laid_out([1, 1, 1, 1, 3], [2, 1, 2, 6, 2])),
        call("hardshrink", laid_out([2, 1, 1, 2, 1], [8, 4, 2, 4, 32])),
        call("pow.Tensor_Scalar", laid_out([1, 1, 3, 1, 1], [3, 1, 1, 1, 1]), 1),
        call(
            "tanh_backward",
            laid_out([3, 2, 3, 1], [0, 1, 2, 6]),
            laid_out([3, 2, 3, 1], [8, 1, 2, 24]),
        ),
        call("logit", laid_out([1, 3, 1, 3], [32, 2, 1, 8])),
        call("logaddexp", laid_out(ones, [1, 1, 1, 3, 1]), laid_out(ones, [1, 6, 1, 3, 3])),
    ]
    judge([ask_fake_cuda(one) for one in calls], max_declined=0.3)


def test_dtypes_at_the_edge_of_a_kernel():
    half, flags = torch.ones(4, dtype=torch.float16), torch.ones(4, dtype=torch.bool)
    calls = [
        call("ldexp.Tensor", half, flags),
        call("pow.Scalar", True, flags),
        call("pow.Scalar", True, half),
        call("div.Scalar_mode", half, 1j, rounding_mode=None),
        call("addcmul", half, torch.tensor(1j), half),
    ]
    judge([ask_kernel(one) for one in calls], max_declined=0)


@differential(cpu=300, cuda=0, variants=0.5)
def test_targets_that_share_memory(draw):
    base = draw.tensor([6, 6], draw.dtype(), order="contiguous")
    views = (base, base.t(), base[:3], base[3:], base[1:4], base[::2], base[0], base[:, 0])
    name = draw.choice(("add_.Tensor", "mul_.Tensor", "clamp_min_.Tensor", "atan2_", "eq_.Tensor"))
    target = draw.choice(views)
    fitting = [view for view in views if view.shape == target.shape or view.ndim == 1]
    return call(name, target, draw.choice(fitting))


@differential(cpu=200, cuda=50, sharded=20)
def test_glu(draw):
    size, dtype = draw.size((1, 5)), draw.dtype(other=0.05)
    dim = draw.dim(len(size), invalid=0)
    whole = [draw.mostly(2 * n) % 11 if d == dim % len(size) else n for d, n in enumerate(size)]
    if draw.chance():
        return call("glu", draw.tensor(whole, dtype), dim)
    return call("glu_backward", draw.tensor(size, dtype), draw.tensor(whole, dtype), dim)
