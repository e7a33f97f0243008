"""Workers that die, hang, grow or talk nonsense, and daemons that stop or have no PyTorch."""

import os
import signal
import sys
import time

import msgpack
import pytest

from tests.daemon.wire import MIB, PATIENCE, Peer, assert_serving, eventually, frame, mm, tensor
from tests.pool.asking import error, is_gone, occupy, request, script, value, workers


def answer(serial=1, failure=None, reply=None):
    return msgpack.packb([1, serial, failure, [reply, 0, 0, False]]).hex()


GOOD = {"outputs": [], "tier": "fake"}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (["crash"], "signal 11"),
        (["leave"], "status 3"),
        (["garble", "c1c1c1"], "garbled"),
        (["garble", "ddffffffff"], "garbled"),  # a list of four billion
        (["garble", answer()], "garbled"),
        (["garble", answer(serial=2, reply=GOOD)], "garbled"),
        (["garble", answer(reply=GOOD) * 2], "garbled"),
        (["garble", answer(reply=GOOD | {"tier": "native"})], "garbled"),
        (["garble", answer(failure={"code": "new", "message": ""})], "garbled"),
    ],
)
def test_a_broken_worker_fails_only_its_own_request(start_pool, call, words):
    daemon = start_pool()
    with Peer(daemon.socket) as peer:
        peer.send(frame("propagate", request(*call)) + frame("propagate", request("echo", 7)))
        (_, failure, _), (_, _, reply) = peer.receive(), peer.receive()
    assert failure["code"] == "worker_crashed" and words in failure["message"]
    assert reply["outputs"] == [7]
    assert workers(daemon)["crashed"] == 1


def test_a_killed_worker_leaves_its_neighbour_alone(start_pool, gate):
    daemon = start_pool("--workers", "2")
    with Peer(daemon.socket) as victim, Peer(daemon.socket) as neighbour:
        pid = occupy(daemon, victim, gate)
        neighbour.send(frame("propagate", request("wait", str(gate), "unharmed")))
        eventually(lambda: len(workers(daemon)["pids"]) == 2)
        os.kill(pid, signal.SIGKILL)
        _, failure, _ = victim.receive()
        assert failure["code"] == "worker_crashed" and "signal 9" in failure["message"]
        gate.touch()
        assert neighbour.receive()[2]["outputs"] == ["unharmed"]


def test_a_worker_killed_while_idle_costs_no_request(start_pool):
    daemon = start_pool()
    for turn in range(5):
        pid = value(daemon, "pid", turn)
        os.kill(pid, signal.SIGKILL)
        eventually(lambda pid=pid: is_gone(pid))
    assert (workers(daemon)["started"], workers(daemon)["crashed"]) == (5, 0)


def test_a_hanging_worker_is_killed(start_pool, gate):
    daemon = start_pool("--worker-timeout", "1.5")
    pid = value(daemon, "pid")
    failure = error(daemon, "wait", str(gate), "opened")
    assert failure["code"] == "timeout" and "--worker-timeout" in failure["message"]
    eventually(lambda: is_gone(pid))
    gate.touch()
    assert value(daemon, "wait", str(gate), "opened") == "opened"


def test_restarts_back_off_and_crashes_do_not_flood_the_log(start_pool):
    daemon = start_pool()
    start = time.monotonic()
    for _ in range(7):
        assert error(daemon, "crash")["code"] == "worker_crashed"
    elapsed = time.monotonic() - start
    assert elapsed > 0.6  # 10 ms, doubled five times
    assert daemon.log.read_text().count("signal 11") <= 1 + elapsed // 9


@pytest.mark.parametrize("blocked", [set(), signal.valid_signals()], ids=["plain", "as under run"])
def test_a_killed_parent_is_replaced(start_pool, blocked):
    daemon = start_pool(preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, blocked))
    value(daemon, "pid")
    worker, parent = workers(daemon)["pids"][0], workers(daemon)["parent_pid"]
    os.kill(parent, signal.SIGKILL)
    eventually(lambda: is_gone(worker) and workers(daemon)["parent_pid"] is None)
    assert value(daemon, "pid", "again") != worker


def test_a_request_that_grows_past_the_cap(start_pool):
    daemon = start_pool("--worker-memory", "32M")
    failure = error(daemon, "fill", 256 * MIB)
    assert failure["code"] == "memory_cap" and "--worker-memory" in failure["message"]
    assert value(daemon, "keep", 24 * MIB)


def test_inputs_beyond_the_cap_need_no_worker_to_be_refused(start_pool):
    daemon = start_pool("--worker-memory", "64M")
    halves = [tensor(10 * MIB, storage=1, storage_offset=offset) for offset in (0, 10 * MIB)]
    failure = error(daemon, "echo", [*halves, tensor(1000, 1000, stride=[0, 1])], tiers=["eager"])
    assert failure["code"] == "memory_cap"
    assert f"{80 * MIB + 4000} bytes" in failure["message"]
    assert "--worker-memory" in failure["message"]
    assert workers(daemon)["parent_pid"] is None


def test_a_worker_that_keeps_memory_is_replaced(start_pool):
    daemon = start_pool("--worker-memory", "64M")
    assert len({value(daemon, "keep", 40 * MIB + n) for n in range(3)}) == 3


def test_a_reply_beyond_the_protocols_limit(start_pool):
    daemon = start_pool()
    assert error(daemon, "text", 17 * MIB)["code"] == "limit"
    assert value(daemon, "text", MIB) == "x" * MIB


def test_sigterm_still_answers_the_requests_in_flight(start_pool, gate):
    daemon = start_pool()
    with Peer(daemon.socket) as peer:
        processes = [occupy(daemon, peer, gate), workers(daemon)["parent_pid"]]
        peer.send(frame("propagate", request("echo", "queued")))
        daemon.process.terminate()
        time.sleep(5.5)  # longer than clients get to read their answers
        gate.touch()
        assert [reply["outputs"] for _, _, reply in peer.answers()] == [["opened"], ["queued"]]
    assert daemon.process.wait(PATIENCE) == 0
    eventually(lambda: all(map(is_gone, processes)))


def test_a_second_signal_answers_busy(start_pool, gate):
    daemon = start_pool()
    with Peer(daemon.socket) as peer:
        occupy(daemon, peer, gate)
        peer.send(frame("propagate", request("echo", "queued")))
        eventually(lambda: workers(daemon)["queued"])
        daemon.process.terminate()
        eventually(lambda: "stopping" in daemon.log.read_text())
        daemon.process.terminate()
        assert [failure["code"] for _, failure, _ in peer.answers()] == ["busy", "busy"]
    assert daemon.process.wait(PATIENCE) == 0


def test_workers_die_with_a_killed_daemon(start_pool, gate):
    daemon = start_pool()
    with Peer(daemon.socket) as peer:
        processes = [occupy(daemon, peer, gate), workers(daemon)["parent_pid"]]
        daemon.process.kill()
    eventually(lambda: all(map(is_gone, processes)))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (None, "no such file"),
        (["false"], "exited with status 1"),
        ([sys.executable, "-S", "-E"], "has no PyTorch; --python"),
    ],
)
def test_without_python_or_pytorch_c_rules_still_serve(start_daemon, tmp_path, command, words):
    python = tmp_path / "python"
    daemon = start_daemon("--python", script(python, *command) if command else python)
    with Peer(daemon.socket) as peer:
        for rows in range(1, 4):
            failure = peer.error("propagate", mm(rows) | {"tiers": ["fake"]})
            assert failure["code"] == "unsupported" and words in failure["message"]
        assert peer.call("propagate", mm() | {"tiers": ["fake", "native"]})["tier"] == "native"
    assert_serving(daemon)
    assert words in workers(daemon)["problem"]
    assert daemon.log.read_text().count(words) == 1


def test_workers_start_once_the_fault_is_mended(start_pool, tmp_path):
    daemon = start_pool("--worker-import", "my_ops", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "No module named 'my_ops'" in error(daemon, "echo", 1)["message"]
    (tmp_path / "my_ops.py").touch()
    with Peer(daemon.socket) as peer:
        eventually(lambda: peer.send(frame("propagate", request("echo", 1))) or peer.receive()[2])
    assert workers(daemon)["problem"] is None
