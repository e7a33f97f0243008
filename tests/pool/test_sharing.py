"""Many clients, few workers: the cache, the queue, the log and the counters."""

import contextlib
import os
import signal
import time

import pytest

from tests.daemon.wire import MIB, Peer, eventually, frame, mm, stats, tensor
from tests.pool.asking import error, is_gone, occupy, request, value, workers


def test_eight_clients_with_one_question_run_it_once(start_pool, gate):
    daemon = start_pool("--workers", "4")
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(Peer(daemon.socket)) for _ in range(8)]
        for id, peer in enumerate(peers):
            peer.send(frame("propagate", request("wait", str(gate), "answer"), id=id))
        eventually(lambda: workers(daemon)["joined"] == 7)
        gate.touch()
        for id, peer in enumerate(peers):
            assert peer.receive() == (id, None, {"outputs": ["answer"], "tier": "fake"})
    assert value(daemon, "wait", str(gate), "answer") == "answer"
    after = stats(daemon)
    assert (after["workers"]["runs"], after["workers"]["started"]) == (1, 1)
    assert (after["answers"]["fake"], after["cache"]["hits"]) == (9, 1)


def as_rank(rank, name, *args):
    return request(name, *args, meshes=[{"shape": [2], "coordinate": [rank]}])


@pytest.mark.parametrize(("code", "runs"), [("unsupported", 1), ("no_sharding", 2)])
def test_ranks_share_a_failure_unless_it_may_be_one_ranks(start_pool, code, runs):
    daemon = start_pool()
    with Peer(daemon.socket) as peer:
        for rank in [1, 0, 1]:
            assert peer.error("propagate", as_rank(rank, "decline", code))["code"] == code
    counted = stats(daemon)["fallbacks"]["test.decline.default"]
    assert (counted["runs"], counted["errors"]) == (runs, 3)


def test_the_first_ranks_reply_serves_another_only_if_it_is_well_formed(start_pool):
    faults = [("placements", "S(1)"), ("placements", "?"), ("placements", "R", "R"), ("size", -7)]
    daemon = start_pool()
    with Peer(daemon.socket) as peer:

        def local_size(*change):
            reply = peer.call("propagate", as_rank(1, "placed", *change))
            return reply["outputs"][0]["local_size"]

        assert local_size("size", 7) == [3]
        assert all(local_size(*fault) == [4] for fault in faults)
    assert workers(daemon)["runs"] == 1 + 2 * len(faults)


def test_refusals_are_cached_but_for_their_own_tiers_only(start_pool):
    daemon = start_pool()
    for _ in range(2):
        assert "by fake and eager" in error(daemon, "decline", "op_error")["message"]
        assert "by eager" in error(daemon, "decline", "op_error", tiers=["eager"])["message"]
    assert workers(daemon)["runs"] == 2


@pytest.mark.parametrize("call", [["crash"], ["decline", "memory_cap"]])
def test_the_pools_failures_are_not_cached(start_pool, call):
    daemon = start_pool()
    assert error(daemon, *call) == error(daemon, *call)
    assert (workers(daemon)["runs"], stats(daemon)["cache"]["entries"]) == (2, 0)


def test_the_cache_keeps_to_its_memory_and_to_what_is_in_use(start_pool):
    daemon = start_pool("--cache-memory", "1M")
    for extra in range(1, 31):
        value(daemon, "text", 100_000)
        value(daemon, "text", 100_000 + extra)
    assert MIB // 2 < stats(daemon)["cache"]["bytes"] <= MIB
    assert workers(daemon)["runs"] == 31
    value(daemon, "text", 100_001)
    assert workers(daemon)["runs"] == 32


def test_the_cache_can_be_switched_off(start_pool):
    daemon = start_pool("--cache-memory", "0")
    assert value(daemon, "echo", 1) == value(daemon, "echo", 1) == 1
    assert workers(daemon)["runs"] == 2


def test_native_and_cached_answers_overtake_a_worker(start_pool, gate):
    daemon = start_pool()
    value(daemon, "echo", 1)
    with Peer(daemon.socket) as peer:
        occupy(daemon, peer, gate)
        peer.assert_served()
        assert peer.call("propagate", request("echo", 1))["outputs"] == [1]


def test_no_more_workers_start_than_permitted(start_pool, gate):
    daemon = start_pool("--workers", "3")
    with Peer(daemon.socket) as peer:
        for id in range(9):
            peer.send(frame("propagate", request("wait", str(gate), id), id=id))
        eventually(lambda: (now := workers(daemon))["running"] == 3 and now["queued"] == 6)
        gate.touch()
        answers = [peer.receive() for _ in range(9)]
    assert sorted((id, *reply["outputs"]) for id, _, reply in answers) == [(n, n) for n in range(9)]
    assert workers(daemon)["started"] == 3


def test_a_full_queue_answers_busy_and_the_backlog_delays_no_other_client(start_pool, gate):
    daemon = start_pool()
    never = str(gate.with_name("never"))
    with Peer(daemon.socket) as greedy, Peer(daemon.socket) as modest:
        occupy(daemon, greedy, gate)
        greedy.send(frame("propagate", request("echo", 0)))
        greedy.send(b"".join(frame("propagate", request("wait", never, n)) for n in range(256)))
        _, refusal, _ = greedy.receive()
        assert refusal["code"] == "busy" and "--workers" in refusal["message"]
        modest.send(frame("propagate", request("echo", "my turn")))
        eventually(lambda: workers(daemon)["queued"] == 257)
        gate.touch()
        assert modest.receive()[2]["outputs"] == ["my turn"]


def test_a_client_that_leaves_harms_nobody_and_its_queued_work_is_skipped(start_pool, gate):
    daemon = start_pool()
    with Peer(daemon.socket) as staying:
        with Peer(daemon.socket) as leaving:
            occupy(daemon, leaving, gate)
            leaving.send(frame("propagate", request("crash")))
            staying.send(frame("propagate", request("wait", str(gate), "opened")))
            eventually(lambda: (now := workers(daemon))["joined"] and now["queued"])
        gate.touch()
        assert staying.receive()[2]["outputs"] == ["opened"]
    eventually(lambda: stats(daemon)["memory"]["buffered_bytes"] == 0)
    assert (workers(daemon)["runs"], workers(daemon)["crashed"]) == (1, 0)


def test_an_op_is_logged_once_and_then_counted(start_pool):
    daemon = start_pool()
    for number in [1, 2, 3, 3]:
        value(daemon, "echo", number)
    (line,) = (line for line in daemon.log.read_text().splitlines() if "test.echo" in line)
    for fact in ["tier fake", "1234 input bytes", " ms", f"client pid {os.getpid()}"]:
        assert fact in line
    counted = stats(daemon)["fallbacks"]["test.echo.default"]
    assert counted.pop("run_microseconds") > 0
    assert counted == {"fake": 4, "eager": 0, "errors": 0, "runs": 3}


def test_the_line_has_the_inputs_bytes_even_after_a_crash(start_pool):
    daemon = start_pool()
    error(daemon, "crash", tensor(10, 10))
    assert "error worker_crashed, 400 input bytes" in daemon.log.read_text()


def test_made_up_names_share_one_line_and_one_counter(start_pool):
    daemon = start_pool()
    for number in range(5):
        assert error(daemon, f"decline.n{number}", "unknown_op")["code"] == "unknown_op"
    assert daemon.log.read_text().count("fell back") == 1
    assert {op: n["errors"] for op, n in stats(daemon)["fallbacks"].items()} == {"other": 5}


def test_an_error_carries_the_earlier_tiers_reason(start_pool):
    failure = error(start_pool(), "decline", "op_error")
    assert (failure["code"], failure["cause"]["code"]) == ("op_error", "unknown_op")


def test_c_rules_can_come_after_the_workers(start_pool):
    daemon = start_pool()
    with Peer(daemon.socket) as peer:
        reply = peer.call("propagate", mm() | {"tiers": ["fake", "native", "eager"]})
        assert reply == peer.call("propagate", mm())
    assert workers(daemon)["runs"] == 1


def test_processes_start_on_first_need_and_stop_when_idle(start_pool, gate):
    daemon = start_pool("--worker-idle", "0.02")
    with Peer(daemon.socket) as peer:
        peer.assert_served()
        assert peer.error("propagate", {"op": "aten.typo.default"})["code"] == "unknown_op"
        assert workers(daemon)["parent_pid"] is None
        processes = [occupy(daemon, peer, gate), workers(daemon)["parent_pid"]]
    gate.touch()
    eventually(lambda: all(map(is_gone, processes)))
    assert value(daemon, "pid") not in processes
    assert workers(daemon)["crashed"] == 0


def test_work_that_nobody_waits_for_is_stopped(start_pool, gate):
    daemon = start_pool("--worker-timeout", "600")
    with Peer(daemon.socket) as peer:
        pid = occupy(daemon, peer, gate)
        peer.send(frame("propagate", request("wait", str(gate), "queued"), id=2))
    assert value(daemon, "echo", "next") == "next"
    assert is_gone(pid) and workers(daemon)["crashed"] == 0


def test_but_not_while_another_client_waits_for_it(start_pool, gate):
    daemon = start_pool()
    with Peer(daemon.socket) as second:
        with Peer(daemon.socket) as first:
            pid = occupy(daemon, first, gate)
            second.send(frame("propagate", request("wait", str(gate), "opened")))
            eventually(lambda: workers(daemon)["joined"])
        os.kill(pid, signal.SIGUSR1)  # nor does a scheduler's warning stop it
        time.sleep(0.2)
        gate.touch()
        assert second.receive()[2]["outputs"] == ["opened"]
