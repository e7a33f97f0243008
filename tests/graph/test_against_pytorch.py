"""Collectives against DTensor under CommDebugMode, and memory against real storages."""

import itertools
import random

import pytest
import torch
from shardprop import Error
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from tests.bench.replay import Replay, fake_mesh
from tests.capture.test_plan import counted, texts
from tests.graph.building import graph, kinds, live, node, ref, tensor

X, Y = ref("x"), ref("y")
PLACEMENTS = ["R", "S(0)", "S(1)", "P(sum)", "P(max)"]
CALLS = [
    node("n", "mm", X, Y),
    node("n", "add.Tensor", X, Y),
    node("n", "mul.Tensor", X, X),
    node("n", "add_.Tensor", X, Y),
    node("n", "cat", [X, Y, X], 1),
    node("n", "_softmax", X, 1, False),
    node("n", "view", X, [-1]),
    node("n", "sum.dim_IntList", X, [0]),
    node("n", "max.dim", X, 0),
    node("n", "argmax", X, -1),
    node("n", "argmin", X),
    node("n", "_foreach_add.List", [X, Y], [Y, X]),
]
MESHES = [([4], "cuda"), ([2, 4], "cuda"), ([2, 2], "cpu"), ([2, 1, 2], "cuda")]


def drawn_inputs(rng, mesh):
    size = rng.choice([16, 13])
    return {
        name: tensor(
            size, size, stride=[size, 1], on=" ".join(rng.choices(PLACEMENTS, k=len(mesh)))
        )
        for name in "xy"
    }


def request_for(sample):
    def inline(value):
        if isinstance(value, list):
            return [*map(inline, value)]
        return sample["inputs"][value["ref"]] if isinstance(value, dict) else value

    (call,) = sample["nodes"]
    args = inline(call["args"])
    return {"op": call["op"], "args": args, "meshes": sample["meshes"], "explain": True}


@pytest.mark.parametrize(("shape", "device"), MESHES)
def test_a_calls_collectives_are_dtensors(client, shape, device):
    rng, compared = random.Random(len(shape)), 0
    with fake_mesh(graph({}, mesh=shape, device=device)) as mesh:
        for call in CALLS * 3:
            inputs = drawn_inputs(rng, shape)
            sample = graph(inputs, call, mesh=shape, device=device, tiers=["native"])
            try:
                (planned,) = client.propagate_graph(sample)["nodes"]
            except Error as error:
                if error.code == "no_sharding":
                    with pytest.raises((RuntimeError, ValueError, NotImplementedError)):
                        Replay(sample, mesh).run(call)
                continue
            if planned.get("correction", "layout") != "layout":
                continue  # The replay is stock DTensor's.
            results, counts = counted(Replay(sample, mesh).run, call)
            assert kinds(planned) == counts, sample
            assert [out["placements"] for out in planned["outputs"]] == [*map(texts, results)]
            explained = client.propagate(request_for(sample))["explain"]
            assert explained["collectives"] == planned.get("collectives", [])
            compared += bool(counts)
    assert compared >= 8


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_last_redistributions_are_dtensors(client, device):
    pairs = list(itertools.product(["R", "S(0)", "S(1)", "_S(0,2)", "P(sum)"], repeat=2))
    rng = random.Random(device)
    with fake_mesh(graph({}, mesh=[2, 2], device=device)) as mesh:
        for source in pairs:
            x = tensor(16, 16, stride=[16, 1], on=" ".join(source))
            wanted = ref("x", on=" ".join(rng.choice(pairs)))
            sample = graph({"x": x}, outputs=[wanted], mesh=[2, 2], device=device)
            try:
                _, counts = counted(Replay(sample, mesh).tensor, wanted)
            except RuntimeError as error:
                if "Expected cond" in str(error):  # it loses track of some strided shards' sizes
                    continue
                with pytest.raises(Error, match=r"outputs\[0\]: DTensor"):
                    client.propagate_graph(sample)
            else:
                assert kinds(client.propagate_graph(sample)["outputs"][0]) == counts, sample


IMAGE, FILTER = [8, 4, 8, 8], [4, 4, 1, 1]
WINDOW = [[1, 1], [0, 0], [1, 1], False, [0, 0], 1]
BACKWARD = node("n", "convolution_backward", ref("g"), X, Y, None, *WINDOW, [True, True, False])


@pytest.mark.parametrize("gradient", ["S(0)", "S(1)", "P(sum)"])
def test_only_a_convolutions_gradient_moves(client, gradient):
    def image(on, size=IMAGE):
        return tensor(*size, stride=torch.empty(size).stride(), on=on)

    inputs = {"x": image("S(0)"), "y": image("R", FILTER), "g": image(gradient)}
    sample = graph(inputs, node("f", "convolution", X, Y, None, *WINDOW), BACKWARD, mesh=[2])
    with fake_mesh(sample) as mesh:
        replay = Replay(sample, mesh)
        wanted = [counted(replay.run, call)[1] for call in sample["nodes"]]
    assert [*map(kinds, client.propagate_graph(sample)["nodes"])] == wanted


def drawn_node(rng, name, names):
    a, b = (ref(rng.choice(names)) for _ in range(2))
    return rng.choice(
        [
            node(name, "add.Tensor", a, b),
            node(name, "t", a),
            node(name, "t_", a),
            node(name, "relu_", a),
            node(name, "detach", a),
            node(name, "clone", a),
            node(name, "ones", [4, 4]),
            node(name, "sort", a),
        ]
    )


def run_eagerly(sample):
    """Drops each name after its last use. Gives the results' layouts, and the bytes held."""
    values = {name: [torch.zeros(4, 4)] for name in sample["inputs"]}
    kept = {*sample["inputs"], *(output["ref"] for output in sample["outputs"])}
    last_use = {
        arg["ref"]: index
        for index, call in enumerate(sample["nodes"])
        for arg in call["args"]
        if isinstance(arg, dict)
    }
    storages, strides, held = {}, [], []

    def run(call):
        args = [values[arg["ref"]][0] if isinstance(arg, dict) else arg for arg in call["args"]]
        _, name, overload = call["op"].split(".")
        values[call["name"]] = tree_leaves(getattr(getattr(torch.ops.aten, name), overload)(*args))
        for storage in (t.untyped_storage() for t in tree_leaves(values)):
            storages[StorageWeakRef(storage)] = storage.nbytes()

    for index, call in enumerate(sample["nodes"]):
        run(call)
        strides.append(list(values[call["name"]][0].stride()))
        held.append(sum(size for storage, size in storages.items() if not storage.expired()))
        del values[call["name"]][1:]
        for name in [name for name in values if last_use.get(name, 0) <= index]:
            if name not in kept:
                del values[name]
    return strides, held


@pytest.mark.parametrize("seed", range(20))
def test_memory_is_that_of_real_storages(client, seed):
    rng, names, nodes = random.Random(seed), ["x", "y"], []
    for index in range(30):
        nodes.append(drawn_node(rng, f"n{index}", names[-5:]))
        names.append(f"n{index}")
    inputs = {"x": tensor(4, 4), "y": tensor(4, 4)}
    sample = graph(inputs, *nodes, outputs=[ref(rng.choice(names))])
    plan = client.propagate_graph(sample)
    strides, held = run_eagerly(sample)
    assert [reply["outputs"][0]["stride"] for reply in plan["nodes"]] == strides
    assert live(plan)[:-1] == held
    assert plan["totals"]["peak_bytes"] == max(held)
    assert plan["totals"]["peak_node"] == held.index(max(held))
