"""Bad frames and bad clients cost the other clients nothing."""

import contextlib
import random
import resource
import socket

import msgpack
import pytest

from tests.daemon.wire import (
    MIB,
    Peer,
    assert_serving,
    eventually,
    frame,
    mm,
    peak_resident_bytes,
    stats,
    tensor,
)

PROPAGATE_7 = b"\x94\x00\x07\xa9propagate\x91"  # a call up to its parameter


def list_header(count):
    return b"\xdd" + count.to_bytes(4, "big")


def string_header(length):
    return b"\xdb" + length.to_bytes(4, "big")


OVER_A_LIMIT = {
    "bytes": lambda: string_header(17 * MIB) + bytes(17 * MIB),
    "values": lambda: list_header(2_000_001) + bytes(2_000_001),
    "levels": lambda: b"\x91" * 100_000 + b"\x00",
}


@pytest.mark.parametrize("limit", OVER_A_LIMIT)
def test_a_frame_over_a_limit_is_refused_and_the_next_is_served(daemon, limit):
    with Peer(daemon.socket) as peer:
        peer.send(PROPAGATE_7 + OVER_A_LIMIT[limit]())
        id, error, _ = peer.receive()
        assert (id, error["code"]) == (7, "limit")
        peer.assert_served()


@pytest.mark.memory
def test_an_oversized_frame_is_refused_from_its_header_and_never_kept(start_daemon):
    daemon = start_daemon()
    for header in list_header(0xFFFFFFFF), string_header(0xFFFFFFFF):
        with Peer(daemon.socket) as peer:
            peer.send(PROPAGATE_7 + header)
            assert peer.receive()[1]["code"] == "limit"
            peer.send(bytes(40 * MIB))
    assert peak_resident_bytes(daemon) < 32 * MIB


@pytest.mark.parametrize(
    "junk", [b"\xc1", b"GET / HTTP/1.1\r\n\r\n", b'{"op": "aten.mm.default"}' * 100_000], ids=len
)
def test_junk_gets_one_error_and_ends_the_connection(daemon, junk):
    with Peer(daemon.socket) as peer:
        peer.send(frame("hello") + junk)
        hello, refusal = peer.answers()
    assert hello[1] is None and refusal[1]["code"] == "bad_request"
    assert_serving(daemon)


@pytest.mark.parametrize("call", [[0, 5, 17, []], [0, 5, "propagate", []], [0, 5, "propagate", 3]])
def test_a_bad_envelope_gets_an_error_with_its_id(daemon, call):
    with Peer(daemon.socket) as peer:
        peer.send(msgpack.packb(call))
        id, error, _ = peer.receive()
        assert (id, error["code"]) == (5, "bad_request")
        peer.assert_served()


def negated(described, **mesh):
    return {"op": "aten.neg.default", "args": [described], "meshes": [mesh] if mesh else None}


def placed(*placements, shape=(2,), **mesh):
    return negated(tensor(4, 4, placements=placements), shape=shape, **mesh)


def split(*size):
    return {"op": "aten.split.Tensor", "args": [tensor(*size), 1]}


REFUSED = {
    "negative size": (negated(tensor(4, -1)), "bad_request", "args[0].size[1]"),
    "negative stride": (negated(tensor(4, stride=[-1])), "bad_request", "args[0].stride[0]"),
    "size beyond int64": (negated(tensor(2**63)), "bad_request", "args[0].size[0]"),
    "overflowing size": (negated(tensor(2**40, 2**40)), "bad_request", "overflows"),
    "overflowing stride": (negated(tensor(4, stride=[2**62])), "bad_request", "overflows"),
    "65 dimensions": (negated(tensor(*[1] * 65)), "limit", "65 dimensions"),
    "mesh of no dimensions": (placed(shape=[]), "bad_request", "meshes[0].shape"),
    "mesh of no devices": (placed("R", shape=[0]), "bad_request", "meshes[0].shape[0]"),
    "overflowing mesh": (placed("R", "R", shape=[2**40] * 2), "bad_request", "meshes[0].shape"),
    "9 mesh dimensions": (placed(*"R" * 9, shape=[2] * 9), "limit", "9 dimensions"),
    "rank off the mesh": (placed("R", coordinate=[2]), "bad_request", "coordinate[0]"),
    "too many placements": (placed("R", "R"), "bad_request", "args[0].placements"),
    "shard of no dimension": (placed("S(2)"), "bad_request", "args[0].placements[0]"),
    "split factor of 0": (placed("_S(0,0)"), "bad_request", "args[0].placements[0]"),
    "2^40 pieces": (split(2**40), "limit", "262144 tensors"),
    "pieces of 64 dimensions": (split(262_144, *[1] * 63), "limit", "dimensions in all"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_refusal_names_its_cause(daemon, fault):
    request, code, words = REFUSED[fault]
    with Peer(daemon.socket) as peer:
        error = peer.error("propagate", request)
        peer.assert_served()
    assert error["code"] == code
    assert error["message"].startswith(request["op"]) and words in error["message"]


@pytest.mark.memory
def test_refusals_take_little_memory_and_no_worker(start_daemon):
    daemon = start_daemon()
    with Peer(daemon.socket) as peer:
        for request, _, _ in REFUSED.values():
            peer.error("propagate", request)
        assert peer.call("stats")["workers"]["parent_pid"] is None
    assert peak_resident_bytes(daemon) < 32 * MIB


def test_cut_frames_leave_nothing_behind(start_daemon):
    daemon = start_daemon()
    whole = frame("propagate", mm())
    for length in range(len(whole) + 1):
        with Peer(daemon.socket) as peer:
            peer.send(whole[:length])
    eventually(lambda: stats(daemon)["connections"]["open"] == 1)
    assert stats(daemon)["memory"]["buffered_bytes"] == 0


def test_damaged_frames_get_only_well_formed_answers(daemon):
    dice = random.Random(1)
    answered = 0
    for _ in range(500):
        damaged = bytearray(frame("propagate", mm()))
        for _ in range(dice.randint(1, 3)):
            damaged[dice.randrange(len(damaged))] = dice.randrange(256)
        with Peer(daemon.socket) as peer:
            peer.send(damaged)
            peer.socket.shutdown(socket.SHUT_WR)
            for _, error, result in peer.answers():
                assert (error is None) != (result is None)
                answered += 1
    assert answered > 250
    assert_serving(daemon)


def test_a_client_that_sends_a_byte_at_a_time(daemon):
    with Peer(daemon.socket) as slow, Peer(daemon.socket) as other:
        for byte in frame("propagate", mm(rows=11), id=9):
            slow.send(bytes([byte]))
            other.assert_served()
        id, _, result = slow.receive()
    assert (id, result["outputs"][0]["size"]) == (9, [11, 32])


def test_a_client_that_does_not_read_is_paused_and_loses_nothing(start_daemon):
    daemon = start_daemon()
    call = frame("propagate", mm())
    with Peer(daemon.socket) as deaf:
        sent = deaf.flood(call * 1000)
        assert sent < 16 * MIB
        assert stats(daemon)["memory"]["buffered_bytes"] < 2 * MIB
        assert_serving(daemon)
        deaf.socket.shutdown(socket.SHUT_WR)
        assert sum(error is None for _, error, _ in deaf.answers()) == sent // len(call)


def test_a_client_that_leaves_with_answers_unread(start_daemon):
    daemon = start_daemon()
    with Peer(daemon.socket) as deaf:
        deaf.send(frame("ops") * 1000)  # small calls with large answers
        eventually(lambda: stats(daemon)["memory"]["buffered_bytes"] > MIB)
        assert stats(daemon)["memory"]["buffered_bytes"] < 2 * MIB
    eventually(lambda: stats(daemon)["memory"]["buffered_bytes"] == 0)


def test_buffers_have_a_total_bound(start_daemon):
    daemon = start_daemon("--buffer-memory", "8M")
    unfinished = PROPAGATE_7 + string_header(2 * MIB) + bytes(MIB - 100)
    with contextlib.ExitStack() as stack:
        polite = stack.enter_context(Peer(daemon.socket))
        for _ in range(40):
            stack.enter_context(Peer(daemon.socket)).send(unfinished)
            assert polite.call("stats")["memory"]["buffered_bytes"] <= 8 * MIB
        assert polite.call("stats")["connections"]["dropped"] >= 30
    assert "--buffer-memory" in daemon.log.read_text()


def test_a_thousand_connections(daemon):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(Peer(daemon.socket)) for _ in range(1000)]
        for rows, peer in enumerate(peers):
            peer.send(frame("propagate", mm(rows)))
        for rows, peer in enumerate(peers):
            assert peer.receive()[2]["outputs"][0]["size"] == [rows, 32]


def is_served(peer):
    with contextlib.suppress(ConnectionError, StopIteration):
        peer.assert_served()
        return True
    return False


def test_with_no_file_descriptors_left_only_new_clients_are_turned_away(start_daemon):
    daemon = start_daemon()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (32, 32))
    with Peer(daemon.socket) as first:
        first.assert_served()
        with contextlib.ExitStack() as stack:
            served = [is_served(stack.enter_context(Peer(daemon.socket))) for _ in range(64)]
            assert served[0] and not served[-1]
            assert first.call("stats")["connections"]["open"] == 1 + sum(served)
        eventually(lambda: first.call("stats")["connections"]["open"] == 1)
    assert_serving(daemon)
    assert "out of file descriptors" in daemon.log.read_text()
