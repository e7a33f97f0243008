"""Factorizations, eigenvalues and linear systems."""

import torch

from tests.differential.harness import COMPLEXES, call, differential

LAPACK = (torch.float32, torch.float32, torch.float64, *COMPLEXES)


def draw_batch(draw):
    batch = draw.size(draw.choice((0, 0, 1, 1, 2, 2, 3)), most=8)
    # The LU kernels step through pivots by the last batch stride, which is arbitrary at size 1.
    return [*batch, 2] if batch[-1:] == [1] else batch


def matrices(draw, size, dtype):
    """Well conditioned, so that no values make a kernel fail."""
    size = draw.mostly(size, 0.97)
    values = torch.zeros(size)
    if len(size) >= 2:
        values.diagonal(dim1=-2, dim2=-1).fill_(3)
    tensor = draw.laid_out(values.to(draw.mostly(dtype, 0.98)))
    return tensor.conj() if draw.mode != "sharded" and draw.chance(0.25) else tensor


def pivots(draw, size):
    size = draw.mostly(size, 0.98)
    return draw.tensor(size, draw.mostly(torch.int32, 0.98), low=1, high=2, order="contiguous")


def flags(draw, *names):
    return {name: draw.chance() for name in names}


def draw_operand(draw, square):
    batch, (rows, columns) = draw_batch(draw), draw.size(2, most=6)
    return batch, rows, rows if square else columns, draw.dtype(LAPACK, 0.05)


SQUARE_OPS = {
    "linalg_cholesky_ex": ("upper", "check_errors"),
    "linalg_inv_ex": ("check_errors",),
    "cholesky_inverse": ("upper",),
    "linalg_ldl_factor_ex": ("hermitian",),
    "_linalg_det": (),
    "_linalg_slogdet": (),
    "_linalg_eigh": ("compute_v",),
    "linalg_eig": (),
    "linalg_matrix_exp": (),
}
UNSHARDED_SQUARE_OPS = {"_linalg_eigvals": (), "linalg_eigvals": (), "linalg_matrix_sqrth": ()}


@differential(cpu=700, cuda=120, sharded=120, max_declined=0.15)
def test_square_matrices(draw):
    ops = SQUARE_OPS if draw.mode == "sharded" else SQUARE_OPS | UNSHARDED_SQUARE_OPS
    name = draw.choice(list(ops))
    batch, n, _, dtype = draw_operand(draw, square=True)
    return call(name, matrices(draw, [*batch, n, n], dtype), **flags(draw, *ops[name]))


def tolerances(draw, batch):
    names = [name for name in ("atol", "rtol") if draw.chance(0.3)]
    return {name: draw.tensor(draw.broadcastable(batch), draw.dtype(), 0, 0.1) for name in names}


@differential(cpu=200, cuda=40, sharded=40, variants=0, max_declined=0.2)
def test_unpacked_lu(draw):
    batch, m, n, dtype = draw_operand(draw, square=draw.chance(0.3))
    a = matrices(draw, [*batch, m, n], dtype)
    # These kernels write out of bounds if the batch of an out= argument is permuted.
    outs = {}
    if draw.mode != "sharded" and draw.chance(0.3):
        outs = {name: torch.empty(0, dtype=draw.mostly(dtype)) for name in "PLU"}
    overload = ".out" if outs else ""
    if draw.chance():
        return call("linalg_lu" + overload, a, pivot=draw.chance(0.9), **outs)
    wanted = draw.chance(0.8), draw.chance(0.8)
    return call("lu_unpack" + overload, a, pivots(draw, [*batch, min(m, n)]), *wanted, **outs)


@differential(cpu=500, cuda=80, sharded=80, max_declined=0.2, declining={"cuda:svd.U": 1})
def test_any_matrices(draw):
    batch, m, n, dtype = draw_operand(draw, square=draw.chance(0.3))
    a = matrices(draw, [*batch, m, n], dtype)
    ops = {
        "linalg_lu_factor_ex": ([], {"pivot": draw.chance(0.9)}),
        "linalg_qr": ([draw.choice(("reduced", "complete", "r") * 9 + ("full",))], {}),
        "_linalg_svd": ([draw.chance(), draw.chance(0.7)], {}),
        "linalg_pinv.atol_rtol_tensor": ([], tolerances(draw, batch) | {"hermitian": m == n}),
    }
    if draw.mode == "cpu":
        ops["geqrf"] = [], {}
    ops["linalg_polar"] = [], {}
    name = draw.choice(list(ops))
    return call(name, a, *ops[name][0], **ops[name][1])


@differential(cpu=250, cuda=40, sharded=50, max_declined=0.25, mesh_device="cpu")
def test_reflectors(draw):
    batch, m, n, dtype = draw_operand(draw, square=False)
    m, n = (max(m, n), min(m, n)) if draw.chance(0.8) else (m, n)
    a = matrices(draw, [*batch, m, n], dtype)
    if draw.mode == "sharded" and draw.chance(0.2):
        return call("geqrf", a)
    tau = draw.tensor([*batch, max(draw.mostly(min(m, n), 0.8), 0)], draw.mostly(dtype))
    if draw.chance():
        return call("linalg_householder_product", a, tau)
    left, k = draw.chance(), draw.length()
    other = matrices(draw, [*batch, m, k] if left else [*batch, k, m], dtype)
    return call("ormqr", a, tau, other, left, draw.chance())


SOLVERS = (
    "_linalg_solve_ex",
    "linalg_lu_solve",
    "linalg_solve_triangular",
    "linalg_ldl_solve",
    "cholesky_solve",
    "triangular_solve",
)
# These CPU kernels can run past their pivots if A is broadcast.
FRAGILE_SOLVERS = ("linalg_ldl_solve", "_linalg_solve_ex")


def draw_system(draw, name, broadcasts):
    batch, n, k, dtype = draw_operand(draw, square=False)
    left = name in SOLVERS[3:] or draw.chance(0.6)
    a_batch = draw.broadcastable(batch) if broadcasts else batch
    a = matrices(draw, [*a_batch, n, n], dtype)
    b = matrices(draw, draw.broadcastable(batch) + ([n, k] if left else [k, n]), dtype)
    if name == "_linalg_solve_ex":
        if draw.chance(0.3):
            b = draw.tensor([*a_batch, n] if draw.chance() else [n], dtype)
        return call(name, a, b, left=left)
    if name == "linalg_lu_solve":
        return call(name, a, pivots(draw, [*a_batch, n]), b, left=left, **flags(draw, "adjoint"))
    if name == "linalg_ldl_solve":
        b = draw.tensor([*draw.broadcastable(batch), n, k], dtype)
        return call(name, a, pivots(draw, [*a_batch, n]), b, **flags(draw, "hermitian"))
    if name == "linalg_solve_triangular":
        return call(name, a, b, left=left, **flags(draw, "upper", "unitriangular"))
    return call(name, b, a, draw.chance())


@differential(cpu=900, cuda=100, sharded=100, max_declined=0.2)
def test_systems(draw):
    name = draw.choice(SOLVERS)
    return draw_system(draw, name, broadcasts=name not in FRAGILE_SOLVERS)


@differential(cpu=0, cuda=20, sharded=20, variants=0, max_declined=0.2)
def test_broadcast_systems(draw):
    return draw_system(draw, draw.choice(FRAGILE_SOLVERS), broadcasts=True)


@differential(cpu=200, cuda=0, max_declined=0.3)
def test_least_squares(draw):
    batch, m, n, dtype = draw_operand(draw, square=False)
    a_batch, b_batch = ([1 if draw.chance(0.15) else length for length in batch] for _ in range(2))
    b = draw.tensor([*a_batch, m] if draw.chance(0.3) else [*b_batch, m, draw.length()], dtype)
    driver = draw.choice((None, None, "gels", "gels", "gelsy", "gelsd", "gelss"))
    driver = "gelss" if driver == "gelsd" and not b.numel() else driver  # MKL would crash
    return call("linalg_lstsq", matrices(draw, [*a_batch, m, n], dtype), b, driver=driver)


@differential(cpu=20, cuda=10, sharded=20)
def test_error_codes(draw):
    info = torch.zeros(draw.size((0, 4)), dtype=torch.int32)
    return call("_linalg_check_errors", info, "linalg.inv", is_matrix=info.ndim == 0)
