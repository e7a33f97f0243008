"""Hard calls get answers within the search budget."""

import math

import pytest

from tests.bench import sweeps
from tests.differential.harness.check import ask_rules


@pytest.mark.parametrize("call", [sweeps.bmm, sweeps.attention, sweeps.attention_backward])
def test_several_split_factors_fit_the_budget_on_four_mesh_dimensions(call):
    replies = ask_rules(sweeps.sweep(call, 4, (2, 4, 8), 100))
    errors = [reply["error"]["message"] for reply in replies if "error" in reply]
    assert all("hash seed" in message for message in errors)
    assert len(errors) < 15


def test_targets_on_many_tensor_dimensions_share_a_search():
    size = [32, 1, 1, 1, 1, 64, 1, 1, 48, *[1] * 11]
    tensor = {"size": size, "dtype": "bfloat16", "strided_as_order": False}
    tensor["stride"] = [math.prod(size[dim + 1 :]) for dim in range(len(size))]
    layouts = ["_S(5,2)", "S(13)", "S(3)"], ["R", "S(3)", "S(11)"]
    mesh = {"shape": [1, 2, 1], "device": "cuda", "devices_per_host": 8, "coordinate": [0, 0, 0]}
    args = [tensor | {"placements": placements} for placements in layouts]
    (reply,) = ask_rules([{"op": "aten.maximum.default", "args": args, "meshes": [mesh]}])
    assert reply["outputs"][0]["placements"] == ["R", "R", "S(3)"]
