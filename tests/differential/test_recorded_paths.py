"""The shortest-path planner on 3-D and 4-D meshes, against what DTensor answered."""

import json

import pytest
from shardprop import Client

from tests.differential.harness.check import judge
from tests.differential.record_paths import FILE

RECORDED = json.loads(FILE.read_text())


@pytest.mark.parametrize("mesh_ndim", [3, 4])
def test_the_path_is_dtensors(mesh_ndim):
    cases = [case for case in RECORDED["paths"] if len(case["mesh"]["shape"]) == mesh_ndim]
    assert len(cases) >= 40
    with Client(embedded=True) as client:
        for case in cases:
            graph = {"inputs": {"x": case["from"]}, "nodes": [], "meshes": [case["mesh"]]}
            plan = client.propagate_graph(graph | {"outputs": [{"ref": "x"} | case["to"]]})
            steps = plan["outputs"][0].get("collectives", [])
            sending = [move for move in case["moves"] if move[1] != "R"]
            assert [[step["mesh_dim"], step["from"], step["to"]] for step in steps] == sending, case


@pytest.mark.parametrize("mesh_ndim", [3, 4])
def test_the_choice_is_dtensors(mesh_ndim):
    cases = [
        case for case in RECORDED["choices"] if len(case[0]["meshes"][0]["shape"]) == mesh_ndim
    ]
    judge(cases, max_declined=0.1)
