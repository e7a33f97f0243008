"""Calls that the seeded draws miss. Each is answered as PyTorch does, or declined."""

import pytest
import torch
from torch.distributed.tensor import Partial, Replicate, Shard

from tests.differential.harness import call, sharded
from tests.differential.harness.check import ask_rules, on_cpu
from tests.differential.harness.compare import difference
from tests.differential.harness.metadata import ask_fake_cuda, ask_kernel

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.each_release]


def ones(*size, stride=None, dtype=torch.float32):
    plain = torch.ones(size, dtype=dtype)
    return torch.ones(512, dtype=dtype).as_strided(size, stride) if stride else plain


def indices(*size):
    return torch.zeros(size, dtype=torch.int64)


def first_on_cpu(drawn):
    *on_cpu, _ = map(id, drawn.tensors()[: len(drawn.args)])
    return ask_fake_cuda(drawn, lambda tensor: "cpu" if id(tensor) in on_cpu else "cuda:0")


def last_sharded(drawn):
    mesh, last = sharded.Mesh((2,), (0,)), drawn.tensors()[-1]
    placed = drawn.map(lambda t: sharded.spec_of(t, mesh, [Shard(0) if t is last else Replicate()]))
    return sharded.ask_dtensor(placed, [mesh])


def placed(placement, device="cpu", ranks=2):
    """Asks with the first tensor placed so, and the others replicated."""

    def ask(drawn):
        mesh, first = sharded.Mesh((ranks,), (0,), device=device), drawn.tensors()[0]
        specs = drawn.map(
            lambda t: sharded.spec_of(t, mesh, [placement if t is first else Replicate()])
        )
        return sharded.ask_dtensor(specs, [mesh])

    return ask


def replicated(drawn):
    mesh = sharded.Mesh((2,), (0,))
    return sharded.ask_dtensor(drawn.map(lambda t: sharded.spec_of(t, mesh, [Replicate()])), [mesh])


EMPTY_IMAGES = ones(0, 1, 3, 0), indices(0, 3, 0), None, 2, -100
ODD_IMAGE = ones(4, 1, 4, 2, stride=[8, 1, 2, 1]), ones(4, 1, 4, 2, stride=[2, 2, 0, 1])
MARKED = ones(2, 1, 2, 5, 2, stride=[20, 1, 10, 2, 1])
HALVES = ones(8, 8, dtype=torch.bfloat16)
ONE_OF_THREE = torch.tensor([False, True, False])
ANSWERED = {
    ask_kernel: [call("round.decimals", indices(2), decimals=0)],
    ask_fake_cuda: [
        call("pow.Tensor_Scalar", ones(1, 3, 5, 1, stride=[12, 2, 12, 2], dtype=torch.bfloat16), 1),
    ],
    last_sharded: [
        call("_amp_foreach_non_finite_check_and_unscale_", [ones()], ones(), ones(1)),
        call("__or__.Tensor", indices(), indices(4)),
        call("index_add", ones(4, 4), 1, indices(), ones(4, 1)),
        call(
            "native_group_norm",
            *(ones(6, 2, 1, 1, stride=[2, 1, 12, 2]), ones(2), ones(2), 6, 2, 1, 1, 1e-5),
        ),
    ],
    placed(Shard(0)): [
        call("aminmax", ones(4, 6), keepdim=True),
        call("all.dims", ones(4, 2), [1]),
        call("count_nonzero.dim_IntList", ones(4), []),
        call("norm.ScalarOpt_dim", ones(4), 2, [], True),
    ],
    placed(Shard(1)): [call("channel_shuffle", ones(3, 4, 3, 3), 1)],
    placed(Shard(0), "cuda"): [call("log_sigmoid_forward", ones(4, 8))],
    placed(Shard(1), "cuda"): [call("log_sigmoid_forward", ones(4, 8))],
    placed(Partial()): [
        call("true_divide.Tensor", ones(8), ones(8)),
        call("mish_backward", ones(), ones()),
        call("mish_backward", ones(4, 8), ones(4, 8)),
    ],
    placed(Partial("avg"), ranks=1): [
        call("binary_cross_entropy_backward", ones(), ones(8), ones(8), None, 2)
    ],
    replicated: [
        call("floor_divide_.Scalar", ones(3), 2),
        call("floor_divide", ones(2, 3, 6, 6, 2, stride=[108, 36, 1, 6, 216]), ones()),
        call("any.out", ones(3), 0, out=ones(dtype=torch.bool)),
        call("copysign.Tensor", ones(3, 5, 2, 1, stride=[12, 96, 2, 2]), ones()),
        call("amax.out", ones(), [], out=ones()),
        call("add.Scalar", ones(4, 1, 1, 1, 1, stride=[1, 4, 4, 4, 4], dtype=torch.float16), 1),
        call("flip", ones(1, 1, 1, 1, stride=[4, 4, 2, 2]), [0, 2]),
        call("sort.stable", ones(1, 1, 1, 1, stride=[2, 2, 2, 2]), stable=True),
        call("upsample_nearest1d", ones(0, 4, 8), [1]),
        call("upsample_nearest1d.out", ones(0, 4, 8), [1], out=ones(0, 4, 1)),
        call("upsample_nearest2d", ones(8, 8, 8, 8, stride=[8, 1, 8, 8]), [1, 1]),
        call("index.Tensor", ones(2, 2), [indices(5), indices()]),
        call("index.Tensor", ones(1, 12, 5, stride=[1, 5, 1]), [None, indices(12)]),
        call("index_put", ones(3, 1, 8), [ONE_OF_THREE.view(3, 1), indices(5, 5, 1)], ones()),
    ],
}
DECLINED = {
    ask_kernel: [
        call("addbmm.out", ones(2, 2, dtype=torch.half), *[ones(3, 2, 2)] * 2, out=ones(2, 2)),
        call("native_dropout_backward", HALVES, ones(dtype=torch.complex128), 1.0),
        call("arange.out", 6, out=ones(2, 3)),
        call("linspace.out", 0, 1, 6, out=ones(2, 3)),
        call("logspace.out", 0, 1, 1, out=ones()),
        call("neg.out", ones(2), out=ones(1).expand(3)),
        call("uniform", ones(0, dtype=torch.complex64), 0, -1),
        call("mean.dtype_out", ones(2, dtype=torch.complex64), dtype=torch.float32, out=ones(0)),
        call(
            "binary_cross_entropy_with_logits",
            *(ones(1, 4, 1, 1), ones(1, 4, 1, 1, stride=[4, 1, 4, 8]), None, None, 0),
        ),
        call(
            "binary_cross_entropy_with_logits",
            *(ones(4, 1, 1, 1), ones(4, 1, 1, 1, stride=[1, 0, 0, 0]), None, None, 0),
        ),
        call("multinomial.out", ones(5, 2), 2, True, out=indices(5, 1).expand(5, 2)),
        call("logspace.Tensor_Scalar", ones(dtype=torch.float64) * 3, 2.0, 1, dtype=torch.int8),
        call("index.Tensor", ones(2, 1, 3, 2, stride=[6, 1, 2, 1]), [None, None, ONE_OF_THREE]),
        call(
            "convolution",
            ones(1, 3, 1, 1, stride=[3, 1, 3, 1], dtype=torch.bfloat16),
            *(ones(3, 1, 1, 1, dtype=torch.bfloat16), ones(3, dtype=torch.bfloat16)),
            *([2], [2, 0], [1, 2], False, [0, 0], 3),
        ),
        call("index_fill.int_Scalar", ones(2, dtype=torch.bool), 0, indices(1), 1 + 2j),
        call("nll_loss2d_forward.output", *EMPTY_IMAGES, output=indices(), total_weight=ones()),
    ],
    ask_fake_cuda: [
        call(
            "addcdiv",
            ones(3, 4, 4, 2, stride=[16, 4, 1, 0], dtype=torch.bool),
            *(ones(3, 4, 4, 2, stride=order) for order in ([4, 24, 1, 12], [16, 1, 4, 48])),
        ),
        call("index_reduce", ones(1, 3), 0, indices(0), ones(0, 3), "amax"),
        call("_fft_r2c", ones(2, 3, 2, stride=[0, 0, 0]), [2, 0, 1], 1, True),
        call(
            "_upsample_lanczos2d_aa_backward",
            ones(2, 4, 5, 3, stride=[60, 1, 12, 4]),
            [5, 3],
            [2, 4, 5, 5],
            False,
        ),
        call("logit_backward.grad_input", ones(), ones(), grad_input=ones(1).expand(3)),
        call(
            "index_reduce.out",
            *(ones(5, 5), -1, indices(0), ones(5, 0), "prod"),
            include_self=False,
            out=ones(5, 5),
        ),
        call("_foreach_zero", [ones(4, 5, 5, 1, stride=[25, 1, 5, 5])]),
        call("_log_softmax", MARKED, 0, False),
        call("renorm", ones(1, 3, 1, 1, stride=[3, 1, 1, 3]), 2, 1, 1),
        call("huber_loss_backward", ones(), MARKED, MARKED, 1, 1.0),
        call("soft_margin_loss_backward", ones(), MARKED, MARKED, 2),
        call(
            "nll_loss2d_backward",
            *(ones(3, 1, 1, stride=[1, 3, 1]), ones(3, 1, 1, 1, stride=[0, 1, 0, 0])),
            *(indices(3, 1, 1), None, 0, -100, ones()),
        ),
        call("_weight_norm_interface", ones(3, 1, 1, 1, stride=[1, 1, 3, 1]), ones(3, 1, 1, 1), 0),
        call("linalg_vector_norm", ones(2, 1, 5, 1, stride=[5, 1, 1, 1]), -1, [3], True),
        call(
            "native_group_norm_backward",
            *(ones(1, 5), ones(1, 5), ones(1, 1), ones(1, 1), ones(5, dtype=torch.float64)),
            *(1, 5, 1, 1, [True] * 3),
        ),
        call("sort.stable", ones(1, 1, 1, 1, stride=[8, 8, 2, 1]), stable=True),
        call("_prelu_kernel_backward", ones(4, 1), ones(4, 1), ones(4, 2)),
        call("_log_softmax_backward_data", HALVES.t(), HALVES.t(), 1, torch.float16),
        call("col2im", ones(1, 4, 2), [1, 1], [2, 2], [1, 1], [2, 1], [2, 2]),
        call("sort.stable", ones(2, 1, 1, 1, 4, stride=[4, 1, 4, 4, 1]), stable=True),
        call(
            "native_group_norm_backward",
            *(*ODD_IMAGE, ones(4, 1), ones(4, 1), ones(1), 4, 1, 8, 1, [True] * 3),
        ),
    ],
    placed(Shard(1), ranks=1): [call("channel_shuffle", ones(1, 2, 1, 1), 2)],
    placed(Replicate(), "cuda"): [
        call(
            "native_group_norm.out",
            *(HALVES, ones(8), ones(8), 8, 8, 1, 4, 1e-5),
            out0=HALVES.clone(),
            out1=ones(8, 4),
            out2=ones(8, 4),
        )
    ],
    placed(Shard(1), "cuda", ranks=4): [call("log_sigmoid_forward", ones(3, 3))],
    placed(Shard(1)): [call("channel_shuffle", ones(3, 4, 3, 4), 2)],
    first_on_cpu: [
        call("nextafter", ones(), ones()),
        call("gelu_backward", ones(), ones(1, 5, 3, 4, stride=[5, 1, 20, 5]), approximate="tanh"),
        call("native_dropout_backward", ones(), ones(dtype=torch.bool), 0.1),
        call("rrelu_with_noise_backward", ones(), ones(), ones(3), 0, 1, False, False),
        call("_prelu_kernel_backward", ones(), ones(), ones(3)),
        call("floor_divide.out", ones(), ones(2), out=ones(2)),
        call("ldexp.out", ones(), ones(2), out=ones(2)),
    ],
    replicated: [
        call("ldexp.Tensor", indices(3), ones(dtype=torch.float16)),
        call(
            "_upsample_bicubic2d_aa_backward.grad_input",
            *(ones(1, 3, 8, 1, dtype=torch.bfloat16), [8, 1], [1, 3, 8, 5], True),
            grad_input=ones(1, 3, 8, 5, dtype=torch.bfloat16),
        ),
        call("rrelu_with_noise_backward", ones(8), ones(9), ones(8), 0, 1, True, True),
        call(
            "_native_batch_norm_legit_no_training.out",
            *(ones(8, 3), ones(3), ones(3), ones(3), ones(3), 0.1, 1e-5),
            out0=ones(8, 3),
            out1=ones(0),
            out2=ones(0),
        ),
    ],
}


def each_of(corners):
    cases = [(ask, one) for ask, calls in corners.items() for one in calls]
    return pytest.mark.parametrize(("ask", "drawn"), cases, ids=[str(one.op) for _, one in cases])


@each_of(ANSWERED)
def test_it_is_answered_as_pytorch_does(ask, drawn):
    request, expected = ask(drawn)
    reply, cpu_reply = ask_rules([request, on_cpu(request)])
    assert difference(request, expected, reply, cpu_reply) is None


@each_of(DECLINED)
def test_it_is_declined_by_its_rule(ask, drawn):
    (reply,) = ask_rules([ask(drawn)[0]])
    assert reply["error"]["code"] == "unsupported"
    assert "no C rule" not in reply["error"]["message"]
