"""What a well-behaved client sees."""

import socket
import threading

import msgpack
import pytest

from tests.daemon.wire import MIB, Peer, frame, mm, peak_resident_bytes, tensor


@pytest.fixture
def peer(daemon):
    with Peer(daemon.socket) as connected:
        yield connected


def test_hello_gives_versions_and_limits(peer):
    hello = peer.call("hello")
    assert (hello["protocol"], hello["torch"]) == (1, hello["releases"][-1])
    assert 16 * MIB in hello["limits"].values()


def test_ops_says_what_the_rules_cover(peer):
    ops = {entry["op"]: entry for entry in peer.call("ops")}
    assert ops["aten.mm.default"]["metadata"] and ops["aten.mm.default"]["sharding"]


def test_a_sharded_request(peer):
    request = {
        "op": "aten.mm.default",
        "args": [
            tensor(8, 16, placements=["S(0)", "S(1)"]),
            tensor(16, 32, placements=["R", "S(0)"]),
        ],
        "meshes": [{"shape": [2, 4]}],
    }
    reply = peer.call("propagate", request)
    (output,) = reply["outputs"]
    assert reply["tier"] == "native"
    assert (output["placements"], output["local_size"]) == (["S(0)", "P(sum)"], [4, 32])


def test_only_permitted_tiers_answer(start_daemon):
    with Peer(start_daemon("--fallback", "off").socket) as peer:
        assert peer.call("propagate", mm() | {"tiers": ["fake", "native"]})["tier"] == "native"
        error = peer.error("propagate", mm() | {"tiers": ["fake", "eager"]})
    assert error["code"] == "unsupported" and "--fallback off" in error["message"]


def test_stats_count_answers_and_errors(start_daemon):
    with Peer(start_daemon().socket) as peer:
        peer.assert_served()
        peer.assert_served()
        peer.call("hello")
        peer.error("propagate", {"op": "aten.no_such_op.default"})
        peer.error("no_such_method")
        stats = peer.call("stats")
    assert stats["answers"] == {"native": 2, "fake": 0, "eager": 0}
    assert stats["errors"] == {"unknown_op": 1, "bad_request": 1}
    assert stats["memory"]["buffered_bytes"] == 0


def test_a_notification_gets_no_answer(peer):
    peer.send(msgpack.packb([2, "stats", []]) + msgpack.packb([2, "propagate", [mm()]]))
    assert peer.call("hello")["protocol"] == 1


def test_every_pipelined_call_gets_its_own_answer(peer):
    count = 20_000  # more than the socket and the daemon's mark hold, so that reading must pause

    def send_all():
        peer.send(b"".join(frame("propagate", mm(rows=n + 1), id=n) for n in range(count)))
        peer.socket.shutdown(socket.SHUT_WR)

    sender = threading.Thread(target=send_all)
    sender.start()
    rows = sorted((id, result["outputs"][0]["size"][0]) for id, _, result in peer.answers())
    sender.join()
    assert rows == [(n, n + 1) for n in range(count)]


def test_a_large_call_and_a_large_answer(peer):
    request = {"op": "aten._foreach_neg.default", "args": [[tensor(n) for n in range(50_000)]]}
    outputs = peer.call("propagate", request)["outputs"]
    assert [output["size"] for output in outputs] == [[n] for n in range(50_000)]


@pytest.mark.memory
def test_terabytes_of_tensors_cost_no_memory(start_daemon):
    daemon = start_daemon()
    side = 1 << 21  # 16 TiB each
    with Peer(daemon.socket) as peer:
        assert peer.call("propagate", mm(side, side, side))["outputs"][0]["size"] == [side, side]
    assert peak_resident_bytes(daemon) < 32 * MIB


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (tensor(16, 32, dtype="float33"), ["float33"]),
        (tensor(16, -32), ["size"]),
        (tensor(16, 32, stride=[1]), ["stride"]),
        (tensor(1 << 62, 1 << 62), []),
        ("a string", []),
    ],
)
def test_a_malformed_argument_is_named_and_serving_goes_on(peer, second, words):
    error = peer.error("propagate", {"op": "aten.mm.default", "args": [tensor(8, 16), second]})
    assert error["code"] == "bad_request"
    assert "mat2" in error["message"] or "args[1]" in error["message"]
    assert all(word in error["message"] for word in ["aten.mm.default", *words])
    peer.assert_served()
