"""Indexing, scatter and gather, and the ops whose sizes depend on values."""

import pytest
import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from tests.differential.harness import DTYPES, FLOATS, Draw, call, differential
from tests.differential.harness.check import SCALE, SEED, ask_rules, judge
from tests.differential.harness.metadata import ask_fake_cuda, ask_kernel


def index_dtype(draw):
    return draw.mostly(draw.choice((torch.int64,) * 3 + (torch.int32,)), 0.98)


def positions(draw, size, length, dtype=None):
    return draw.tensor(size, dtype or index_dtype(draw), low=0, high=length)


def extent(tensor, dim):
    return tensor.shape[dim % tensor.ndim] if tensor.ndim else 1


def draw_indices(draw, self, masks):
    block, indices, dim = draw.size((0, 3)), [], 0
    if masks:
        block = [*block[:-1], 1]
    while dim < self.ndim and (not indices or draw.chance(0.75)):
        width = 1
        if draw.chance(0.4):
            indices.append(None)
        elif masks:
            masks, width = False, draw.randint(1, self.ndim - dim)
            indices.append(draw.tensor(draw.mostly(self.shape[dim : dim + width]), torch.bool))
        else:
            dtype = draw.choice((torch.int64,) * 20 + (torch.int32,) * 5 + (torch.float32,))
            indices.append(positions(draw, draw.broadcastable(block), self.shape[dim], dtype))
        dim += width
    if all(index is None for index in indices):
        indices[-1] = positions(draw, block, self.shape[dim - 1], torch.int64)
    return indices


def indexed_size(self, indices):
    try:
        return torch.ops.aten.index.Tensor(self, indices).shape
    except (IndexError, RuntimeError):
        return []


@differential(cpu=410, cuda=50, sharded=50, variants=0.15, max_declined=0.2)
def test_tensor_indices(draw):
    self = draw.tensor(draw.size((1, 5)), draw.choice(DTYPES))
    takes = draw.chance(0.6)
    # FakeTensor cannot count a mask's positions, but a put does not ask it to.
    indices = draw_indices(draw, self, masks=(draw.mode == "cpu" or not takes) and draw.chance(0.3))
    if takes:
        unsafe = draw.chance(0.1)
        return call("_unsafe_index.Tensor" if unsafe else "index.Tensor", self, indices)
    size = draw.broadcastable(indexed_size(self, indices))
    if not any(index is not None and index.dtype == torch.bool for index in indices):
        size = draw.mostly(size)
    op = draw.choice(("index_put",) * 3 + ("_index_put_impl_",))
    return call(op, self, indices, draw.tensor(size, draw.mostly(self.dtype)), draw.chance())


def test_cpu_indices_keep_a_cuda_tensor_in_its_memory_order():
    self = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    request, expected = ask_kernel(call("index.Tensor", self, [torch.tensor([1, 0, 1])]))
    assert expected["outputs"][0]["stride"] == [60, 1, 15, 3]
    request["args"][0]["device"] = expected["outputs"][0]["device"] = "cuda:0"
    judge([(request, expected)], max_declined=0)

    request["args"][0]["device"], request["args"][1][0]["device"] = "cpu", "cuda:0"
    assert ask_rules([request])[0]["error"]["code"] == "op_error"


@pytest.mark.parametrize("window", [slice(0, 3), slice(0, 1), slice(2, 3), slice(4, 7)])
def test_gather_refuses_an_out_that_shares_memory(window):
    def shared():
        return torch.zeros(12, dtype=torch.int64)

    a, b, index = shared(), shared(), torch.tensor([0, 1, 2])
    calls = [
        call("gather.out", a[:6], 0, index, out=a[window]),
        call("gather.out", shared(), 0, b[1:6], out=b[window]),
        call("gather.out", shared(), 0, index, out=shared()[window]),
    ]
    cases = [ask_kernel(gather) for gather in calls]
    assert ["error" in expected for _, expected in cases] == [True, True, False]
    judge(cases, max_declined=0)
    assert all(r["error"]["code"] == "op_error" for r in ask_rules([c[0] for c in cases[:2]]))


@differential(cpu=150, cuda=0, sharded=15)
def test_masked_tensor_indices(draw):
    self = draw.tensor(draw.size((1, 4), least=1))
    indices = draw_indices(draw, self, masks=False)
    size = indexed_size(self, indices)
    mask = draw.tensor(draw.broadcastable(size), torch.bool)
    if draw.chance():
        return call("_unsafe_masked_index", self, mask, indices, draw.choice((0, 1, 2.5)))
    values = draw.tensor(draw.broadcastable(size), draw.mostly(self.dtype))
    return call("_unsafe_masked_index_put_accumulate", self, mask, indices, values)


@differential(cpu=320, cuda=50, sharded=50, max_declined=0.2)
def test_slices(draw):
    self = draw.tensor(dtype=draw.dtype(other=0.4))
    dim = draw.dim(self.ndim)
    size = draw.mostly([draw.length()] if draw.chance(0.9) and self.ndim else [], 0.98)
    index = positions(draw, size, extent(self, dim), None if draw.chance(0.2) else torch.int64)
    fills = ("index_fill.int_Scalar", "index_fill.int_Tensor")
    op = draw.choice(("index_select", "index_reduce", *fills, "index_add", "index_copy"))
    if op == "index_select":
        return call(op, self, dim, index)
    if op == "index_fill.int_Scalar":
        return call(op, self, dim, index, draw.number())
    if op == "index_fill.int_Tensor":
        return call(op, self, dim, index, draw.tensor(draw.mostly([]), draw.mostly(self.dtype)))
    size = [index.numel() if d == dim % self.ndim else n for d, n in enumerate(self.shape)]
    args = self, dim, index, draw.tensor(draw.mostly(size), draw.mostly(self.dtype))
    if op == "index_reduce":
        reduce = draw.choice(("prod", "mean", "amax", "amin") * 4 + ("sum",))
        if reduce == "prod" and self.dtype in (torch.float16, torch.bfloat16):
            reduce = "amax"  # the kernel crashes on slices of one element
        return call(op, *args, reduce, include_self=draw.chance())
    return call(op, *args, **({"alpha": draw.number()} if op == "index_add" else {}))


@differential(cpu=320, cuda=50, sharded=50, declining={"cuda:reduce": 0.35, "cuda:value": 0.2})
def test_gather_and_scatter(draw):
    self = draw.tensor(dtype=draw.dtype(other=0.4))
    dim = draw.dim(self.ndim)
    size = [n if draw.chance(0.7) else draw.randint(min(n, 1), n) for n in self.shape]
    index = positions(draw, draw.mostly(size), extent(self, dim))
    source = draw.tensor(
        draw.mostly([n + draw.chance(0.2) for n in index.shape]), draw.mostly(self.dtype)
    )
    old = draw.choice(("add", "multiply") * 5 + ("sum", "other"))
    new = draw.choice(("sum", "prod", "mean", "amax", "amin"))
    calls = [
        call("gather", self, dim, index),
        call("gather", self, dim, index),
        call("scatter.src", self, dim, index, source),
        call("scatter.value", self, dim, index, draw.number()),
        call("scatter_add", self, dim, index, source),
    ]
    calls += [
        call("scatter.reduce", self, dim, index, source, reduce=old),
        call("scatter.value_reduce", self, dim, index, draw.number(), reduce=old),
        call("scatter_reduce.two", self, dim, index, source, new, include_self=draw.chance()),
    ]
    return draw.choice(calls)


@differential(cpu=210, cuda=50, sharded=30)
def test_flat_indices_and_masks(draw):
    self = draw.tensor(dtype=draw.choice(DTYPES))
    index = positions(draw, draw.size(), self.numel(), draw.mostly(torch.int64))
    source = draw.tensor(draw.mostly(index.shape[::-1]), draw.mostly(self.dtype))
    mask = draw.tensor(draw.broadcastable(self.shape), draw.mostly(torch.bool))
    small = draw.tensor(draw.broadcastable(self.shape), self.dtype)
    # Whether a shorter source is enough depends on the mask's values.
    enough = draw.tensor([small.numel() * mask.numel() + 1], draw.mostly(self.dtype))
    return draw.choice(
        (
            call("take", self, index),
            call("put", self, index, source, draw.chance()),
            call("masked_scatter", small, mask, enough),
            call("masked_scatter_backward", self, mask, [2, self.numel()]),
        )
    )


@differential(cpu=270, cuda=0, sharded=30)
def test_counted(draw):
    self = draw.tensor(dtype=draw.choice(DTYPES), low=0)
    mask = draw.tensor(draw.mostly(draw.broadcastable(self.shape)), draw.mostly(torch.bool))
    counts = draw.tensor(draw.mostly([draw.length()]), index_dtype(draw), low=0)
    weights = draw.tensor(draw.mostly(counts.shape)) if draw.chance() else None
    dim, inverse, counted = draw.dim(self.ndim), draw.chance(), draw.chance()
    return draw.choice(
        (
            call("nonzero", self),
            call("masked_select", self, mask),
            call("_unique", self, True, inverse),
            call("_unique2", self, True, inverse, counted),
            call("unique_dim", self, dim, True, inverse, counted),
            call("unique_consecutive", self, inverse, counted, draw.choice((None, dim))),
            call("unique_dim_consecutive", self, dim, inverse, counted),
            call("bincount", counts, weights, draw.choice((0, 0, 2, 9, -1))),
            call("repeat_interleave.Tensor", counts),
            call("repeat_interleave.Tensor", counts, output_size=int(counts.real.sum())),
        )
    )


def test_counted_on_cuda():
    """FakeTensor has a symbol wherever the rule has one, unless the rule's bounds meet."""

    def known(numbers):
        return [n if isinstance(n, int) else None for n in numbers]

    draws = (Draw(f"{SEED} counted {number}", "cuda") for number in range(int(60 * SCALE)))
    cases = [ask_fake_cuda(test_counted.generator(draw), shape_env=ShapeEnv()) for draw in draws]
    cases = [(request, expected) for request, expected in cases if expected]
    replies = ask_rules([request for request, _ in cases])
    answered = [(*case, r) for case, r in zip(cases, replies, strict=True) if "outputs" in r]
    assert len(answered) > len(cases) / 2
    for request, expected, reply in answered:
        assert "outputs" in expected, (request, expected)
        for want, got in zip(expected["outputs"], reply["outputs"], strict=True):
            assert got["dtype"] == want["dtype"], request
            for w, g in zip(known(want["size"]), known(got["size"]), strict=True):
                assert g == w or (w is None and g in (0, 1)), request
            dims = zip(known(got["size"]), known(want["stride"]), got["stride"], strict=True)
            assert 0 in got["size"] or all(n == 1 or w in (g, None) for n, w, g in dims), request


@differential(cpu=210, cuda=50, sharded=50, max_declined=0.2, declining={"isin": 0.45})
def test_searches(draw):
    self = draw.tensor(dtype=draw.dtype(other=0.3))
    vector = draw.tensor(draw.mostly([draw.length()]), draw.mostly(self.dtype, 0.7))
    batched = draw.tensor([*self.shape[:-1], draw.length()], self.dtype)
    options = {"out_int32": draw.chance(), "right": draw.chance()}
    chances = draw.tensor(draw.size((1, 2)), draw.dtype(other=0.05))
    calls = [
        call("bucketize.Tensor", self, vector, **options),
        call("multinomial", chances, draw.mostly(draw.randint(1, 2)), draw.chance()),
    ]
    sequence = draw.choice((vector, batched))
    length = extent(sequence, -1)
    sorter = positions(draw, sequence.shape, length, draw.mostly(torch.int64))
    more = draw.choice(({}, {"sorter": sorter}, {"side": draw.choice(("left", "right", "x"))}))
    calls += [
        call("bucketize.Scalar", draw.number(), vector, **options),
        call("searchsorted.Tensor", sequence, self, **options, **more),
        call("searchsorted.Scalar", vector, draw.number(), **options),
        call("isin.Tensor_Tensor", self, vector, invert=draw.chance()),
        call("isin.Tensor_Scalar", self, draw.number()),
        call("isin.Scalar_Tensor", draw.number(), self),
        call("nonzero_static", self, size=draw.mostly(draw.length())),
    ]
    return draw.choice(calls)


@differential(cpu=210, cuda=50, sharded=30, max_declined=0.2)
def test_embedding_bags(draw):
    weight = draw.tensor(draw.size(2, least=1), draw.choice(FLOATS))
    dtype, count = draw.choice((torch.int64, torch.int32)), draw.length(1)
    indices = positions(draw, [count], len(weight), dtype).contiguous()
    starts = [0, *sorted(draw.randint(0, count) for _ in range(draw.randint(0, 3)))]
    last, mode, padding = draw.chance(0.3), draw.randint(0, 2), draw.choice((-1, -1, 0))
    offsets = torch.tensor(starts + [count] * last, dtype=dtype)
    weights = draw.tensor([count], weight.dtype) if mode == 0 and draw.chance() else None
    args = weight, indices, offsets, False, mode, False, weights, last, padding
    out, to_bag, sizes, maxima = torch.ops.aten._embedding_bag(*args)
    grad = draw.laid_out(out)
    saved = to_bag, sizes, maxima, len(weight), False, mode
    return draw.choice(
        (
            call("_embedding_bag", *args),
            call("_embedding_bag_forward_only", *args),
            call(
                "_embedding_bag_backward", grad, indices, offsets, *saved, False, weights, padding
            ),
            call(
                "_embedding_bag_per_sample_weights_backward",
                *(grad, weight, indices, offsets, to_bag, mode, padding),
            ),
            call("embedding_renorm_", weight, indices, 1.0, 2.0),
        )
    )


@differential(cpu=150, cuda=30, max_declined=0.2)
def test_segments(draw):
    data = draw.tensor(draw.size((1, 3), least=1), draw.dtype(other=0.05))
    axis = draw.randrange(data.ndim)
    cuts = sorted(draw.randint(0, data.shape[axis]) for _ in range(draw.randint(0, 3)))
    offsets = torch.tensor([0, *cuts, data.shape[axis]]).expand(*data.shape[:axis], -1)
    bounds = {"offsets": offsets} if draw.chance() else {"lengths": offsets.diff()}
    # The backward kernel of "prod" overruns its buffer on an empty segment.
    product = ("prod",) if offsets.diff().all() else ()
    reduce = draw.choice(("sum", *product, "mean", "max", "min", "amax") * 4 + ("other",))
    options = {"axis": axis, "initial": draw.choice((None, 1, 0.5)), **bounds}
    if draw.chance():
        return call("segment_reduce", data, reduce, **options)
    size = [len(cuts) + 1 if d == axis else n for d, n in enumerate(data.shape)]
    grad, out = draw.tensor(size, draw.mostly(data.dtype)), draw.tensor(size, data.dtype)
    return call("_segment_reduce_backward", grad, out, data, reduce, **options)
