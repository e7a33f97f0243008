"""`explain` in a request. Its collectives are compared with DTensor's beside the graphs'."""

from shardprop.torch._placements import parse
from torch.distributed.tensor._collective_utils import redistribute_cost
from torch.distributed.tensor._dtensor_spec import DTensorSpec

from tests.bench.replay import Replay, fake_mesh
from tests.graph.building import ask, gpu, graph, ref, tensor

LEFT = tensor(8192, 4096, on="S(0) S(1)", dtype="bfloat16", stride=[4096, 1])
RIGHT = tensor(4096, 14336, on="R S(1)", dtype="bfloat16", stride=[14336, 1])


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
