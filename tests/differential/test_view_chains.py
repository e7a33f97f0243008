"""Shards through chains of views: flattening makes strided shards, and unflattening meets them."""

import math

import pytest
import torch
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

from tests.differential.harness import Draw, call, sharded
from tests.differential.harness.check import SCALE, SEED, ask_rules, judge
from tests.differential.test_views import regrouped


def first_spec(draw, mesh):
    size = [draw.choice((1, 2, 3, 4, 4, 6, 8, 8, 12, 16, 24)) for _ in range(draw.randint(1, 4))]

    def placement():
        dim, roll = draw.randrange(len(size)), draw.random()
        if roll < 0.15:
            return _StridedShard(dim, split_factor=draw.choice((1, 2, 2, 3, 4)))
        return Shard(dim) if roll < 0.85 else draw.choice((Replicate(), Partial()))

    placements = [placement() for _ in mesh.shape]
    return sharded.spec_of(torch.empty(size, device="meta"), mesh, placements)


def next_view(draw, spec, earlier_sizes):
    size = list(spec.shape)
    name = draw.choice(("view", "view", "_unsafe_view", "reshape", "view_copy"))
    roll = draw.random()
    if roll < 0.35 and len(size) > 1:
        first = draw.randrange(len(size) - 1)
        end = draw.randint(first + 2, len(size))
        return call(name, spec, [*size[:first], math.prod(size[first:end]), *size[end:]])
    if roll < 0.65:
        return call(name, spec, draw.choice(earlier_sizes))
    if roll < 0.9:
        return call(name, spec, regrouped(draw, size))
    return call("transpose.int", spec, draw.dim(len(size), 0), draw.dim(len(size), 0))


def chain(draw):
    mesh = sharded.draw_mesh(draw)
    spec = first_spec(draw, mesh)
    sizes = [list(spec.shape)]
    for _ in range(6):
        view = next_view(draw, spec, sizes)
        request, expected = sharded.ask_dtensor(view, [mesh])
        yield request, expected
        if "error" not in expected:
            spec = sharded.decide(view, [mesh])[1].output_spec
            sizes.append(list(spec.shape))


def has_strided(tensor):
    return any(placement.startswith("_S") for placement in tensor["placements"])


def test_chains():
    draws = (Draw(f"{SEED} chain {number}", "sharded") for number in range(int(70 * SCALE)))
    cases = [case for draw in draws for case in chain(draw)]
    judge(cases, max_declined=0.01)
    changes = {
        (has_strided(request["args"][0]), has_strided(expected["outputs"][0]))
        for request, expected in cases
        if "outputs" in expected
    }
    assert len(changes) == 4, "the chains must make, keep and resolve strided shards"


def ask_view(size, new_size, placement):
    tensor = {"size": size, "dtype": "float32", "placements": [placement]}
    request = {"op": "aten.view.default", "args": [tensor, new_size], "meshes": [{"shape": [2]}]}
    return ask_rules([request])[0]


@pytest.mark.parametrize("placement", [Replicate(), Shard(0), Shard(1)])
def test_empty_tensors(placement):
    mesh = sharded.Mesh((2,), (1,))
    pairs = [([0, 4], [0, 2, 2]), ([4, 0], [2, 2, 0]), ([4, 0], [0]), ([0, 4], [4, 0])]
    pairs += [([2, 4, 0], [8, 0]), ([4, 0], [4, 0]), ([0, 4], [0, 4])]
    specs = [(sharded.spec_of(torch.empty(a), mesh, [placement]), b) for a, b in pairs]
    calls = [call(name, *arguments) for arguments in specs for name in ("view", "reshape")]
    judge([sharded.ask_dtensor(view, [mesh]) for view in calls], max_declined=0)


def test_a_view_that_dtensor_never_finishes_is_answered():
    reply = ask_view([0], [0, 5], "R")
    assert (reply["outputs"][0]["size"], reply["correction"]) == ([0, 5], "fault")


@pytest.mark.parametrize(
    ("op", "arguments"), [("split.Tensor", [1]), ("unbind.int", []), ("chunk.default", [2**40])]
)
def test_too_many_pieces_are_over_the_limit(op, arguments):
    request = {"op": f"aten.{op}", "args": [{"size": [2**40], "dtype": "float32"}, *arguments]}
    assert ask_rules([request])[0]["error"]["code"] == "limit"
