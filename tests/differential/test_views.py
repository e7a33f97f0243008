"""Views, their copying forms, and the ops that write through a view."""

import torch

from tests.differential.harness import COMPLEXES, DTYPES, RARE, call, differential


def any_tensor(draw, size=None, dtype=None):
    dtype = dtype or draw.choice(RARE if draw.chance(0.05) else DTYPES)
    tensor = draw.tensor(size, dtype)
    return tensor.conj() if dtype in COMPLEXES and draw.chance(0.2) else tensor


def form(draw, name, in_place=False):
    """The view op, or now and then its copying or in-place form."""
    packet, dot, overload = name.partition(".")
    suffixes = ["", "", "", "_copy", *["_"] * in_place]
    return packet + draw.choice(suffixes) + dot + overload


def regrouped(draw, size):
    """Another size with as many elements, made by merging, splitting and adding ones."""
    size = list(size)
    for _ in range(draw.randint(0, 4)):
        at, roll = draw.randint(0, len(size)), draw.random()
        if roll < 0.45 and at + 1 < len(size):
            size[at : at + 2] = [size[at] * size[at + 1]]
        elif roll < 0.85 and at < len(size) and size[at]:
            outer = draw.choice([n for n in range(1, size[at] + 1) if size[at] % n == 0])
            size[at : at + 1] = [outer, size[at] // outer]
        elif roll > 0.93:
            size.insert(at, 1)
    return size


@differential(cpu=220, cuda=90, sharded=90)
def test_reshapes(draw):
    # DTensor never returns from some views of empty tensors.
    x = any_tensor(draw, draw.size(least=int(draw.mode == "sharded")))
    size = draw.mostly(regrouped(draw, x.shape))
    if size and draw.chance(0.3):
        size[draw.randrange(len(size))] = -1
    if draw.mode != "sharded" and draw.chance(0.1):
        return call("flatten.using_ints", x, draw.dim(x.ndim), draw.dim(x.ndim))
    if draw.mode != "sharded" and draw.chance(0.1):
        dim = draw.dim(x.ndim, invalid=0)
        return call("unflatten.int", x, dim, regrouped(draw, x.shape[dim:][:1]))
    return call(draw.choice(("view", "view", "_unsafe_view", "reshape", "view_copy")), x, size)


@differential(cpu=270, cuda=90, sharded=90, declining={"sharded:_copy.*out": 1})
def test_axes(draw):
    x = any_tensor(draw, [1 if draw.chance(0.2) else n for n in draw.size()])
    n, in_place = x.ndim, draw.mode != "sharded"
    lead = draw.size((0, 2)) if draw.chance(0.4) else []
    grown = [draw.choice((-1, s, draw.length() if s == 1 else s)) for s in x.shape]
    order = [d - n * draw.chance(0.2) for d in draw.sample(range(n), n)]
    repeats = [draw.choice((1, 1, 1, 2, 3, 0)) for _ in range(n + len(lead))]
    return draw.choice(
        (
            call(form(draw, "permute"), x, draw.mostly(order)),
            call(form(draw, "transpose.int"), x, draw.dim(n), draw.dim(n)),
            call("transpose_" if in_place else "transpose.int", x, draw.dim(n), draw.dim(n)),
            call(form(draw, "t", True), any_tensor(draw, draw.size((0, 3)))),
            call(form(draw, "squeeze", True), x),
            call(form(draw, "squeeze.dim", True), x, draw.dim(n)),
            call(form(draw, "squeeze.dims", True), x, draw.mostly(draw.dims(n))),
            call(form(draw, "unsqueeze", in_place), x, draw.dim(n + 1)),
            call(form(draw, "expand"), x, draw.mostly(lead + grown)),
            call("repeat", x, draw.mostly(repeats)),
        )
    )


def strided_arguments(draw):
    size = draw.size((0, 3), most=4)
    stride = [draw.mostly(draw.randint(0, 6), 0.98) for _ in draw.mostly(size)]
    return size, stride, draw.choice((None, 0, 2, draw.mostly(1, 0.5)))


def roomy(draw):
    """A tensor whose storage is large enough for any strided_arguments()."""
    x = draw.tensor(draw.size((0, 3), least=1), draw.choice(DTYPES))
    return x.new_zeros(4096).as_strided(x.shape, x.stride(), x.storage_offset())


@differential(cpu=270, cuda=90, sharded=50)
def test_aliases(draw):
    x = any_tensor(draw)
    pairs = draw.tensor(draw.mostly([*draw.size((0, 3)), 2]), draw.dtype())
    calls = [
        call(form(draw, "alias"), x),
        call(form(draw, "detach"), x.detach()),
        call(form(draw, "_conj"), draw.tensor(None, draw.dtype(COMPLEXES, 0))),
        call(form(draw, "view.dtype"), draw.tensor(), draw.choice(DTYPES + RARE)),
        call(form(draw, "view_as_real"), any_tensor(draw, None, draw.dtype(COMPLEXES, 0.05))),
        call(form(draw, "view_as_complex"), pairs),
    ]
    if draw.mode != "sharded":
        formats = (torch.contiguous_format, torch.channels_last, torch.preserve_format)
        options = {"memory_format": draw.choice(formats)} if draw.chance(0.3) else {}
        calls += [
            call(form(draw, "lift_fresh"), x),
            call("_neg_view", x),
            call(form(draw, "as_strided", True), roomy(draw), *strided_arguments(draw)),
            call("resize_", x, draw.choice((draw.size(), list(x.shape))), **options),
            call("resize_as_", x, draw.choice((draw.tensor(), draw.tensor(x.shape))), **options),
        ]
    return draw.choice(calls)


def draw_window(draw, x):
    """The name of a kind of window onto x, and its arguments."""
    n, dim = x.ndim, draw.dim(x.ndim)
    length = x.shape[dim] if -n <= dim < n else 1
    bounds = (0, 0, 1, 2, -1, -2, length, -length, length + 3, -length - 1)
    start, end = draw.choice(bounds), draw.choice((*bounds, 2**63 - 1, 2**63 - 1))
    index, part = draw.randint(-length, max(length - 1, 0)), draw.randint(0, length)
    step = draw.mostly(draw.choice((1, 1, 1, 2, 3)))
    other = (dim + draw.randint(1, max(n - 1, 1))) % max(n, 1)
    windows = [
        ("slice", (dim, start, end, step)),
        ("slice", (dim, start, end, step)),
        ("select", (dim, draw.mostly(index))),
        ("diagonal", (draw.randint(-3, 3), dim, draw.mostly(other))),
    ]
    return draw.choice([*windows, ("unfold", (dim, part, step))])


VIEWS = {"slice": "slice.Tensor", "select": "select.int"}


@differential(cpu=220, cuda=70, sharded=60)
def test_windows(draw):
    x = any_tensor(draw)
    if draw.chance(0.15):
        return call("diag_embed", x, draw.randint(-2, 2), draw.dim(x.ndim + 1), draw.dim(x.ndim))
    if draw.mode != "sharded" and draw.chance(0.15):
        start, length = draw.randint(-3, 3), draw.mostly(draw.randint(0, 2))
        return call(form(draw, "narrow"), x, draw.dim(x.ndim), start, length)
    name, arguments = draw_window(draw, x)
    if name == "slice":
        arguments = [
            None if i in (1, 2) and draw.chance(0.2) else a for i, a in enumerate(arguments)
        ]
    return call(form(draw, VIEWS.get(name, name)), x, *arguments)


@differential(cpu=220, cuda=60, sharded=60, max_declined=0.3, declining={"as_strided": 0.6})
def test_writes_to_windows(draw):
    if draw.mode != "sharded" and draw.chance(0.15):
        x, arguments = roomy(draw), strided_arguments(draw)
        source = draw.tensor(draw.mostly(arguments[0]), draw.mostly(x.dtype))
        return call("as_strided_scatter", x, source, *arguments)
    x = any_tensor(draw, draw.size((1, 4)))
    name, arguments = draw_window(draw, x)
    try:
        size = call(VIEWS.get(name, name)).op(x, *arguments).shape
    except (RuntimeError, IndexError):
        size = x.shape
    part = any_tensor(draw, draw.mostly(size), draw.mostly(x.dtype))
    if name == "unfold" or (draw.chance() and (name, draw.mode) != ("diagonal", "sharded")):
        return call(f"{name}_backward", part, list(x.shape), *arguments)
    return call(f"{name}_scatter", x, part, *arguments)


@differential(cpu=210, cuda=50, sharded=50)
def test_splits(draw):
    x = any_tensor(draw)
    dim, length = draw.dim(x.ndim), draw.mostly(draw.randint(1, 6), 0.9)
    total = x.shape[dim] if -x.ndim <= dim < x.ndim else 1
    cuts = sorted(draw.randint(0, total) for _ in range(draw.randint(0, 3)))
    lengths = draw.mostly([b - a for a, b in zip([0, *cuts], [*cuts, total], strict=True)])
    calls = [
        call(form(draw, "split.Tensor"), x, length, dim),
        call(form(draw, "split_with_sizes"), x, lengths, dim),
        call(form(draw, "unbind.int"), x, dim),
    ]
    calls += [
        call("unsafe_split.Tensor", x, length, dim),
        call("unsafe_split_with_sizes", x, lengths, dim),
        call("chunk", x, length, dim),
    ]
    return draw.choice(calls)
