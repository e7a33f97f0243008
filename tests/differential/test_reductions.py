"""Ops that reduce or scan dimensions, vector norms, histograms and softmax."""

import math

import torch

from tests.differential.harness import COMPLEXES, DTYPES, FLOATS, call, differential

INEXACT = FLOATS + COMPLEXES
ORDERS = (2, 2, 2, 1, 0, 3.5, -1, math.inf, -math.inf)


def draw_dims(draw, tensor):
    """A list of dimensions, now and then empty, out of range or with one twice."""
    if draw.chance(0.08):
        return [draw.dim(tensor.ndim, 0.3) for _ in range(draw.randint(0, 2))]
    return draw.dims(tensor.ndim, least=1)


def optional_dims(draw, tensor):
    return None if draw.chance(0.2) else draw_dims(draw, tensor)


def optional_dtype(draw, usual=DTYPES):
    return {"dtype": draw.dtype(usual)} if draw.chance(0.3) else {}


@differential(cpu=700, cuda=60, sharded=120, declining={"nansum.default": 0.15})
def test_sums(draw):
    x, keepdim = draw.tensor(), draw.chance()
    dims, dim, dtype = optional_dims(draw, x), draw.dim(x.ndim), optional_dtype(draw)
    spread = draw.choice(("var", "std", "var_mean", "std_mean"))
    logical = draw.choice(("all", "any"))
    calls = [
        call(draw.choice(("sum", "prod", "mean")), x, **dtype),
        call("sum.dim_IntList", x, dims, keepdim, **dtype),
        call("mean.dim", x, dims, keepdim, **dtype),
        call("nansum", x, dims, keepdim, **dtype),
        call("prod.dim_int", x, dim, keepdim, **dtype),
        call(f"{spread}.correction", x, dims, correction=draw.choice((None, 0)), keepdim=keepdim),
        call("logsumexp", x, draw_dims(draw, x), keepdim),
        draw.choice((call(logical, x), call(f"{logical}.dim", x, dim, keepdim))),
        call(
            f"{logical}.dims",
            x,
            dims,
            keepdim,
        ),
    ]
    calls += [
        call("count_nonzero", x, draw.choice((None, dim))),
        call("count_nonzero.dim_IntList", x, draw_dims(draw, x)),
        call("hash_tensor", x, draw_dims(draw, x), keepdim=keepdim),
        call("trace", draw.tensor(draw.mostly(draw.size(2)), draw.dtype(DTYPES))),
    ]
    return draw.choice(calls)


@differential(cpu=600, cuda=50, sharded=80)
def test_extremes(draw):
    x, keepdim = draw.tensor(dtype=draw.dtype(other=0.4)), draw.chance()
    dim, side = draw.dim(x.ndim), draw.choice(("max", "min"))
    median = draw.choice(("median", "nanmedian"))
    calls = [
        call(draw.choice((side, median, f"a{side}")), x),
        call(f"a{side}", x, draw_dims(draw, x), keepdim),
        call(draw.choice((f"{side}.dim", f"{median}.dim", "mode")), x, dim, keepdim),
        call(f"arg{side}", x, draw.choice((None, dim, dim)), keepdim),
        call("kthvalue", x, draw.mostly(1, 0.7), dim, keepdim),
    ]
    calls.append(call("aminmax", x, dim=draw.choice((None, dim)), keepdim=keepdim))
    return draw.choice(calls)


@differential(cpu=500, cuda=50, sharded=60, max_declined=0.25)
def test_vector_norms(draw):
    x, order, keepdim = draw.tensor(dtype=draw.dtype(INEXACT)), draw.choice(ORDERS), draw.chance()
    dims, dtype = optional_dims(draw, x), optional_dtype(draw, INEXACT)
    calls = [
        call("linalg_vector_norm", x, order, dims, keepdim, **dtype),
        call("linalg__powsum", x, order, dims, keepdim, **dtype),
        call("norm.Scalar", x, order),
    ]
    p, dims, wide = draw.choice((order, None)), dims or [], draw.dtype(INEXACT)
    calls += [
        call("norm.ScalarOpt_dim", x, p, dims, keepdim),
        call("norm.ScalarOpt_dim_dtype", x, p, dims, keepdim, dtype=wide),
        call("norm.ScalarOpt_dtype", x, p, dtype=wide),
        call("dist", x, draw.tensor(draw.mostly(draw.broadcastable(x.shape))), order),
        call("renorm", x, order, draw.dim(x.ndim), draw.mostly(1)),
    ]
    return draw.choice(calls)


@differential(
    cpu=500,
    cuda=50,
    sharded=70,
    max_declined=0.25,
    declining={"cuda:sort.values": 1, "sharded:sort.values": 1},
)
def test_scans(draw):
    x = draw.tensor(dtype=draw.dtype(other=0.4))
    dim = draw.dim(x.ndim, 0.1)
    return draw.choice(
        [
            call(draw.choice(("cumsum", "cumprod")), x, dim, **optional_dtype(draw)),
            call(draw.choice(("logcumsumexp", "cummax", "cummin", "sort")), x, dim),
            call("sort.stable", x, stable=True, dim=dim),
            call("topk", x, draw.mostly(1, 0.6), dim),
        ]
    )


@differential(cpu=200, cuda=20, sharded=20, max_declined=0.15)
def test_histograms(draw):
    x, bins = draw.tensor(), draw.mostly(4)
    histc = call("histc", x, bins, *draw.choice(((), (1,), (0, 5), (0.5, 2.5))))
    if draw.mode != "cpu" or draw.chance(0.3):
        return histc
    dtype = draw.dtype(FLOATS[:2], 0.05)
    coordinates = draw.length(1, 3)
    points = draw.tensor([*draw.size((1, 2)), coordinates], dtype)
    edges = [torch.arange(draw.length(1)).to(draw.mostly(dtype)) for _ in range(coordinates)]
    limits = draw.choice((None, None, [0.0, 5.0], [0.0, 5.0], [2.0, 1.0]))
    counts = [draw.mostly(3) for _ in range(draw.mostly(coordinates))]
    weight = draw.choice((None, draw.tensor(points.shape, dtype)))
    by_counts = draw.choice(("_histogramdd_bin_edges", "_histogramdd_from_bin_cts"))
    return draw.choice(
        [
            call("histogram.bin_ct", points, bins, range=limits, weight=weight),
            call("histogram.bins_tensor", points, edges[0], weight=weight),
            call(by_counts, points, counts, range=limits and limits * coordinates),
            call("_histogramdd_from_bin_tensors", points, edges),
        ]
    )


# Some of these kernels write past the end of an out that is not contiguous.
@differential(cpu=400, cuda=60, sharded=60, variants=0, max_declined=0.2)
def test_softmax(draw):
    x, name = draw.tensor(dtype=draw.dtype(other=0.08)), draw.choice(("_softmax", "_log_softmax"))
    dim = draw.dim(x.ndim)
    if draw.chance(0.2):
        return call("_safe_softmax", x, dim, *optional_dtype(draw, FLOATS).values())
    args, target = (x, dim, draw.chance(0.1)), "out"
    if draw.chance():
        args = (x, draw.tensor(x.shape, x.dtype), dim, draw.mostly(x.dtype))
        name, target = f"{name}_backward_data", "grad_input" if name == "_softmax" else "out"
    if draw.chance(0.8):
        return call(name, *args)
    out = torch.empty(draw.choice((x.shape, x.shape, 0)), dtype=draw.mostly(x.dtype))
    return call(f"{name}.out", *args, **{target: out})
