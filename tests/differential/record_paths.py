"""Rewrites recorded_paths.json: DTensor's answers beside strided shards on 3-D and 4-D meshes,
which take it too long for a test. Run it with `python -m tests.differential.record_paths`."""

import itertools
import json
import multiprocessing
from pathlib import Path

import torch
import torch._dynamo  # once, rather than in each child
from torch.distributed.tensor import Partial, Replicate, Shard, _redistribute
from torch.distributed.tensor.placement_types import _StridedShard

from tests.differential import test_choice
from tests.differential.harness import Draw, call, sharded

FILE = Path(__file__).with_name("recorded_paths.json")
PATHS = {3: 80, 4: 40}  # how many for each number of mesh dimensions


def angles(draw, ndim=1):
    """It passes no partial through, so DTensor has few candidates to cost."""
    size = test_choice.lengths(draw, ndim)
    return call("atan2", test_choice.tensor(*size), test_choice.tensor(*size))


def matrix_angles(draw):
    return angles(draw, 2)


CHOICES = [(angles, 3, 40), (matrix_angles, 3, 6), (angles, 4, 6)]
SECONDS = 25  # a case that takes DTensor longer is passed over


def draw_placements(draw, mesh, partial):
    strided = [_StridedShard(dim, split_factor=draw.choice((2, 4))) for dim in (0, 1)]
    kinds = [Replicate(), Shard(0), Shard(1), *strided, *[Partial()] * partial]
    return draw.choices(kinds, k=len(mesh.shape))


def path_case(draw, mesh_ndim):
    shape = tuple(draw.choice((2, 2, 4)) for _ in range(mesh_ndim))
    mesh = sharded.Mesh(shape, (0,) * mesh_ndim, 8, "cuda")
    whole = torch.empty(4096, draw.choice((4096, 16384)), device="meta")
    start, goal = draw_placements(draw, mesh, True), draw_placements(draw, mesh, False)
    start[draw.randrange(mesh_ndim)] = _StridedShard(draw.randrange(2), split_factor=2)
    specs = [sharded.spec_of(whole, mesh, one, strided_as_order=False) for one in (start, goal)]
    with sharded.as_fresh_process(mesh):
        moves = _redistribute._gen_transform_infos_non_cached(*specs)
    return {
        "mesh": mesh.encoded(),
        "from": sharded.described(specs[0], [mesh]),
        "to": sharded.placed(specs[1], [mesh]),
        "moves": [[m.mesh_dim, *map(sharded.placement_text, m.src_dst_placements)] for m in moves],
    }


def choice_case(draw, generator, mesh_ndim):
    case = test_choice.draw_case(draw, generator, mesh_ndim, [False])
    return case if "_S(" in json.dumps(case[0]) else None


def drawn_case(make, seed, *args):
    return make(Draw(seed, "sharded"), *args)


def cases_in_time(make, count, *args):
    found = []
    for number in itertools.count():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            result = pool.apply_async(drawn_case, (make, f"{count} {number}", *args))
            result.wait(SECONDS)
            found += filter(None, [result.get()] if result.ready() else [])
        if len(found) == count:
            return found


def main():
    paths = [case for ndim, n in PATHS.items() for case in cases_in_time(path_case, n, ndim)]
    choices = [
        case
        for generator, ndim, count in CHOICES
        for case in cases_in_time(choice_case, count, generator, ndim)
    ]
    recorded = {"torch": torch.__version__, "paths": paths, "choices": choices}
    FILE.write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
