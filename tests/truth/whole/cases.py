"""PyTorch's own samples of every op and module, each as a function of its tensors."""

import copy
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

DTYPES = (torch.float64, torch.float32, torch.int64, torch.complex128, torch.bool)
MOST_SAMPLES = 400  # a few ops have thousands


@dataclass
class Case:
    function: Callable  # from a list like `tensors` to any results
    tensors: list
    text: str
    state: range = range(0)  # the tensors that it may change, which count as results

    def run(self, tensors, weight_for):
        """Returns the results, and then the gradients. `weight_for` makes a result's gradient."""
        results = tree_leaves(self.function(tensors)) + [tensors[i] for i in self.state]
        leaves = [t for t in tensors if t.requires_grad]
        roots = [r for r in results if torch.is_tensor(r) and r.requires_grad]
        if not roots:
            return results
        weights = [weight_for(root, number) for number, root in enumerate(roots)]
        return results + list(torch.autograd.grad(roots, leaves, weights, allow_unused=True))


def over_tensors(function, arguments, text):
    leaves, structure = tree_flatten(arguments)
    places = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf)]

    def with_tensors(tensors):
        given = dict(zip(places, tensors, strict=True))
        return function(*tree_unflatten([given.get(i, x) for i, x in enumerate(leaves)], structure))

    shown = [list(x.shape) if torch.is_tensor(x) else x for x in leaves]
    return Case(
        with_tensors, [leaves[i] for i in places], f"{text}{tree_unflatten(shown, structure)}"
    )


def op_cases(info):
    """In the first dtype that the op takes, and a few in the others."""

    def function(first, args, kwargs):
        return info.op(first, *args, **kwargs)

    dtypes = [dtype for dtype in DTYPES if info.supports_dtype(dtype, "cpu")]
    for number, dtype in enumerate(dtypes):
        is_inexact = dtype.is_floating_point or dtype.is_complex
        learns = (
            is_inexact and info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
        )
        samples = info.sample_inputs("cpu", dtype, requires_grad=learns)
        for sample in itertools.islice(samples, number, None, 7) if number else samples:
            yield over_tensors(function, (sample.input, sample.args, sample.kwargs), f"{dtype} ")


def module_cases(info):
    for training in (True, False):
        for given in info.module_inputs_func(info, "cpu", torch.float64, True, training):
            made, called = given.constructor_input, given.forward_input
            if called is None or info.is_lazy:
                continue
            module = info.module_cls(*made.args, **made.kwargs).double().train(training)

            def function(buffers, parameters, args, kwargs, module=module):
                own = copy.deepcopy(module)
                return torch.func.functional_call(own, buffers | parameters, args, kwargs)

            buffers, parameters = dict(module.named_buffers()), dict(module.named_parameters())
            arguments = buffers, parameters, called.args, called.kwargs
            case = over_tensors(function, arguments, f"{given.desc} training={training} ")
            case.state = range(len(buffers))
            yield case


SUBJECTS = {info.full_name: (op_cases, info) for info in op_db} | {
    info.name: (module_cases, info) for info in module_db
}


def cases_of(subject, count, seed):
    torch.manual_seed(0)
    make, info = SUBJECTS[subject]
    cases = [
        case
        for case in itertools.islice(make(info), MOST_SAMPLES)
        if case.tensors and all(t.layout == torch.strided for t in case.tensors)
    ]
    return random.Random(f"{seed} {subject}").sample(cases, min(count, len(cases)))


class Unrepeatable(TorchDispatchMode):
    """Notices the ops whose results are random or uninitialised, which no other run has."""

    is_random = is_uninitialised = False

    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        draws = torch.Tag.nondeterministic_seeded in op.tags and "attention" not in str(op)
        self.is_random |= draws
        self.is_uninitialised = "empty" in str(op) or "resize" in str(op)
        return op(*args, **(kwargs or {}))
