"""Matrix products: plain, added to a tensor, grouped and scaled."""

import torch

from tests.differential.harness import COMPLEXES, FLOATS, call, differential

EQUATIONS = {
    "mm": "mk kn",
    "bmm": "bmk bkn",
    "mv": "mk k",
    "dot": "k k",
    "vdot": "k k",
    "addmm": "mn mk kn",
    "_addmm_activation": "mn mk kn",
    "baddbmm": "bmn bmk bkn",
    "addbmm": "mn bmk bkn",
    "addmv": "m mk k",
}


def operand(draw, size, dtype):
    tensor = draw.tensor(draw.mostly(size, 0.97), draw.mostly(dtype, 0.97))
    return tensor.conj() if draw.mode != "sharded" and draw.chance(0.3) else tensor


def coefficients(draw):
    return {name: draw.number() for name in ("alpha", "beta") if draw.chance(0.25)}


@differential(
    cpu=900,
    cuda=150,
    sharded=120,
    max_declined=0.15,
    declining={"_activation": 0.45, "addbmm_": 0.55},
)
def test_products(draw):
    name = draw.choice(list(EQUATIONS))
    lengths = dict(zip("bmkn", draw.size(4), strict=True))
    sizes = [[lengths[dim] for dim in dims] for dims in EQUATIONS[name].split()]
    dtype, kwargs = draw.dtype((*FLOATS, *COMPLEXES), 0.3), {}
    if len(sizes) == 3:
        sizes[0], kwargs = draw.broadcastable(sizes[0]), coefficients(draw)
    return call(name, *(operand(draw, size, dtype) for size in sizes), **kwargs)


@differential(cpu=60, cuda=100, sharded=30, max_declined=0.15)
def test_widening(draw):
    name = "_int_mm" if draw.mode == "cpu" else draw.choice(("_int_mm", "mm", "bmm", "addmm"))
    lengths = dict(zip("bmkn", draw.size(4), strict=True))
    sizes = [[lengths[dim] for dim in dims] for dims in EQUATIONS.get(name, "mk kn").split()]
    if name == "_int_mm":
        dtypes = draw.choice((torch.int8, torch.uint8)), torch.int8
        return call(name, *(operand(draw, *each) for each in zip(sizes, dtypes, strict=True)))
    dtype = draw.choice(FLOATS)
    result = draw.mostly(draw.choice((dtype, torch.float32)))
    return call(name + ".dtype", *(operand(draw, size, dtype) for size in sizes), result)


def aligned_matrices(draw, size, dtype):
    if draw.chance(0.1):
        return draw.tensor(size, dtype)
    if draw.chance():
        return torch.ones(size, dtype=dtype)
    return torch.ones([*size[:-2], size[-1], size[-2]], dtype=dtype).mT


@differential(cpu=200, cuda=80, sharded=80)
def test_grouped(draw):
    groups = draw.length()
    m, k, n = (draw.choice((8, 8, 16, 16, 32, 32, 64, 64, 24, 12, 0)) for _ in range(3))
    dtype = draw.dtype(FLOATS) if draw.mode == "cpu" else draw.mostly(torch.bfloat16, 0.8)
    a, b = ([draw.mostly(groups) % 17] * draw.chance() + size for size in ([m, k], [k, n]))
    offsets = None
    if (2 in (len(a), len(b))) == draw.chance(0.97):
        offsets = draw.tensor([groups], draw.mostly(torch.int32), low=0, high=1)
    a, b = aligned_matrices(draw, a, dtype), aligned_matrices(draw, b, draw.mostly(dtype))
    return call("_grouped_mm", a, b, offsets, None, draw.choice((None, draw.mostly(dtype))))


@differential(cpu=300, cuda=60, sharded=20, max_declined=0.3)
def test_outer_product(draw):
    size, dtype = draw.size(2), draw.dtype()
    sizes = draw.broadcastable(size), size[:1], size[1:]
    tensors = (draw.tensor(draw.mostly(s, 0.98), draw.mostly(dtype, 0.9)) for s in sizes)
    return call("addr", *tensors, **coefficients(draw))


@differential(cpu=150, cuda=30, sharded=40, max_declined=0.15)
def test_cross_product(draw):
    size, dtype = draw.size((1, 4)), draw.dtype()
    dim = draw.dim(len(size))
    sizes = [[1 if draw.chance(0.15) else n for n in size] for _ in range(2)]
    for each in sizes:
        each[dim % len(size)] = 3
    return call("linalg_cross", *(operand(draw, each, dtype) for each in sizes), dim=dim)


@differential(cpu=200, cuda=30, sharded=20, max_declined=0.15)
def test_trilinear(draw):
    size, dtype = draw.size((2, 4)), draw.dtype((*FLOATS, *COMPLEXES, torch.int64), 0.05)
    dims = range(len(size))
    owners = [draw.sample(range(3), draw.randint(1, 3)) for _ in dims]
    expansions = [[d for d in dims if i not in owners[d]] for i in range(3)]
    operands = [draw.tensor([size[d] for d in dims if d not in e], dtype) for e in expansions]
    summed = [d for d in dims if draw.chance(0.5 if draw.mode == "cpu" else 0.9)]
    return call("_trilinear", *operands, *expansions, summed, draw.choice(dims))


def draw_scales(draw, m, k, n):
    m_blocks, k_blocks, n_blocks = (-(-length // 128) for length in (m, k, n))
    if draw.mode == "cpu":
        return [], [1], torch.float32
    return draw.choice(
        (
            ([], [], torch.float32),
            ([1], [1, 1], torch.float32),
            ([m, 1], [1, n], torch.float32),
            ([m, k_blocks], [k_blocks, n_blocks], torch.float32),
            ([m, k_blocks], [k_blocks, n], torch.float32),
            ([m_blocks, k_blocks], [k_blocks, n], torch.float32),
            ([m_blocks * k_blocks * 512], [n_blocks * k_blocks * 512], torch.float8_e8m0fnu),
            ([m_blocks * 128, k_blocks * 4], [n_blocks * 128, k_blocks * 4], torch.float8_e8m0fnu),
            ([m_blocks * k * 16], [n_blocks * k * 16], torch.float8_e4m3fn),
        )
    )


@differential(cpu=40, cuda=120, sharded=100, variants=0.15, max_declined=0.25)
def test_scaled(draw):
    m, k, n = (draw.choice((16, 32, 32, 64, 64, 128, 128, 256, 256, 24)) for _ in range(3))
    float8s = (torch.float8_e4m3fn, torch.float8_e5m2)
    a = draw.tensor(
        [m, k], draw.dtype(float8s, 0.03), order=draw.choice(("contiguous",) * 9 + (None,))
    )
    b = draw.tensor([n, k], draw.choice(float8s), order="contiguous").T
    *sizes, dtype = draw_scales(draw, m, k, n)
    scales = (torch.ones(draw.mostly(size, 0.97)).to(draw.mostly(dtype, 0.97)) for size in sizes)
    bias = torch.ones(n, dtype=torch.bfloat16) if draw.chance(0.05) else None
    result = draw.choice((None, torch.bfloat16, torch.float16, torch.float32))
    return call("_scaled_mm", a, b, *scales, bias, None, result)
