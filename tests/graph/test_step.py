"""A graph's `step` and `gpu`, on graphs that are small enough to work out by hand."""

import pytest
from shardprop import Error

from tests.graph.building import graph, node, ref, tensor

WIDTH = 8192
WEIGHT_BYTES = 2 * WIDTH * WIDTH
FLOPS, MEMORY, LINK, NETWORK = 1e15, 1e12, 1e11, 1e10
GPU = {
    "flops": FLOPS,
    "memory_bandwidth": MEMORY,
    "link_bandwidth": LINK,
    "network_bandwidth": NETWORK,
}


def half(*size, **fields):
    return tensor(*size, dtype="bfloat16", **fields)


def step_of(client, request):
    return client.propagate_graph(request | {"gpu": GPU})["totals"]["step"]


def layers(count, rows, ranks, **step):
    """Each is a unit, with one product."""
    inputs = {"0": half(rows, WIDTH)} | {f"w{i}": half(WIDTH, WIDTH) for i in range(count)}
    nodes = [node(f"{i + 1}", "mm", ref(f"{i}"), ref(f"w{i}")) for i in range(count)]
    units = [{"forward": [0, count]}, *({"forward": [i, i + 1]} for i in range(count))]
    parameters = [{"input": f"w{i}", "unit": i + 1} for i in range(count)]
    step = {"data_dims": [0], "batch": {"0": 0}, "units": units, "parameters": parameters} | step
    return graph(inputs, *nodes, mesh=[ranks], step=step)


HEADS = half(4, 32, 4096, 128)
ATTEND = "_scaled_dot_product_flash_attention"
KERNELS = {
    "product": (
        node("y", "mm", half(WIDTH, WIDTH), half(WIDTH, WIDTH)),
        2 * WIDTH**3 / FLOPS / 0.7,
    ),
    "thin product": (
        node("y", "mm", half(1, WIDTH), half(WIDTH, WIDTH)),
        WEIGHT_BYTES / MEMORY / 0.85,
    ),
    "broadcast": (
        node("y", "add.Tensor", half(WIDTH, WIDTH), half(WIDTH)),
        2 * WEIGHT_BYTES / MEMORY / 0.85,
    ),
    "attention": (node("y", ATTEND, HEADS, HEADS, HEADS), 4 * 128 * 128 * 4096**2 / FLOPS / 0.35),
    "causal": (
        node("y", ATTEND, HEADS, HEADS, HEADS, is_causal=True),
        2 * 128 * 128 * 4096**2 / FLOPS / 0.35,
    ),
    "convolution": (
        node(
            "y",
            "convolution",
            half(64, 1024, 66, 66),
            half(2048, 1024, 3, 3),
            None,
            [1],
            [0],
            [1],
            False,
            [0],
            1,
        ),
        2 * 64 * 2048 * 64 * 64 * 1024 * 9 / FLOPS / 0.7,
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_takes_the_longer_of_its_arithmetic_and_its_bytes(client, name):
    kernel, seconds = KERNELS[name]
    assert step_of(client, graph({}, kernel, mesh=[1]))["time_us"] == pytest.approx(
        4 + 1e6 * seconds, rel=1e-3
    )


def test_a_view_takes_no_time_and_a_shard_its_share(client):
    assert step_of(client, graph({}, node("y", "t", half(WIDTH, WIDTH)), mesh=[1]))["time_us"] == 0
    sharded = node("y", "mm", half(WIDTH, WIDTH, on="S(0)"), half(WIDTH, WIDTH))
    whole_us = 1e6 * KERNELS["product"][1]
    assert step_of(client, graph({}, sharded, mesh=[4]))["time_us"] == pytest.approx(
        4 + whole_us / 4
    )


@pytest.mark.parametrize(
    ("mesh", "on", "rounds", "bandwidth"),
    [
        ([8, 1], "S(0) R", 7 / 8, LINK),
        ([8, 1], "P(sum) R", 2 * 7 / 8, LINK),
        ([16, 1], "S(0) R", 15 / 16, 8 * NETWORK),
        ([2, 8], "S(0) R", 1 / 2, NETWORK),
    ],
)
def test_a_collective_takes_the_slowest_link_of_its_ring(client, mesh, on, rounds, bandwidth):
    moved = graph({"x": half(8 * WIDTH, WIDTH, on=on)}, outputs=[ref("x", on="R R")], mesh=mesh)
    seconds = rounds * 8 * WEIGHT_BYTES / bandwidth / 0.8
    assert step_of(client, moved)["time_us"] == pytest.approx(1e6 * seconds, rel=0.01)


def test_gathers_hide_behind_the_unit_before(client):
    gather_us = 1e6 * WEIGHT_BYTES * 7 / 8 / LINK / 0.8
    long, short = (step_of(client, layers(10, rows, 8)) for rows in (10**6, 1))
    assert [c["bytes"] for c in long["collectives"]] == [WEIGHT_BYTES] * 10
    assert long["time_us"] - long["computing_us"] < gather_us
    assert short["time_us"] > 10 * gather_us > short["computing_us"]


def test_a_rank_gets_its_share_of_the_samples(client):
    request = layers(1, 20, 8)
    request["inputs"]["0"]["placements"] = ["S(0)"]
    request["nodes"].append(node("flat", "view", ref("1"), [{"batch": WIDTH}]))
    plan = client.propagate_graph(request)
    assert plan["totals"]["step"]["batch"] == 3
    assert plan["nodes"][1]["outputs"][0]["size"] == [3 * WIDTH]


def test_a_worker_sees_one_rank_s_part(client):
    request = layers(1, 16, 8) | {"tiers": ["fake"]}
    request["inputs"]["0"]["placements"] = ["S(0)"]
    request["nodes"].append(node("flat", "view", ref("1"), [{"batch": WIDTH}]))
    reply = client.propagate_graph(request)["nodes"][1]
    assert (reply["tier"], reply["outputs"][0]["local_size"]) == ("fake", [2 * WIDTH])


RECOMPUTED = {"forward": [0, 1], "backward": [1, 2], "recomputed_at": 1, "recomputed_end": 1}


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"optimiser": "adam"}, "optimiser"),
        ({"optimizer": "lion"}, "step.optimizer must be sgd, adam or adamw"),
        ({"data_dims": [1]}, r"step.data_dims\[0\] is 1, but must be from 0 to 0"),
        ({"batch": {"0": 2}}, "the input '0' has no fixed dimension 2"),
        ({"batch": {"0": 0, "w0": 0}}, "8192 samples of the input 'w0', but 4 of an earlier one"),
        ({"units": [{"forward": [1, 9]}]}, r"step.units\[0\].forward\[1\] is 9"),
        ({"parameters": [{"input": "1"}]}, r"step.parameters\[0\].input names no input"),
        ({"parameters": [{"input": "w0", "gradient": 0}]}, r"step.parameters\[0\].gradient is 0"),
        ({"checkpointed": [RECOMPUTED] * 2}, r"step.checkpointed\[1\].forward\[0\] is 0"),
    ],
)
def test_a_bad_step_is_named(client, step, cause):
    with pytest.raises(Error, match=cause):
        client.propagate_graph(layers(2, 4, 2, **step))


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [("v100", "gpu must be a100"), ({"flops": 0}, "gpu.flops must be from 1"), ({"ram": 1}, "ram")],
)
def test_a_bad_gpu_is_named(client, gpu, cause):
    with pytest.raises(Error, match=cause):
        client.propagate_graph(layers(1, 4, 2) | {"gpu": gpu})
