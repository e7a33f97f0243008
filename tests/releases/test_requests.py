"""The `torch` key and flag, for the C rules and for workers."""

import json
import subprocess

import pytest
import shardprop
import torch

from core.meta.generate_schemas import RELEASES

OLDEST, *_, NEWEST = RELEASES.values()
PARTIAL = {"size": [1, 1, 1], "dtype": "float32", "placements": ["P(sum)"]}
IMAGE = {"size": [1, 4, 4], "dtype": "float32", "placements": ["R"]}
OP = "aten._adaptive_avg_pool2d_backward.default"  # From 2.16 on, a sum passes through it.
POOL = {"op": OP, "args": [PARTIAL, IMAGE], "meshes": [{"shape": [2]}]}
GRAPH = {
    "meshes": POOL["meshes"],
    "inputs": {"grad": PARTIAL, "x": IMAGE},
    "nodes": [{"name": "y", "op": OP, "args": [{"ref": "grad"}, {"ref": "x"}]}],
}


@pytest.fixture(scope="module")
def client(daemon):
    with shardprop.Client(daemon.socket) as connected:
        yield connected


def placement(reply):
    return reply["outputs"][0]["placements"][0]


def error_of(ask, request):
    with pytest.raises(shardprop.Error) as raised:
        ask(request)
    return raised.value


def test_hello_names_the_releases_and_the_rules(client):
    hello = client.call("hello")
    assert (hello["torch"], hello["releases"]) == (NEWEST, list(RELEASES.values()))
    assert hello["rules"] == shardprop.Client(embedded=True).call("hello")["rules"] != ""


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (None, "P(sum)"),
        ("2.16", "P(sum)"),
        ("2.16.0+cu132", "P(sum)"),
        ("2.15.0", "R"),
        ("2.15.0.post100", "R"),
    ],
)
def test_one_daemon_answers_for_each_release(client, version, expected):
    assert placement(client.propagate(POOL | {"torch": version})) == expected
    assert placement(client.propagate_graph(GRAPH | {"torch": version})["nodes"][0]) == expected


@pytest.mark.parametrize("version", ["2.13.0", "2.1", "2.160", "2.16.0a0+git1", "2.16.0.dev2026"])
def test_a_release_without_rules_is_unsupported(client, version):
    for ask, request in ((client.propagate, POOL), (client.propagate_graph, GRAPH)):
        error = error_of(ask, request | {"torch": version, "tiers": ["native"]})
        assert error.code == "unsupported" and version in error.message


@pytest.mark.parametrize("version", [2.16, "", "2", "v2.16", "2.16.", "newest"])
def test_what_is_no_version_is_a_bad_request(client, version):
    error = error_of(client.propagate, POOL | {"torch": version})
    assert error.code == "bad_request" and "torch" in error.message


def test_an_op_is_known_only_from_the_release_that_adds_it(client):
    image = {"size": [1, 3, 4, 4], "dtype": "float32"}
    request = {"op": "aten._upsample_inter_area2d.default", "args": [image, [2, 2]]}
    assert client.propagate(request)["outputs"][0]["size"] == [1, 3, 2, 2]
    assert error_of(client.propagate, request | {"torch": "2.15"}).code == "unknown_op"


def test_an_added_op_without_a_rule_goes_to_a_worker(client):
    tensor, key = {"size": [3], "dtype": "float32"}, {"size": [2], "dtype": "uint64"}
    request = {"op": "aten._philox_uniform_.Tensor", "args": [tensor, key, tensor, tensor]}
    assert client.propagate(request)["tier"] == "fake"


def test_a_rocm_build_gets_no_answer_for_attention(client):
    query = {"size": [2, 4, 8, 64], "dtype": "bfloat16", "device": "cuda"}
    request = {"op": "aten._scaled_dot_product_flash_attention.default", "args": [query] * 3}
    request["tiers"] = ["native"]
    assert client.propagate(request | {"torch": "2.16.0+cu132"})["tier"] == "native"
    assert error_of(client.propagate, request | {"torch": "2.16.0+rocm7.1"}).code == "unsupported"
    assert placement(client.propagate(POOL | {"torch": "2.16.0+rocm7.1"})) == "P(sum)"


def test_a_worker_shards_only_for_the_release_that_it_runs(client):
    for ask, request in ((client.propagate, POOL), (client.propagate_graph, GRAPH)):
        request = request | {"tiers": ["fake"]}
        for version in (None, torch.__version__, NEWEST.rpartition(".")[0]):
            assert "fake" in str(ask(request | {"torch": version}))
        error = error_of(ask, request | {"torch": OLDEST})
        assert error.code == "unsupported" and f"PyTorch {OLDEST} in the workers" in error.message


@pytest.mark.parametrize("command", ["query", "explain", "graph"])
def test_the_flag_comes_before_the_inputs_key(build, command):
    def run(*flags):
        given = (GRAPH if command == "graph" else POOL) | {"torch": "2.15"}
        flags += () if command == "query" else ("--json",)
        line = [build / "shardprop", command, "--embedded", *flags, "-"]
        return subprocess.run(line, input=json.dumps(given), capture_output=True, text=True)

    def answer(*flags):
        reply = json.loads(run(*flags).stdout)
        return placement(reply["nodes"][0] if command == "graph" else reply)

    assert (answer(), answer("--torch", "2.16")) == ("R", "P(sum)")
    misspelt = run("--torch", "latest")
    assert misspelt.returncode == 2 and f"such as {NEWEST}, not 'latest'" in misspelt.stderr
