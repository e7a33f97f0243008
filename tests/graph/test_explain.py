"""`explain` in a request. Its collectives are compared with DTensor's beside the graphs'."""

import pytest
from shardprop.torch._placements import parse
from torch.distributed.tensor._collective_utils import redistribute_cost
from torch.distributed.tensor._dtensor_spec import DTensorSpec

from tests.bench.replay import Replay, fake_mesh
from tests.graph.building import full_name, graph, meshes, ref, tensor

LEFT = tensor(8192, 4096, on="S(0) S(1)", dtype="bfloat16", stride=[4096, 1])
RIGHT = tensor(4096, 14336, on="R S(1)", dtype="bfloat16", stride=[14336, 1])


def ask(client, op, *args, mesh=None, kwargs=None, **fields):
    request = {"op": full_name(op), "args": list(args), "kwargs": kwargs, "explain": True}
    return client.propagate(request | meshes(mesh) | fields)


def test_it_only_adds_to_the_reply(client):
    reply = ask(client, "mm", LEFT, RIGHT, mesh=[2, 4])
    explained = reply.pop("explain")
    assert reply == ask(client, "mm", LEFT, RIGHT, mesh=[2, 4], explain=False)
    (exchange,) = explained["collectives"]
    assert exchange.pop("time_us") == explained["time_us"]
    route = {"kind": "all_to_all", "from": "S(1)", "to": "S(0)", "input": 1, "mesh_dim": 1}
    assert exchange == route | {"bytes": 4096 * 3584 * 2}
    assert explained["local_sizes"] == [[4096, 1024], [1024, 14336]]


def test_the_rejected_are_the_next_cheapest_at_dtensors_prices(client):
    reply = ask(client, "mm", LEFT, RIGHT, mesh=[2, 4])
    sample = graph({"a": LEFT, "b": RIGHT}, mesh=[2, 4])
    with fake_mesh(sample) as mesh:
        specs = [Replay(sample, mesh).tensor(ref(name))._spec for name in "ab"]

        def price(targets):
            return sum(
                redistribute_cost(spec, DTensorSpec(mesh, tuple(map(parse, to)), spec.tensor_meta))
                for spec, to in zip(specs, targets, strict=True)
            )

        rejected = reply["explain"]["rejected"]
        assert [r["time_us"] for r in rejected] == [price(r["inputs"]) for r in rejected]
        options = [("R", "R"), ("S(0)", "R"), ("R", "S(1)"), ("S(1)", "S(0)")]
        options += [pair for p in ("P(sum)", "P(avg)") for pair in ((p, "R"), ("R", p))]
        prices = sorted(
            price([*zip(outer, inner, strict=True)]) for outer in options for inner in options
        )
    assert [reply["explain"]["time_us"], *(r["time_us"] for r in rejected)] == prices[:6]
    assert [spec["placements"] for spec in reply["inputs"]] not in [r["inputs"] for r in rejected]
    assert "rejected_complete" not in reply["explain"]


def test_a_view_has_no_other_candidates(client):
    explained = ask(client, "view", LEFT, [8192, 32, 128], mesh=[2, 4])["explain"]
    assert (explained["rejected"], explained["collectives"]) == ([], [])


def test_the_search_for_the_rejected_has_a_budget(client):
    x = tensor(*[256] * 6, on=" ".join(f"_S({m % 6},2)" for m in range(8)), strided_as_order=False)
    reply = ask(client, "relu", x, mesh=[2] * 8, tiers=["native"])
    assert reply["explain"]["rejected_complete"] is False


def test_a_choice_that_dtensor_cannot_carry_out(client):
    explained = ask(client, "relu", tensor(8, 8, on="P(sum) P(max)"), mesh=[2, 2])["explain"]
    assert "different kinds of partial" in explained["problem"]


def test_a_workers_answer_is_explained(client):
    native, fake = (
        ask(client, "mm", LEFT, RIGHT, mesh=[2, 4], tiers=[tier]) for tier in ("native", "fake")
    )
    assert fake["tier"] == "fake"
    assert fake["explain"] == native["explain"] | {"rejected": [], "rejected_complete": False}
    mixed = [gpu(4), gpu(4, dtype="float16")]
    reply = ask(client, "_foreach_neg", mixed, tiers=["fake"])
    assert (reply["tier"], reply["explain"]["foreach"]["fused"]) == ("fake", False)


def test_metadata_alone_has_nothing_to_explain(client):
    assert ask(client, "t", tensor(2, 3))["explain"] == {}


def gpu(*size, **fields):
    return tensor(*size, **{"device": "cuda:0"} | fields)


A, INTS, TURNED = gpu(2, 3), gpu(2, 3, dtype="int64"), gpu(2, 3, stride=[1, 2])
HALF, FLAGS = gpu(2, 3, dtype="float16"), gpu(2, 3, dtype="bool")
FOREACH = [
    ("add_.List", [[A, gpu(5)], [A, gpu(5)]], None),
    ("add.List", [[TURNED], [TURNED]], None),
    ("add.List", [[gpu(1, 3)], [gpu(1, 3, stride=[9, 1])]], None),
    ("neg", [[A, A, A, HALF]], "self[3] is float16, but self[0] is float32"),
    ("add.List", [[A], [HALF]], "other[0] is float16, but self[0] is float32"),
    ("neg", [[A, gpu(2, device="cuda:1")]], "self[1] is on cuda:1, but self[0] is on cuda:0"),
    ("neg", [[gpu(4, stride=[2])]], "self[0] has gaps or overlaps"),
    ("mul.List", [[A], [TURNED]], "other[0] has strides [1, 2], but self[0] has [3, 1]"),
    ("mul.List", [[A], [gpu(3)]], "other[0] has size [3], but self[0] has [2, 3]"),
    ("mul.Scalar", [[INTS], 2], None),
    ("mul.Scalar", [[INTS], 2.0], "scalar is a float, which promotes the int64 of self[0]"),
    ("mul.ScalarList", [[A, A], [1, {"complex": [0, 1]}]], "scalars[1] is complex"),
    ("add.List", [[FLAGS], [FLAGS]], "alpha is an integer"),
    ("div.Scalar", [[INTS], 2], "self[0] is int64, for which there is no fused kernel"),
    ("sqrt", [[INTS]], "self[0] is int64"),
    ("neg", [[INTS]], None),
    ("abs", [[gpu(2, dtype="complex64")]], "self[0] is complex64"),
    ("mul.Tensor", [[HALF], gpu()], "other is float32, but self[0] is float16"),
    ("mul.Tensor", [[HALF], tensor()], None),
    ("copy_", [[A, A], [HALF, HALF]], None),
    ("copy_", [[A, A], [HALF, A]], "src[1] is float32, but src[0] is float16"),
    ("norm.Scalar", [[A], 2], None),
    ("norm.Scalar", [[A], 3], "ord is 3"),
    ("addcmul.Scalar", [[A], [A], [gpu()]], None),
    ("addcdiv.Scalar", [[A], [A], [gpu()]], "tensor2[0] has size []"),
    ("pow.ScalarAndTensor", [2.5, [A]], None),
    ("neg", [[gpu(2, device="xla")]], "self[0] is on xla, for which PyTorch has no fused kernels"),
    ("neg", [[tensor(2), tensor(2, dtype="int8")]], "no fused kernels; also, self[1] is int8"),
]


@pytest.mark.parametrize(("op", "args", "reason"), FOREACH)
def test_why_a_foreach_call_is_not_fused(client, op, args, reason):
    fusion = ask(client, f"_foreach_{op}", *args, tiers=["native"])["explain"]["foreach"]
    assert fusion["fused"] == (reason is None)
    assert reason in fusion["reason"] if reason else "reason" not in fusion


def test_a_sharded_foreach_call_is_judged_by_its_pieces(client):
    def fusion(other):
        reply = ask(client, "_foreach_add_.List", [tensor(8, 4, on="S(0)")], [other], mesh=[4])
        return reply["explain"]["foreach"]

    assert fusion(tensor(8, 4, on="R")) == {"fused": True}
    assert fusion(tensor(4, on="R"))["reason"] == (
        "other[0] has local size [4], but self[0] has [2, 4]"
    )
