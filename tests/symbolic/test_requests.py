"""The guards that common calls get, and symbolic requests that are not answered."""

import json
import subprocess

import pytest
import shardprop

CLIENT = shardprop.Client(embedded=True)
S, T = {"symbol": "s"}, {"symbol": "t"}


def tensor(*size, on=None):
    size = [{"symbol": n} if type(n) is str else n for n in size]
    return {"size": size, "dtype": "float32"} | ({"placements": [on]} if on else {})


def request(op, *args, **hints):
    symbols = {name: {"min": 2} | ({"hint": hint} if hint else {}) for name, hint in hints.items()}
    meshes = {"meshes": [{"shape": [8]}]} if "placements" in json.dumps(args) else {}
    return {"op": f"aten.{op}", "args": args, "symbols": symbols} | meshes


def error_of(asked):
    with pytest.raises(shardprop.Error) as raised:
        CLIENT.propagate(asked)
    return raised.value


@pytest.mark.parametrize(
    ("asked", "size", "guards"),
    [
        (request("relu.default", tensor("s", 4, on="S(0)"), s=48), ["s", 4], []),
        (
            request("mm.default", tensor("s", 8, on="R"), tensor(8, 16, on="S(1)"), s=8),
            ["s", 16],
            [],
        ),
        (request("view.default", tensor("s", "t", 4), [-1, 4], s=3, t=48), ["s*t", 4], []),
        (
            request("view.default", tensor("s", 4, on="S(0)"), [S, 2, 2], s=48),
            ["s", 2, 2],
            ["s % 8 == 0"],
        ),
        (
            request("view.default", tensor("s"), [-1, 3], s=48),
            ["s//3", 3],
            ["s % 3 == 0", "s >= 6"],
        ),
        (request("add.Tensor", tensor("s"), tensor("t"), s=5, t=5), ["s"], ["t == s"]),
        (request("add.Tensor", tensor("s"), tensor(5), s=5), [5], ["s == 5"]),
        (request("cat.default", [tensor("s"), tensor("2*t + 1")], s=5, t=5), ["2*t + s + 1"], []),
        (request("slice.Tensor", tensor(64), 0, 0, S, s=5), ["s"], ["s <= 64"]),
        (request("slice.Tensor", tensor("s"), 0, 0, -1, s=5), ["s - 1"], ["s >= 3"]),
        (
            request("t.default", tensor("Max(1, s)", "(t + 1)**2"), s=5, t=2),
            ["t*t + 2*t + 1", "s"],
            [],
        ),
        (request("mean.default", tensor("s", on="S(0)"), s=48), [], ["s % 8 == 0"]),
        (
            request("amax.default", tensor("s", on="S(0)"), [0], s=47),
            [],
            ["s >= 7*((s + 7)//8) + 1"],
        ),
        (request("relu.default", tensor("s", 8, on="S(1)"), s=None), ["s", 8], []),
    ],
)
def test_it_has_just_the_guards_that_it_needs(asked, size, guards):
    reply = CLIENT.propagate(asked)
    assert [n if type(n) is int else n["symbol"] for n in reply["outputs"][0]["size"]] == size
    assert reply["guards"] == guards


def test_the_socket_and_query_give_the_same_reply(build, daemon):
    asked = request("view.default", tensor("t", "s", 4, on="S(1)"), [T, S, 2, 2], s=48, t=3)
    reply = CLIENT.propagate(asked)
    assert reply["local_call"]["args"] == [None, [T, {"symbol": "s//8"}, 2, 2]]
    assert shardprop.Client(daemon.socket).propagate(asked) == reply
    command = [build / "shardprop", "query", "--socket", daemon.socket]
    assert json.loads(subprocess.check_output(command, input=json.dumps(asked).encode())) == reply


def test_a_fault_of_a_rule_without_symbols_is_corrected_at_the_hints():
    reply = CLIENT.propagate(
        request("nansum.default", tensor("s", on="P(sum)"), s=6) | {"torch": "2.15"}
    )
    assert (reply["correction"], reply["guards"]) == ("fault", ["s == 6"])


@pytest.mark.parametrize(
    "asked",
    [
        request("unfold.default", tensor("s"), 0, 2, 1, s=6),
        request("relu.default", tensor("s - 1"), s=2),
        request("relu.default", tensor("CeilToInt(s)"), s=6),
        request("relu.default", tensor("s +"), s=6),
        request("relu.default", tensor("(" * 100 + "s" + ")" * 100), s=6),
        request("relu.default", tensor("s**7*s**7"), s=2),
        request("relu.default", tensor("s//0"), s=6),
        request("add.Tensor", tensor("s"), tensor("t"), s=None, t=None),
        request("slice.Tensor", tensor("s"), 0, 0, 100, s=None),
        request("relu.default", tensor("s", on="S(0)"), s=None),
        request("relu.default", tensor("s"), s=6) | {"tiers": ["fake"]},
        request("relu.default", tensor("s"), s=6) | {"symbols": {"s": {}}},
    ],
)
def test_it_is_declined(asked):
    assert error_of(asked).code == "unsupported"


@pytest.mark.parametrize(
    ("symbols", "cause"),
    [
        ({"t": {"hint": 2}}, "'s' is not among symbols"),
        ({"s": {"hnt": 2}}, "hint"),
        ({"s": {"hint": 2, "min": 3}}, "min <= hint <= max"),
        ({"s": {"hint": -2}}, "symbols.s.hint is negative"),
        ({"s 0": {}}, "not a name"),
        (["s"], "symbols must be a map"),
    ],
)
def test_bad_symbols_are_named(symbols, cause):
    error = error_of(request("relu.default", tensor("s")) | {"symbols": symbols})
    assert error.code == "bad_request" and cause in error.message


def test_an_error_is_that_at_the_hints():
    assert error_of(request("add.Tensor", tensor("s"), tensor("t"), s=5, t=6)).code == "op_error"
