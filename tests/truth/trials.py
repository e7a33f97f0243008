"""Seeded calls from the differential tests' generators, placed on a mesh and put to the test."""

import importlib
import re
from pathlib import Path

import shardprop
import torch
from shardprop.torch._placements import parse

from tests.differential.harness import sharded
from tests.differential.harness.check import covered_ops, draw_call
from tests.differential.harness.variants import as_variant
from tests.truth import ranks

MESHES = ((2,), (2,), (3,), (4,), (2, 2), (2, 3), (3, 2))
UNTRIED = {
    torch.ops.aten._amp_foreach_non_finite_check_and_unscale_,  # DTensor reduces what it finds
    torch.ops.aten._local_scalar_dense,  # gives each rank's own value
    # Their kernels can run past their pivots, sharded or not.
    torch.ops.aten.linalg_ldl_solve,
    torch.ops.aten.linalg_lu_solve,
    torch.ops.aten._linalg_solve_ex,
}
CLIENT = shardprop.Client(embedded=True)


def first_rank(shape):
    return sharded.Mesh(shape, (0,) * len(shape))


def generators():
    found = {}
    for path in sorted(Path(__file__).parents[1].glob("differential/test_*.py")):
        if "recorded" in path.name:
            continue
        module = importlib.import_module(f"tests.differential.{path.stem}")
        for name, test in vars(module).items():
            if name.startswith("test_") and getattr(test, "counts", {}).get("sharded"):
                found[f"{path.stem[5:]}.{name[5:]}"] = test.generator
    return found


class Trial:
    """A call on whole tensors, the same on specs, and shardprop's reply to each rank."""

    def __init__(self, call, specs, shape, replies=None):
        self.call, self.specs, self.shape = call, specs, shape
        self.mesh = first_rank(shape)
        self.request = specs.request(lambda spec: sharded.described(spec, [self.mesh]))
        self.request["torch"] = torch.__version__
        self.replies = replies or {
            at: CLIENT.propagate(self.request | {"meshes": [{"shape": shape, "coordinate": at}]})
            for at in ranks.coordinates(shape)
        }
        self.reply = self.replies[self.mesh.coordinate]
        # DTensor moves no keyword argument.
        keywords = sharded.specs_in(list(specs.kwargs.values()))
        inputs = [*self.reply["inputs"], *(sharded.placed(spec, [self.mesh]) for spec in keywords)]
        self.placements = [tensor["placements"] for tensor in inputs]
        self.tensors = []
        ranks.each_use(call, self.tensors.append)

    def run(self):
        """Raises `ranks.Untrue`, or `ranks.Impossible` where there is nothing to try."""
        try:
            wholes = ranks.results_of(ranks.each_use(self.call, torch.clone))
        except Exception:
            raise ranks.Impossible from None
        op = self.call.op
        has_values = torch.Tag.nondeterministic_seeded not in op.tags and "empty" not in str(op)
        if any("P(" in text for texts in self.placements for text in texts):
            # Infinite parts of both signs make no sum.
            has_values &= all(precise(t).isfinite().all() for t in wholes if torch.is_tensor(t))
        try:
            ranks.check(self.call, wholes, self.replies, self.placements, has_values)
        except (RuntimeError, TypeError) as error:
            if not re.search("not (implemented|supported) for", str(error)):
                raise
            raise ranks.Impossible from None  # Parts of this dtype cannot be made or reduced.

    def local_sizes(self):
        """Of every input on every rank."""
        return [
            [len(held) for held in ranks.held_indices(t.shape, map(parse, texts), self.shape, at)]
            for t, texts in zip(self.tensors, self.placements, strict=True)
            for at in self.replies
        ]

    def __str__(self):
        def placed(tensors):
            return " ".join(",".join(tensor["placements"]) for tensor in tensors if tensor)

        call = self.call.map(lambda tensor: f"{tensor.dtype}{list(tensor.shape)}"[6:])
        moves = f"{' '.join(map(','.join, self.placements))} -> {placed(self.reply['outputs'])}"
        return f"{call.op}{call.args}{call.kwargs or ''} on {self.shape}: {moves}"


def precise(tensor):
    """Contiguous, and wide enough that rounding cannot hide a fault or pass for one."""
    wide = torch.complex128 if tensor.is_complex() else torch.float64
    dtype = wide if tensor.is_floating_point() or tensor.is_complex() else tensor.dtype
    return tensor.to(dtype, memory_format=torch.contiguous_format, copy=True)


def draw_trial(generator, number):
    draw, call = draw_call(generator, "sharded", number)
    if call.op.overloadpacket in UNTRIED:
        return None
    if draw.chance(0.15):
        call = as_variant(draw, call, covered_ops("sharding"))
    takes_float32 = str(call.op).startswith(("aten._fused_", "aten._amp_"))
    call = call.map(torch.Tensor.contiguous if takes_float32 else precise)
    shape = draw.choice(MESHES)
    if "bucketize" in str(call.op) and not call.args[1].is_complex():
        call.args[1].copy_(call.args[1].sort().values)
    try:
        return Trial(call, sharded.draw_specs(draw, call, first_rank(shape)), shape)
    except shardprop.Error:
        return None
