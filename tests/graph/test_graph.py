"""What `propagate_graph` makes of names, aliases, placements and bad graphs."""

import pytest
from shardprop import Client, Error

from tests.graph.building import chain, graph, kinds, live, node, ref, tensor

X, W = ref("x"), ref("w")
WHOLE = 8 * 8 * 4  # the bytes of an 8 by 8 tensor


def test_the_daemon_and_the_embedded_rules_agree(client):
    with Client(embedded=True) as embedded:
        assert embedded.propagate_graph(chain(50)) == client.propagate_graph(chain(50))


def test_a_nodes_reply_is_that_of_propagate(client):
    inputs = {"x": tensor(8, 8, on="S(1)"), "w": tensor(8, 8, on="S(1)")}
    sample = graph(inputs, node("n", "mm", X, W), mesh=[4], explain=True)
    request = {"op": "aten.mm.default", "args": [*inputs.values()], "meshes": sample["meshes"]}
    reply = client.propagate(request | {"explain": True})
    (planned,) = client.propagate_graph(sample)["nodes"]
    assert planned.pop("collectives") == reply["explain"]["collectives"] != []
    assert planned.pop("live_bytes") and planned == reply


def test_keys_may_come_in_any_order(client):
    sample = chain(3, outputs=[ref("3", on="R R")], _notes={"nodes": [[1, {"a": 2}]]})
    assert client.propagate_graph(dict(reversed(sample.items()))) == client.propagate_graph(sample)


def test_an_input_is_moved_anew_for_each_node(client):
    calls = [node(name, "_softmax", X, 1, False) for name in "ab"]
    inputs = {"x": tensor(1, 64, on="S(1)")}
    plan = client.propagate_graph(graph(inputs, *calls, outputs=[X], mesh=[4]))
    assert plan["totals"]["collectives"] == {"all_gather": 2}
    assert plan["totals"]["mesh_bytes"] == [[2 * WHOLE]]
    assert plan["outputs"][0]["placements"] == ["S(1)"]
    assert live(plan) == [WHOLE // 4 + 2 * WHOLE] * 2 + [WHOLE // 4]


def test_sharded_views_and_writes_take_no_memory(client):
    calls = [
        node("a", "clone", X),
        node("view", "view", ref("a"), [8, 2, 4]),
        node("written", "relu_", ref("view")),
        node("b", "clone", X),
        node("out", "add.out", X, X, out=ref("b")),
        node("last", "neg", ref("written")),
        node("after", "t", X),
    ]
    plan = client.propagate_graph(graph({"x": tensor(8, 8, on="S(0)")}, *calls, mesh=[4]))
    assert live(plan) == [pieces * WHOLE // 4 for pieces in (2, 2, 2, 3, 3, 3, 1)]


def test_a_view_of_a_moved_input_keeps_the_copy(client):
    calls = [node("row", "select.int", X, 0, 1), node("other", "t", X), node("n", "t", ref("row"))]
    plan = client.propagate_graph(graph({"x": tensor(8, 8, on="S(0)")}, *calls, mesh=[4]))
    assert live(plan) == [WHOLE // 4 + WHOLE] * 3


def test_outputs_move_one_after_another(client):
    calls = [node(name, "clone", X) for name in "ab"]
    outputs = [ref("a", on="R R"), ref("b", on="S(0) R")]
    sample = graph({"x": tensor(8, 8, on="S(0) S(1)")}, *calls, outputs=outputs, mesh=[2, 2])
    plan = client.propagate_graph(sample)
    # `a` passes through a half on its way.
    assert live(plan) == [quarters * WHOLE // 4 for quarters in (2, 3, 9, 8)]
    assert (plan["totals"]["peak_output"], plan["totals"]["input_bytes"]) == (0, WHOLE // 4)
    assert "peak_node" not in plan["totals"]


def test_placements_on_a_reference_move_it_first(client):
    call = node("n", "mm", W, ref("x", on="R"))
    inputs = {"x": tensor(8, 8, on="P(sum)"), "w": tensor(8, 8)}
    (reply,) = client.propagate_graph(graph(inputs, call, mesh=[4]))["nodes"]
    assert [(c["kind"], c["input"]) for c in reply["collectives"]] == [("all_reduce", 1)]
    assert reply["outputs"][0]["placements"] == ["R"]


def test_memory_is_that_of_the_rank_at_the_coordinate(client):
    def held(rank):
        mesh = {"shape": [4], "coordinate": [rank]}
        plan = client.propagate_graph(graph({"x": tensor(5, on="S(0)")}, meshes=[mesh]))
        return plan["totals"]["peak_bytes"]

    assert [*map(held, range(4))] == [8, 8, 4, 0]


def test_bytes_are_counted_for_each_mesh(client):
    inputs = {"x": tensor(8, 8, on="S(0)"), "w": tensor(8, 8, on="S(0) P(sum)", mesh=1)}
    outputs = [ref("x", on="R"), ref("w", on="S(0) R")]
    sample = graph(inputs, outputs=outputs, meshes=[{"shape": [1]}, {"shape": [2, 4]}])
    plan = client.propagate_graph(sample)
    assert plan["totals"]["mesh_bytes"] == [[0], [0, WHOLE // 2]]
    assert plan["outputs"][1]["mesh"] == plan["outputs"][1]["collectives"][0]["mesh"] == 1


def test_factories_and_described_tensors_are_replicated(client):
    calls = [node("ones", "ones", [8, 8]), node("n", "addcmul", X, ref("ones"), tensor(8, 8))]
    plan = client.propagate_graph(graph({"x": tensor(8, 8, on="S(0)")}, *calls, mesh=[4]))
    made, used = (reply["outputs"][0] for reply in plan["nodes"])
    assert (made["placements"], made["local_size"], used["placements"]) == (["R"], [8, 8], ["S(0)"])


def test_collectives_that_are_no_redistribution(client):
    inputs = {"x": tensor(8, 8, on="R S(0)"), "w": tensor(1, on="R R")}
    calls = [
        node("same", "equal", X, X),
        node("check", "_amp_foreach_non_finite_check_and_unscale_", [X], W, W),
    ]
    plan = client.propagate_graph(graph(inputs, *calls, mesh=[2, 2]))
    assert [*map(kinds, plan["nodes"])] == [{"all_reduce": 1}] * 2


def test_ids_and_storages_hold_for_the_whole_graph(client):
    inputs = {"x": tensor(8, 8), "w": tensor(8, 8, id=0, storage=7), "tied": tensor(64, storage=7)}
    calls = [
        node("a", "clone", X),
        node("b", "clone", X),
        node("view", "t", ref("a")),
        node("again", "relu_", ref("view")),
        node("on_x", "relu_", X),
        node("on_tied", "t", ref("tied")),
    ]
    plan = client.propagate_graph(graph(inputs, *calls))
    outputs = [reply["outputs"][0] for reply in plan["nodes"]]
    assert [out["storage"] for out in outputs] == [-1, -2, -1, -1, 0, 7]
    assert [out.get("id") for out in outputs] == [None, None, None, 3, 1, None]
    assert plan["nodes"][4]["mutated"] == [1]
    assert plan["totals"]["input_bytes"] == 2 * WHOLE


def test_overlap_is_seen_across_nodes(client):
    calls = [
        node("head", "slice.Tensor", X, 0, 0, 4),
        node("shifted", "slice.Tensor", X, 0, 1, 5),
        node("sum", "add_.Tensor", ref("head"), ref("shifted")),
    ]
    with pytest.raises(Error, match="node 'sum': .* overlaps"):
        client.propagate_graph(graph({"x": tensor(8)}, *calls))


def test_an_out_argument_is_resized_under_its_name(client):
    calls = [node("n", "add.out", X, X, out=W), node("later", "t", W)]
    plan = client.propagate_graph(graph({"x": tensor(8, 8), "w": tensor(0)}, *calls))
    assert plan["nodes"][1]["outputs"][0]["size"] == [8, 8]
    assert plan["totals"]["peak_bytes"] == 2 * WHOLE


@pytest.mark.parametrize("mesh", [None, [2, 2]])
def test_workers_give_the_same_plan(client, mesh):
    inputs = {"x": tensor(8, 8, on=mesh and "S(0) S(1)"), "w": tensor(8, 8, on=mesh and "S(0) R")}
    calls = [
        node("a", "mm", X, W),
        node("view", "view", ref("a"), [8, 2, 4]),
        node("ones", "ones", [4]),
        node("parts", "split.Tensor", ref("view"), 1, 1),
        node("b", "mul.Tensor", ref("parts", 1), ref("ones")),
        node("c", "mul_.Scalar", ref("b"), 2),
    ]
    sample = graph(inputs, *calls, outputs=[ref("c")], mesh=mesh, device="cpu")
    native, fake = (client.propagate_graph(sample | {"tiers": [t]}) for t in ("native", "fake"))
    assert {reply.pop("tier") for reply in fake["nodes"]} == {"fake"}
    assert {reply.pop("tier") for reply in native["nodes"]} == {"native"}
    assert fake == native


def test_sizes_that_depend_on_values_keep_their_names(client):
    calls = [
        node("a", "masked_select", X, ref("mask")),
        node("b", "masked_select", X, ref("mask")),
        node("both", "cat", [ref("a"), ref("b")]),
        node("c", "nonzero", ref("given")),
    ]
    given = tensor({"symbol": "u0", "max": 2})
    inputs = {"x": tensor(8), "mask": tensor(8, dtype="bool"), "given": given}
    plan = client.propagate_graph(graph(inputs, *calls))
    sizes = [reply["outputs"][0]["size"][0] for reply in plan["nodes"]]
    assert [size["symbol"] for size in sizes] == ["u1", "u2", "u1 + u2", "u3"]
    assert [reply["tier"] for reply in plan["nodes"]] == ["native", "native", "fake", "fake"]
    assert plan["totals"]["symbolic"] and live(plan)[:3] == [48 + 32, 48 + 64, 48 + 128]


T = node("t", "t", X)
ITEM = node("item", "_local_scalar_dense", tensor())
BAD_NODES = [
    ([node("n", "t", ref("y"))], "bad_request", "args[0] refers to 'y', which is no input or"),
    ([node("n", "t", ref("t")), T], "bad_request", "refers to 't', which is no input or earlier"),
    ([node("n", "t", ref("n"))], "bad_request", "refers to 'n'"),
    ([T, node("n", "cat", [X, ref("t", 1)])], "bad_request", "[0][1] refers to output 1 of 't'"),
    ([node("n", "t", ref("x", -1))], "bad_request", "args[0].output is negative"),
    ([node("n", "t", {"ref": 3})], "bad_request", "args[0].ref must be a string"),
    ([node("n", "t", X), node("n", "t", X)], "bad_request", "has the name 'n' too"),
    ([node("n", "t", ref("x", on="R"))], "bad_request", "the graph has no meshes"),
    ([{"name": "n"}], "bad_request", "op is missing"),
    ([node("n", "no_such", X)], "unknown_op", "aten.no_such.default"),
    ([node("n", "mm", X, X)], "op_error", "aten.mm.default"),
    ([ITEM, node("n", "clamp", X, ref("item"))], "data_dependent", "'item', a number"),
]


@pytest.mark.parametrize(("nodes", "code", "words"), BAD_NODES)
def test_a_failure_names_its_node(client, nodes, code, words):
    with pytest.raises(Error) as caught:
        client.propagate_graph(graph({"x": tensor(2, 3)}, *nodes))
    error = caught.value
    assert (error.code, error.node) == (code, "n")
    assert error.message.startswith("node 'n': ") and words in error.message


HUGE = tensor(2**60)
BAD_GRAPHS = [
    ({}, "nodes is missing"),
    ({"nodes": {}}, "nodes must be a list, not a map"),
    ({"nodes": [3]}, r"nodes\[0\] must be a map"),
    ({"nodes": [{"op": "aten.t.default"}]}, r"nodes\[0\].name is missing"),
    (graph([tensor(2)]), "inputs must be a map, not a list"),
    (graph({"x": tensor(-2)}), r"inputs.x.size\[0\] is negative"),
    (graph({"x": tensor(2, on="R")}), "inputs.x has placements, but"),
    (graph({"x": tensor(2, id=1), "y": tensor(3, id=1)}), "'y' differs from an earlier one"),
    (graph({"x": tensor(2)}, outputs=[ref("y")]), r"outputs\[0\] refers to 'y'"),
    (graph({"x": tensor(2)}, outputs=[ref("x", on="S(1)")], mesh=[2]), "shards dimension 1"),
    (graph({}, mesh=[0]), r"meshes\[0\].shape\[0\] must be at least 1"),
    (graph({"x": HUGE, "y": HUGE}), r"over 2\^63 bytes"),
]


@pytest.mark.parametrize(("sample", "words"), BAD_GRAPHS)
def test_a_bad_graph_is_told_why(client, sample, words):
    with pytest.raises(Error, match=words) as caught:
        client.propagate_graph(sample)
    assert caught.value.node is None


def test_embedded_rules_have_no_worker_to_ask():
    sample = graph({"x": tensor({"symbol": "n"}, 2)}, T)
    with Client(embedded=True) as embedded, pytest.raises(Error, match="node 't'") as caught:
        embedded.propagate_graph(sample)
    assert caught.value.code == "unsupported"
