"""Rewrites recorded_paths.json: DTensor's answers beside strided shards on 3-D and 4-D meshes,
which take it too long for a test. Run it with `python -m tests.differential.record_paths`."""

import json
from pathlib import Path

import torch
from torch.distributed.tensor import Partial, Replicate, Shard, _redistribute
from torch.distributed.tensor.placement_types import _StridedShard

from tests.differential import test_choice
from tests.differential.harness import Draw, sharded

FILE = Path(__file__).with_name("recorded_paths.json")
PATHS = {3: 80, 4: 40}  # how many for each number of mesh dimensions
CHOICES = [(test_choice.vectors, 3, 30), (test_choice.binary, 3, 8), (test_choice.vectors, 4, 4)]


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


def choice_cases(generator, mesh_ndim, count):
    draws = (Draw(f"{generator.__name__} {mesh_ndim} {number}", "sharded") for number in range(999))
    for draw in draws:
        case = test_choice.draw_case(draw, generator, mesh_ndim, [False])
        if "_S(" in json.dumps(case[0]):
            yield case
            if not (count := count - 1):
                return


def main():
    paths = [
        path_case(Draw(f"{ndim} {number}", "sharded"), ndim)
        for ndim, count in PATHS.items()
        for number in range(count)
    ]
    choices = [case for kind in CHOICES for case in choice_cases(*kind)]
    recorded = {"torch": torch.__version__, "paths": paths, "choices": choices}
    FILE.write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
