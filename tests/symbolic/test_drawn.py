"""For all sizes that a reply's guards allow, it has the plain reply's metadata and is true."""

import functools

import pytest
import shardprop
import torch

from tests.differential.harness import Call, sharded
from tests.differential.harness.check import SCALE, brief, draw_call, listed_in_child
from tests.differential.harness.compare import differences
from tests.differential.harness.metadata import Numbering
from tests.symbolic.lifting import draw_values, hints_of, lifted, substituted, tensors_in, value_of
from tests.truth import ranks
from tests.truth.trials import CLIENT, MESHES, Trial, first_rank, generators, precise

GENERATORS = generators()
NO_CPU_KERNEL = ("attention.gpu_forward", "attention.gpu_backward")
FAMILIES = [
    *NO_CPU_KERNEL,
    "attention.cpu_kernel",
    "copies.conversions",
    "copies.writes",
    "copies.joins",
    "copies.triangles",
    "embedding.embedding",
    "factories.like_another",
    "indexing.slices",
    "indexing.gather_and_scatter",
    "losses.nll_loss",
    "losses.pairwise_losses",
    "matmul.products",
    "norms.layer_norm",
    "norms.layer_norm_backward",
    "pointwise.every_op",
    "pointwise.arithmetic",
    "pointwise.glu",
    "reductions.sums",
    "reductions.extremes",
    "reductions.softmax",
    "views.reshapes",
    "views.axes",
    "views.aliases",
    "views.windows",
    "views.writes_to_windows",
    "views.splits",
]
METADATA = ("size", "stride", "dtype", "storage_offset", "storage", "id")


def ask(request):
    try:
        return CLIENT.propagate(request)
    except shardprop.Error as error:
        return {"error": error.code}


def draw_request(family, mode, number):
    draw, call = draw_call(GENERATORS[family], mode, number, variants=0.1)
    if mode != "sharded":
        return draw, call, call.request(Numbering(call.tensors()).describe)
    mesh = sharded.draw_mesh(draw, draw.choice(("cpu", "cuda")))
    specs = sharded.draw_specs(draw, call, mesh)
    request = specs.request(lambda spec: sharded.described(spec, [mesh]))
    return draw, call, request | {"meshes": [mesh.encoded()]}


def metadata_differences(plain, reply):
    if "error" in plain:
        # Other placements may be true where the rules find none, or cannot tell DTensor's.
        return [] if plain["error"] in ("unsupported", "no_sharding") else [plain["error"]]
    wanted = [out and {k: out[k] for k in METADATA if k in out} for out in plain["outputs"]]
    return list(differences(wanted, reply["outputs"]))


def metadata_verdict(family, number):
    draw, call, plain = draw_request(family, ("sharded", "cpu")[number % 2], number)
    if not tensors_in(plain):
        return None
    request = lifted(draw, call.op, plain)
    reply, at_hints, hints = ask(request), ask(plain), hints_of(request)
    if "error" in reply:
        is_right = reply["error"] in ("unsupported", at_hints.get("error"))
        return None if is_right else f"{reply}: {brief(request)}"
    for out, general in zip(at_hints["outputs"], reply["outputs"], strict=True):
        if out and "local_size" not in general:
            out.pop("local_size", None)
    holds = all(value_of(guard, hints) for guard in reply["guards"])
    if not holds or substituted(reply, hints) != at_hints:
        return f"it is not the plain reply at the hints: {brief(request)}"
    found = None
    for values in draw_values(draw, request, reply["guards"], 4):
        plain, found = ask(substituted(request, values)), ""
        if wrong := metadata_differences(plain, substituted(reply, values)):
            return f"{wrong} at {values}, under {reply['guards']}: {brief(request)}"
    return found


def resized(call, request, values):
    """The call with the request's sizes and integers, and its own tensors' values over and over."""

    def visit(old, new):
        if isinstance(old, list | tuple):
            return list(map(visit, old, new))
        if not isinstance(old, torch.Tensor):
            return new if type(old) is int else old
        if old.dtype in (torch.int32, torch.int64):
            old = old % max(1, min(values.values(), default=99) // 2 - 1)  # in case of indices
        picks = torch.randint(max(old.numel(), 1), new["size"])
        return old.flatten()[picks] if old.numel() else old.new_zeros(new["size"])

    kwargs = {key: visit(value, request["kwargs"][key]) for key, value in call.kwargs.items()}
    return Call(call.op, tuple(visit(call.args, request["args"])), kwargs)


def truth_verdict(family, number):
    draw, call = draw_call(GENERATORS[family], "sharded", number)
    call, shape = call.map(precise), draw.choice(MESHES)
    specs = sharded.draw_specs(draw, call, first_rank(shape))
    plain = specs.request(lambda spec: sharded.described(spec, [first_rank(shape)]))
    request = lifted(draw, call.op, plain) | {"torch": torch.__version__}
    replies = {
        at: ask(request | {"meshes": [{"shape": shape, "coordinate": at}]})
        for at in ranks.coordinates(shape)
    }
    if any("error" in reply for reply in replies.values()):
        return None
    guards = {guard for reply in replies.values() for guard in reply["guards"]}
    found = None
    for values in draw_values(draw, request, guards, 2):
        sized = {at: substituted(reply, values) for at, reply in replies.items()}
        trial = Trial(resized(call, substituted(request, values), values), specs, shape, sized)
        try:
            trial.run()
        except ranks.Impossible:
            continue
        except ranks.Untrue as untrue:
            return f"{trial}\n    {untrue}\n    under {guards}: {brief(request)}"
        found = ""
    return found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("verdict", "family"),
    [(metadata_verdict, family) for family in FAMILIES]
    + [(truth_verdict, family) for family in FAMILIES if family not in NO_CPU_KERNEL],
)
def test_a_reply_holds_under_its_guards(verdict, family):
    """A verdict is empty for a right reply, a description for a wrong one, and None if untried."""
    calls = int(150 * SCALE)
    verdicts = listed_in_child(functools.partial(verdict, family), calls)
    found = [each for each in verdicts if each is not None]
    print("COUNT", verdict.__name__[0], family, len(found))
    wrong = "\n".join(sorted(filter(None, found), key=len)[:4])
    assert not wrong, wrong
    assert len(found) > calls / 20
