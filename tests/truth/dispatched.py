"""Small programs that need the adapter's help in dispatch. `d(tensor, "S(0)")` places a tensor on 4
ranks, and `d(tensor, "S(0),R")` on 2 x 2; in the unsharded run it returns the tensor."""

import torch
from torch.nn import functional

CORRECTED = {}  # from a program that stock DTensor gets wrong to its row in docs/dtensor-faults.md
ANSWERED = []  # those that stock DTensor refuses


def corrects(title):
    return lambda program: CORRECTED.setdefault(program, title) and program


def answers(program):
    ANSWERED.append(program)
    return program


def waves(*size, learns=False):
    """The ranks are threads and share one generator, so nothing here is random."""
    values = (torch.arange(torch.Size(size).numel(), dtype=torch.float64) * 1.7 + len(size)).sin()
    return values.view(size).requires_grad_(learns)


def labels(count, *size):
    return (waves(*size).abs() * 1000).long() % count


def with_gradients(result, *leaves):
    return result, torch.autograd.grad(result.square().sum(), leaves)


@corrects("The gradient of a mean loss")
def huber_gradient(d):
    x = d(waves(10, 3, learns=True), "S(0)")
    return with_gradients(functional.huber_loss(x, d(-waves(10, 3), "S(0)")), x)


@corrects("Convolution")
def depthwise_convolution(d):
    x, weight = d(waves(2, 4, 6, 6, learns=True), "S(1)"), d(waves(4, 1, 3, 3, learns=True), "S(0)")
    return with_gradients(functional.conv2d(x, weight, groups=4), x, weight)


@corrects("argmax and argmin")
def first_of_equal_maxima(d):
    return d(torch.tensor([[0.0, 0, 0, 1], [1, 0, 0, 0]]), "S(1)").argmax()


@corrects("argmax and argmin")
def argmin_on_two_mesh_dimensions(d):
    return d(waves(6, 2, 1, 2), "S(3),R").argmin(-1), d(waves(3, 2, 1, 2), "S(3),R").argmin(-1)


@corrects("Incomplete cache keys")
def two_histograms(d):
    x = d(waves(8), "S(0)")
    return [x.histc(bins, -1, 1).shape for bins in (3, 4)]


@corrects("Running statistics")
def batch_norm_statistics(d):
    mean, variance = d(waves(4), "R"), d(waves(4) + 2, "R")
    return (
        functional.batch_norm(d(waves(8, 4), "S(1)"), mean, variance, training=True),
        mean,
        variance,
    )


@corrects("Views in place")
def squeeze_in_place(d):
    return d(waves(8, 3, 1), "S(0)").squeeze_(2).shape


@corrects("Conjugate views")
def complex_pseudo_inverse(d):
    return torch.linalg.pinv(d(waves(3, 2) + 1j * waves(3, 2).exp(), "R"))


@corrects("Conjugate views")
def slice_of_a_conjugate(d):
    return d(waves(7, 2) * 1j, "S(0)").conj()[1:3]


@corrects("Kernels that refuse an empty shard")
def item_of_a_shard(d):
    return d(waves(1), "S(0)").item()


@corrects("Layouts")
def reshape_of_mixed_orders(d):
    return d(waves(5, 12), "S(1)").t().copysign(d(waves(12, 5), "S(0)")).reshape(-1)


@corrects("Layouts")
def view_after_a_move(d):
    moved = d(waves(8, 12), "P(sum)").t() * d(waves(12, 8), "S(1)")
    return moved.t().view(-1)


@answers
def writes_through_a_gathered_view(d):
    x = d(waves(7, 4), "S(0)")
    flat = x.view(28)
    flat[2:9].zero_()
    before = x.clone()
    x.add_(1)
    return before, flat * 1


@answers
def in_place_on_a_partial_tensor(d):
    return d(waves(4, 4), "P(sum)").relu_()


@answers
def masked_assignment(d):
    x = d(waves(8, 3), "S(0),S(1)")
    return x.index_put_((x > 0,), d(waves(), "R,R"))


@answers
def sizes_that_depend_on_values(d):
    x, counts = d(waves(8, 3, learns=True), "S(0)"), d(labels(4, 8), "S(0)")
    return (
        with_gradients(x[x > 0], x),
        counts.unique(),
        counts.bincount(),
        x.repeat_interleave(counts, 0),
    )


@answers
def lstm(d):
    sizes = (16, 3), (16, 4), (16,), (16,)
    weights = [d(waves(*size).float().requires_grad_(), "R") for size in sizes]
    x, state = d(waves(5, 8, 3).float().requires_grad_(), "S(1)"), d(waves(1, 8, 4).float(), "S(1)")
    result = torch.lstm(x, (state, state), weights, True, 1, 0.0, True, False, False)[0]
    assert not hasattr(result, "placements") or result.placements[0].is_shard(1)
    return with_gradients(result, x, *weights)


@answers
def ctc_loss(d):
    x = d(waves(9, 7, 5).log_softmax(2).requires_grad_(), "S(1)")
    lengths = d(torch.full((7,), 9), "S(0)"), d(labels(4, 7) + 1, "S(0)")
    return with_gradients(functional.ctc_loss(x, d(labels(4, 7, 4) + 1, "S(0)"), *lengths), x)


@answers
def embedding_bag(d):
    table = d(waves(9, 4, learns=True), "S(1)")
    return with_gradients(functional.embedding_bag(d(labels(9, 8, 3), "S(0)"), table), table)


@answers
def fused_optimizers(d):
    parameters = [torch.nn.Parameter(d(waves(rows, 3), "S(0)")) for rows in (8, 5, 2)]
    for parameter in parameters:
        parameter.grad = d(waves(*parameter.shape).exp(), "S(0)")
    torch.optim.SGD(parameters, 0.1, momentum=0.9, fused=True).step()
    torch.optim.Adagrad(parameters, 0.1, fused=True).step()
    return parameters


@answers
def an_op_without_a_rule(d):
    return torch.histogram(d(waves(8, 3), "S(0)"), 4).hist, d(waves(8), "S(0)").allclose(
        d(waves(8), "R")
    )


@answers
def strided_windows(d):
    x = d(waves(12, learns=True), "S(0)")
    return with_gradients(x.as_strided((3, 3), (4, 1)), x)
