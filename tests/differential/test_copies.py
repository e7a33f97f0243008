"""Copies, conversions, fills, and the ops that join or rearrange tensors."""

import torch

from tests.differential.harness import DTYPES, RARE, call, differential
from tests.differential.harness.check import judge
from tests.differential.harness.metadata import ask_fake_cuda
from tests.differential.test_views import any_tensor

FORMATS = (
    torch.contiguous_format,
    torch.preserve_format,
    torch.channels_last,
    torch.channels_last_3d,
)
EXTREMES = (300, -200, -300, 70000, 2**40, 1e39, -1e39, 3.4e38, float("inf"), float("nan"), 2 + 0j)


def fill_value(draw):
    return draw.choice(EXTREMES) if draw.chance(0.3) else draw.number()


def format_option(draw):
    return {"memory_format": draw.choice(FORMATS)} if draw.chance(0.4) else {}


def tensor_options(draw):
    options = {}
    if draw.chance():
        options["dtype"] = draw.choice(RARE if draw.chance(0.1) else DTYPES)
    if draw.chance(0.2):
        options |= {"layout": torch.strided, "pin_memory": False}
    if draw.chance(0.4):
        devices = ("cpu", "cuda", "cuda:0") if draw.mode == "cuda" else ("cpu",)
        options["device"] = torch.device(draw.choice(devices))
    return options


@differential(cpu=270, cuda=90, sharded=60, declining={"cuda:dtype_layout": 0.2})
def test_conversions(draw):
    x = any_tensor(draw)
    dtype = draw.mostly(x.dtype, 0.4)
    last = {} if draw.chance(0.7) else {"memory_format": draw.choice(FORMATS)}
    calls = [
        call("clone", x, **format_option(draw)),
        call("contiguous", x, **format_option(draw)),
        call("_to_copy", x, **tensor_options(draw), **format_option(draw)),
        call("_to_copy", x, dtype=dtype),
        call("to.dtype", x, dtype, False, draw.chance(0.2), *last.values()),
    ]
    if draw.mode != "sharded":
        calls += [
            call("to.other", x, draw.tensor(None, dtype)),
            call("to.dtype_layout", x, **tensor_options(draw), **last),
        ]
    return draw.choice(calls)


@differential(cpu=320, cuda=60, sharded=50)
def test_writes(draw):
    x = any_tensor(draw)
    source = any_tensor(draw, draw.mostly(draw.broadcastable(x.shape)), draw.mostly(x.dtype, 0.6))
    if x.ndim and draw.mode != "sharded" and draw.chance(0.15):
        source = draw.choice((x, x.view(x.shape), x.transpose(0, -1), x[:1], x[-1:]))
    calls = [call("copy_", x, source), call("fill_.Scalar", x, fill_value(draw)), call("zero_", x)]
    value = draw.tensor(draw.mostly([]))
    calls += [
        call("copy", x, source),
        call("zero", x),
        call("fill.Scalar", x, fill_value(draw)),
        call(draw.choice(("fill.Tensor", "fill_.Tensor")), x, value),
        call("fill_diagonal_", draw.tensor(draw.mostly([3] * draw.randint(1, 3), 0.7)), 1),
    ]
    return draw.choice(calls)


@differential(cpu=60, cuda=0, sharded=30)
def test_reading_a_scalar(draw):
    return call("_local_scalar_dense", draw.tensor(None, draw.choice(DTYPES)))


@differential(cpu=40, cuda=20, max_declined=0.5)
def test_assertions(draw):
    x = draw.laid_out(torch.ones(draw.mostly([1] * draw.randint(0, 2), 0.7), dtype=draw.dtype()))
    return draw.choice((call("_assert_async", x), call("_assert_async.msg", x, "false")))


def parts(draw, size, varying=None):
    dtype = draw.choice(RARE if draw.chance(0.05) else DTYPES)
    order = draw.choice((None, "channels_last"))

    def part():
        own = [draw.length() if d == varying else n for d, n in enumerate(size)]
        own = [0] if draw.chance(0.05) else draw.mostly(own, 0.98)
        return draw.tensor(own, draw.mostly(dtype, 0.9), order=order)

    return [part() for _ in range(draw.randint(1, 4))]


@differential(cpu=320, cuda=70, sharded=60)
def test_joins(draw):
    size = draw.size()
    dim = draw.dim(len(size))
    if draw.chance():
        return call("cat", parts(draw, size, dim % max(len(size), 1)), dim)
    if draw.mode == "sharded" or draw.chance(0.6):
        return call("stack", parts(draw, size), draw.dim(len(size) + 1))
    return call(draw.choice(("hstack", "vstack", "dstack")), parts(draw, size))


def test_stacking_single_channels_last_images():
    image = torch.ones(1, 5, 8, 16).movedim(-1, 1)
    judge([ask_fake_cuda(call("stack", [image, image], dim)) for dim in range(5)], max_declined=0)


@differential(cpu=210, cuda=50, sharded=25, declining={"cuda:block_diag": 0.45})
def test_blocks(draw):
    count, dtype = draw.randint(1, 3), draw.choice(DTYPES)
    if draw.chance(0.3):
        sizes = [draw.mostly(draw.size((0, 2))) for _ in range(count)]
        return call("block_diag", [draw.tensor(size, draw.mostly(dtype, 0.7)) for size in sizes])
    lead = draw.size((0, 3), least=1)
    sizes = [draw.mostly(lead + draw.size((1, 2))) for _ in range(count)]
    order = draw.choice((None, "channels_last", "contiguous"))
    tensors = [draw.tensor(size, draw.mostly(dtype), order=order) for size in sizes]
    return call("_chunk_cat", tensors, draw.mostly(len(lead), 0.8), draw.mostly(draw.randint(1, 4)))


@differential(cpu=320, cuda=60, sharded=50)
def test_rearrangements(draw):
    x = draw.tensor(None, draw.choice(DTYPES))
    dims = draw.dims(x.ndim)
    shifts = [draw.randint(-6, 6) for _ in draw.mostly(dims or [0])]
    calls = [
        call("flip", x, draw.mostly(dims)),
        call("roll", x, shifts, dims),
    ]
    calls.append(call("rot90", x, draw.randint(-5, 5), draw.mostly(draw.dims(x.ndim, 2)[:2])))
    return draw.choice(calls)


def draw_triangle(draw, ndim):
    x = draw.tensor(draw.size(ndim), draw.choice(DTYPES))
    return call(draw.choice(("tril", "triu")), x, draw.randint(-3, 3))


@differential(cpu=150, cuda=50, sharded=50, variants=0.6)
def test_triangles(draw):
    return draw_triangle(draw, (1, 3))


# The out= kernel crashes PyTorch on some orders of several batch dimensions.
@differential(cpu=30, cuda=50, variants=0, declining={"cuda:": 0.25})
def test_batched_triangles(draw):
    return draw_triangle(draw, (4, 5))
