"""Ops for --worker-import. The operator in these tests allows `allowed`, not `other`, to run."""

import torch


@torch.library.custom_op("other::doubled_rows", mutates_args=())
def doubled_rows(x: torch.Tensor) -> torch.Tensor:
    raise AssertionError("the fake tier must not run the kernel")


doubled_rows.register_fake(lambda x: x.new_empty(2 * x.shape[0], *x.shape[1:]))


def define(name, schema, kernel, tags=()):
    torch.library.define(name, schema, tags=tags)
    torch.library.impl(name, "cpu", kernel)


def transpose_in_place(x):
    x.t_()


def fail(x):
    raise RuntimeError("the kernel's own reason")


define("other::no_fake", "(Tensor x) -> Tensor", torch.clone)
define("allowed::three", "(Tensor(a) x) -> (Tensor, Tensor, Tensor)", lambda x: (x, x[1], x + 1))
define("allowed::transpose", "(Tensor(a!) x) -> ()", transpose_in_place)
define("allowed::fail", "(Tensor x) -> Tensor", fail)
define("allowed::count", "(Tensor x) -> Tensor", torch.nonzero, [torch.Tag.dynamic_output_shape])
define(
    "allowed::shared",
    "(Tensor x, Tensor y) -> Tensor",
    lambda x, y: x.new_empty((y.data_ptr() - x.data_ptr()) // 4, *x.stride(), int(x.abs().sum())),
)
