"""Ops that make new tensors, and random fills."""

import torch

from tests.differential.harness import DTYPES, FLOATS, call, differential
from tests.differential.test_copies import fill_value, format_option, tensor_options
from tests.differential.test_views import any_tensor


def factory_options(draw):
    """With no tensor to lend a device, only the argument makes a call FakeTensor's."""
    options = tensor_options(draw)
    return options | {"device": torch.device("cuda")} if draw.mode == "cuda" else options


def some_size(draw):
    return [-1] if draw.chance(0.02) else draw.size()


@differential(cpu=220, cuda=60)
def test_sized(draw):
    size, options = some_size(draw), factory_options(draw)
    order = draw.sample(range(len(size)), len(size))
    return draw.choice(
        (
            call("empty.memory_format", size, **options, **format_option(draw)),
            call("empty_strided", size, draw.mostly(draw.strides(size, "sliced")), **options),
            call("empty_permuted", size, draw.mostly(order), **options),
            call(draw.choice(("zeros", "ones")), size, **options),
            call("full", size, fill_value(draw), **options),
            call("scalar_tensor", fill_value(draw), **options),
        )
    )


@differential(cpu=220, cuda=70, sharded=50)
def test_like_another(draw):
    x, options = any_tensor(draw), tensor_options(draw)
    size = list(x.shape) if draw.chance() else some_size(draw)
    like = options | format_option(draw)
    return draw.choice(
        (
            call(draw.choice(("empty_like", "zeros_like", "ones_like")), x, **like),
            call("full_like", x, fill_value(draw), **like),
            call(draw.choice(("new_empty", "new_zeros", "new_ones")), x, size, **options),
            call("new_full", x, size, fill_value(draw), **options),
            call("new_empty_strided", x, size, draw.strides(size, "sliced"), **options),
        )
    )


@differential(cpu=360, cuda=90, sharded=15, declining={"cuda:Tensor": 1})
def test_ranges(draw):
    options = factory_options(draw)
    if options.get("dtype") not in DTYPES:
        options.pop("dtype", None)

    def bound():
        return draw.choice((0, 1, 5, 12, -4, 300, 0.5, 2.0, 7.3, -2.5, True))

    def point():
        return draw.tensor(draw.mostly([])) if draw.chance(0.2) else bound()

    points = [1 + 2j if draw.chance(0.1) else point() for _ in range(2)]
    kinds = ["Tensor" if isinstance(p, torch.Tensor) else "Scalar" for p in points]
    overload = "_".join(kinds).replace("Scalar_Scalar", "")
    rows, columns = (draw.mostly(draw.length()) for _ in range(2))
    step = draw.choice((1, 2, 3, -1, -2, 0, 0.1, 0.7, -0.3, 1.5))
    indices = draw.choice(("tril_indices", "triu_indices"))
    return draw.choice(
        (
            call("arange", bound(), **options),
            call("arange.start", *sorted((bound(), bound())), **options),
            call("arange.start_step", bound(), bound(), step, **options),
            call(f"{draw.choice(('linspace', 'logspace'))}.{overload}", *points, rows, **options),
            draw.choice((call("eye", rows, **options), call("eye.m", rows, columns, **options))),
            call(indices, rows, columns, draw.randint(-6, 6), **options),
        )
    )


@differential(cpu=150, cuda=40, max_declined=0.2)
def test_signal_windows(draw):
    options = factory_options(draw) | {"dtype": draw.choice((None, draw.dtype()))}
    name = draw.choice(("bartlett", "blackman", "hamming", "hann", "kaiser"))
    overloads = {"": [], "periodic": [draw.chance()]}
    if name == "hamming":
        overloads |= {"periodic_alpha": [True, 0.5], "periodic_alpha_beta": [False, 0.5, 0.4]}
    if name == "kaiser":
        overloads["beta"] = [True, 3.0]
    overload, arguments = draw.choice(list(overloads.items()))
    return call(f"{name}_window.{overload}", draw.mostly(draw.length()), *arguments, **options)


def parameter(draw):
    return draw.choice((0.5, 0.5, 0.25, 0.75, 0.1, 1.0, 2.0, 0.0, -1.0))


# FakeTensor accepts most invalid parameters, which the rules leave to it.
@differential(cpu=320, cuda=70, sharded=50, variants=0.2, max_declined=0.25)
def test_random_fills(draw):
    x = draw.tensor(None, draw.dtype(FLOATS, 0.3), low=0, high=1)
    suffix = "_" if draw.mode == "sharded" or draw.chance(0.7) else ""
    a, b = parameter(draw), parameter(draw)
    low, high = draw.choice((0, 0, 1, -2)), draw.choice((2, 2, 5, 100, 1000, 0))
    like = format_option(draw) | ({"dtype": draw.dtype()} if draw.chance(0.3) else {})
    calls = [
        call("normal_", x, a, b),
        call("normal_functional", x, a, b),
        call(f"uniform{suffix}", x, draw.mostly(0), b),
        call(f"log_normal{suffix}", x, a, b),
        call(f"exponential{suffix}", x, a),
        call(f"geometric{suffix}", x, a),
        call("bernoulli", x),
        call("bernoulli_.float", x, a),
        call(draw.choice(("rand_like", "randn_like")), x, **like),
        call("randint_like", x, high, **like),
        call("randint_like.low_dtype", x, low, high, **like),
    ]
    if draw.mode != "sharded":
        p = draw.tensor(draw.broadcastable(x.shape), low=0, high=1)
        calls += [
            call(draw.choice(("rand_like.generator", "randn_like.generator")), x, generator=None),
            call(f"cauchy{suffix}", x, a, b),
            call("bernoulli.p", x, a),
            call(f"bernoulli{suffix}.Tensor", x, p),
            call(f"random{suffix}", x),
            call(f"random{suffix}.to", x, high),
            call(f"random{suffix}.from", x, low, draw.choice((high, None))),
            call("poisson", x),
        ]
    return draw.choice(calls)


@differential(cpu=210, cuda=50, max_declined=0.25)
def test_random_factories(draw):
    size, options = some_size(draw), factory_options(draw)
    if options.get("dtype") not in DTYPES:
        options.pop("dtype", None)
    high = draw.choice((2, 2, 5, 100, 50000, 0))
    seeded = options | {"generator": None}
    mean = draw.tensor()
    std = draw.tensor(draw.mostly(draw.broadcastable(mean.shape)), draw.mostly(mean.dtype))
    return draw.choice(
        (
            call(draw.choice(("rand", "randn")), size, **options),
            call(draw.choice(("rand.generator", "randn.generator")), size, **seeded),
            call("randint.generator", high, size, **seeded),
            call("randint.low_generator", draw.randint(-2, 2), high, size, **seeded),
            call("randperm.generator", draw.mostly(high), **seeded),
            call("randint", high, size, **options),
            call("randint.low", draw.randint(-2, 2), high, size, **options),
            call("randperm", draw.mostly(high), **options),
            call("normal.float_float", 1.0, parameter(draw), size, **options),
            call("normal.Tensor_float", mean, parameter(draw)),
            call("normal.float_Tensor", 1.0, std),
            call("normal.Tensor_Tensor", *draw.sample((mean, std), 2)),
        )
    )
