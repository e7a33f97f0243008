"""Loss functions and their backward ops."""

import torch

from tests.differential.harness import FLOATS, Call, call, differential
from tests.differential.harness.variants import results_of, variants_by_base


def draw_labels(draw, size, classes):
    return draw.tensor(draw.mostly(size), draw.mostly(torch.int64), 0, classes)


@differential(cpu=400, cuda=40, sharded=70, max_declined=0.15, declining={"cuda:backward": 0.7})
def test_nll_loss(draw):
    size, dtype = draw.size(draw.choice((1, 2, 2, 2, 4, 4))), draw.dtype(other=0.05)
    name, at = "nll_loss2d" if len(size) == 4 else "nll_loss", int(len(size) > 1)
    size[at] = max(size[at], 1)  # without classes, the kernels read out of bounds
    samples, reduction = size[:at] + size[at + 1 :], draw.randrange(3)
    weight = draw.tensor(draw.mostly([size[at]]), dtype) if draw.chance() else None
    args = (draw.tensor(size, dtype), draw_labels(draw, samples, size[at]), weight, reduction, -100)
    if draw.chance():
        return call(f"{name}_forward", *args)
    grad = draw.tensor(samples if reduction == 0 else [], dtype)
    return call(f"{name}_backward", grad, *args, draw.tensor([], dtype))


def draw_pairwise_loss(draw, reduction, weight, betas):
    """An op's name, and its arguments after the target."""
    return draw.choice(
        [
            ("mse_loss", reduction),
            ("smooth_l1_loss", reduction, draw.choice(betas)),
            ("huber_loss", reduction, draw.choice(betas)),
            ("soft_margin_loss", reduction),
            ("binary_cross_entropy", weight(), reduction),
            ("binary_cross_entropy_with_logits", weight(), weight(), reduction),
        ]
    )


def sometimes_with_out(draw, functional):
    """Some of these kernels write past the end of an out that is not like their result."""
    (op,) = variants_by_base()[functional.op]
    results = draw.chance(0.3) and results_of(functional)
    if not results or results[0].is_meta:
        return functional
    resizes = functional.op.__name__.split(".")[0] in ("mse_loss", "smooth_l1_loss")
    out = torch.empty(0, dtype=results[0].dtype) if resizes and draw.chance() else results[0]
    return Call(op, functional.args, {op._schema.arguments[-1].name: out})


@differential(
    cpu=700,
    cuda=60,
    sharded=70,
    variants=0,
    max_declined=0.4,
    declining={"huber.*backward": 0.85, "cuda:": 0.75},
)
def test_pairwise_losses(draw):
    size, dtype, reduction = draw.size(), draw.dtype(other=0.05), draw.randrange(3)

    def operand(size):
        return draw.tensor(size, draw.mostly(dtype, 0.9 if draw.mode == "cpu" else 0.98), 0, 1)

    def weight():
        return operand(draw.mostly(draw.broadcastable(size))) if draw.chance() else None

    # With integers and a beta of 0, the backward kernel divides by zero.
    betas = (1.0, 1.0, 0.5, 0.0, -1.0) if dtype in FLOATS else (1.0,)
    name, *rest = draw_pairwise_loss(draw, reduction, weight, betas)
    x, target = operand(size), operand(draw.broadcastable(size) if draw.chance(0.1) else size)
    if name.endswith("logits") or draw.chance():
        return sometimes_with_out(draw, call(name, x, target, *rest))
    grad = operand([] if reduction else size)
    return sometimes_with_out(draw, call(f"{name}_backward", grad, x, target, *rest))


@differential(
    cpu=300,
    cuda=60,
    sharded=30,
    max_declined=0.25,
    declining={"cuda:multilabel": 0.85, "cuda:": 0.6},
)
def test_margin_losses(draw):
    size, dtype, reduction = draw.size((0, 2)), draw.dtype(FLOATS[:2], 0.1), draw.randrange(3)
    x, classes = draw.tensor(size, dtype), size[-1] if size else 1
    grad = draw.tensor(size[:-1] if reduction == 0 else [], dtype)
    backward = draw.mode != "cuda" and draw.chance()
    if draw.chance():
        labels = draw_labels(draw, size, classes)
        if not backward:
            return call("multilabel_margin_loss_forward", x, labels, reduction)
        is_target = torch.zeros(labels.shape, dtype=dtype)
        return call("multilabel_margin_loss_backward", grad, x, labels, reduction, is_target)
    labels = draw_labels(draw, size[:-1] or draw.choice(([], [1])), classes)
    weight = draw.tensor(draw.mostly([classes]), dtype) if draw.chance() else None
    args = (x, labels, draw.choice((1, 2)), 1.0, weight, reduction)
    return (
        call("multi_margin_loss_backward", grad, *args)
        if backward
        else call("multi_margin_loss", *args)
    )


@differential(cpu=120, cuda=0)
def test_ctc_loss(draw):
    # The backward kernel writes out of bounds for targets that the steps cannot spell.
    steps, batch, classes = draw.length(6), draw.length(1), draw.length(2)
    log_probs = draw.tensor([steps, batch, classes], draw.dtype(FLOATS[:2], 0.1))
    lengths = [draw.randint(0, 3) for _ in range(batch)]
    size = draw.choice(([batch, 3], [sum(lengths)]))
    forward = draw.chance(0.7)
    targets = torch.randint(1, classes, draw.mostly(size) if forward else size)
    # The kernels read the gaps of a strided vector of targets, and index by what they find.
    targets = targets if targets.ndim == 1 else draw.laid_out(targets)
    args = (log_probs, targets, [draw.mostly(steps) if forward else steps] * batch, lengths)
    if forward or log_probs.dtype not in FLOATS[:2]:
        return call("_ctc_loss", *args, draw.mostly(0))
    losses, log_alpha = torch.ops.aten._ctc_loss(*args)
    name = draw.choice(("_ctc_loss_backward", "_ctc_loss_backward.Tensor"))
    if name.endswith("Tensor"):
        args = (*args[:2], *map(torch.tensor, args[2:]))
    return call(name, draw.laid_out(losses), *args, losses, log_alpha, 0)
