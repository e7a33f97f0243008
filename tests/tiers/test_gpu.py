"""`--worker-gpu` on a real GPU. tests/pool checks its logic without one."""

import pytest
import torch

from tests.daemon.wire import tensor

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

FLAGS = ["--worker-gpu", "0", "--worker-memory", "2G"]
EAGER = {"tiers": ["eager"]}


def on_gpu(*size, **fields):
    return tensor(*size, device="cuda:3", **fields)


def test_an_op_without_a_cpu_kernel_runs_on_the_gpu(ask):
    reply = ask("aten.batch_norm_stats.default", on_gpu(2, 5, 4), 1e-5)
    assert (reply["tier"], reply["executed_on"]) == ("eager", "cuda")
    assert [(t["size"], t["device"]) for t in reply["outputs"]] == [([5], "cuda:3")] * 2


def convolve(ask, image, weight):
    options = [0, 0], [1, 1], [1, 1], 1, False, False, False
    return ask("aten.cudnn_convolution.default", image, weight, *options, **EAGER)


def test_libraries_load_inside_the_sandbox(ask):
    reply = convolve(ask, on_gpu(2, 4, 6, 6, stride=[144, 1, 24, 4]), on_gpu(8, 4, 3, 3))
    assert reply["outputs"][0]["stride"] == [128, 1, 32, 8]


def test_device_memory_is_capped(ask):
    error = convolve(ask, on_gpu(1, 1, 4096, 4096), on_gpu(128, 1, 1, 1))  # 8 GiB come out
    assert (error["code"], "CUDA out of memory" in error["message"]) == ("memory_cap", True)
    assert convolve(ask, on_gpu(1, 1, 4, 4), on_gpu(2, 1, 1, 1))["tier"] == "eager"


def test_other_ops_still_run_on_the_cpu(ask):
    assert ask("aten.binomial.default", on_gpu(3), on_gpu(3))["executed_on"] == "cpu"
