"""A misspelt key is refused by the decoder, and so for every client."""

import pytest

from tests.daemon.wire import Peer, mm, tensor

MESHES = [{"shape": [2]}]
NODE = {"name": "y", "op": "aten.t.default", "args": [{"ref": "x"}]}
GRAPH = {
    "meshes": MESHES,
    "inputs": {"x": tensor(4, 4)},
    "nodes": [NODE],
    "outputs": [{"ref": "y"}],
}


def t(argument, **fields):
    return {"op": "aten.t.default", "args": [argument], **fields}


def graph_with(argument):
    return GRAPH | {"nodes": [NODE | {"args": [argument]}]}


@pytest.mark.parametrize(
    ("param", "unknown", "nearest"),
    [
        (t(tensor(2, 3, strides=[1, 2])), "strides", "stride"),
        (t(tensor(2, 3, strides=None)), "strides", "stride"),
        (t({"shape": [2], "dtype": "float32"}), "shape", "size"),
        (t(tensor({"symbol": "n", "hnt": 3})), "hnt", "hint"),
        (t(tensor(2), mesh=MESHES), "mesh", "meshes"),
        (t(tensor(2), meshes=[{"shape": [2], "coordinates": [1]}]), "coordinates", "coordinate"),
        ({"Op": "aten.t.default"}, "Op", "op"),
        ({"output": [], **GRAPH}, "output", "outputs"),
        (GRAPH | {"inputs": {"x": tensor(4, 4, placement=["S(0)"])}}, "placement", "placements"),
        (GRAPH | {"outputs": [{"ref": "y", "placement": ["R"]}]}, "placement", "placements"),
        (GRAPH | {"nodes": [NODE | {"kwarg": {}}]}, "kwarg", "kwargs"),
        (graph_with({"ref": "x", "outputs": 1}), "outputs", "output"),
        (graph_with({"rf": "x"}), "rf", "ref"),
        (graph_with(tensor(2, strides=[2])), "strides", "stride"),
    ],
)
def test_it_names_the_key_and_the_nearest(daemon, param, unknown, nearest):
    with Peer(daemon.socket) as peer:
        error = peer.error("propagate_graph" if "nodes" in param else "propagate", param)
    assert error["code"] == "bad_request"
    assert error["message"].endswith(f"unknown key '{unknown}'; did you mean '{nearest}'?")


def test_a_key_like_no_other_gets_the_list(daemon):
    with Peer(daemon.socket) as peer:
        assert (
            "'comment'; it takes op, args,"
            in peer.error("propagate", mm() | {"comment": 1})["message"]
        )
        node_setting = GRAPH | {"nodes": [NODE | {"torch": "2.14"}]}
        assert (
            "the node has the unknown key 'torch'"
            in peer.error("propagate_graph", node_setting)["message"]
        )


def test_the_callers_own_keys_and_pytorchs_are_ignored(daemon):
    own = {"_note": {"any": "thing"}}
    with Peer(daemon.socket) as peer:
        plain = peer.call("propagate", t(tensor(4, 2, placements=["S(0)"]), meshes=MESHES))
        noted = tensor(4, 2, placements=["S(0)"], requires_grad=True, **own)
        assert peer.call("propagate", t(noted, meshes=[MESHES[0] | own], **own)) == plain
        assert peer.call("propagate", t(plain["outputs"][0], meshes=MESHES))["outputs"][0][
            "size"
        ] == [4, 2]

        noted = GRAPH | own | {"nodes": [NODE | own | {"args": [{"ref": "x"} | own]}]}
        assert peer.call("propagate_graph", noted) == peer.call("propagate_graph", GRAPH)
