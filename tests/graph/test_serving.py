"""A large graph in a daemon that has other things to do."""

import fcntl
import functools
import signal
import termios

import pytest

from tests.daemon.wire import PATIENCE, Peer, assert_serving, eventually, frame, mm, stats
from tests.graph.building import chain, graph, node, ref, tensor

NODES = 30_000


@functools.cache
def large_call():
    return frame("propagate_graph", chain(NODES))


def running(daemon):
    return stats(daemon)["graphs"]["running"]


def start(peer):
    """Returns once the graph is under way: the call after it has overtaken it."""
    peer.send(large_call() + frame("stats", id=2))
    id, _, report = peer.receive()
    assert (id, report["graphs"]["running"]) == (2, 1)
    return report


def test_other_calls_overtake_it_and_it_is_counted(start_daemon):
    daemon = start_daemon("--fallback", "off")
    with Peer(daemon.socket) as peer:
        assert start(peer)["memory"]["buffered_bytes"] > len(large_call())
        _, error, plan = peer.receive()
    assert (error, len(plan["nodes"])) == (None, NODES)
    report = stats(daemon)
    assert report["graphs"] == {"answered": 1, "nodes": NODES, "running": 0}
    assert (report["answers"]["native"], report["requests"]["propagate_graph"]) == (NODES, 1)
    eventually(lambda: stats(daemon)["memory"]["buffered_bytes"] == 0)


def test_a_small_graph_overtakes_it(daemon):
    with Peer(daemon.socket) as peer:
        peer.send(large_call() + frame("propagate_graph", chain(1000), id=2))
        assert peer.receive()[:2] == (2, None)


def test_a_client_that_leaves_stops_it(start_daemon):
    daemon = start_daemon("--fallback", "off")
    with Peer(daemon.socket) as peer:
        # The daemon reads the call's end only when the client has gone.
        peer.send(large_call()[:-1])
        eventually(lambda: not any(fcntl.ioctl(peer.socket, termios.TIOCOUTQ, bytes(4))))
        daemon.process.send_signal(signal.SIGSTOP)
        eventually(lambda: is_stopped(daemon))
        peer.send(large_call()[-1:])
    daemon.process.send_signal(signal.SIGCONT)
    eventually(lambda: stats(daemon)["requests"]["propagate_graph"] and not running(daemon))
    assert stats(daemon)["graphs"]["nodes"] < NODES


def is_stopped(daemon):
    with open(f"/proc/{daemon.process.pid}/stat") as status:
        return status.read().split()[2] == "T"


def test_sigterm_lets_it_finish(start_daemon):
    daemon = start_daemon("--fallback", "off")
    with Peer(daemon.socket) as peer:
        start(peer)
        daemon.process.terminate()
        _, error, plan = peer.receive()
    assert (error, len(plan["nodes"])) == (None, NODES)
    assert daemon.process.wait(PATIENCE) == 0


def test_a_second_signal_does_not_wait_for_it(start_daemon):
    daemon = start_daemon("--fallback", "off")
    with Peer(daemon.socket) as peer:
        start(peer)
        daemon.process.terminate()
        daemon.process.send_signal(signal.SIGINT)
        assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("memory", "code", "words"),
    [("64M", "limit", "--buffer-memory"), ("2G", "limit", "over 256 MiB")],
)
def test_a_small_graph_cannot_take_all_memory(start_daemon, memory, code, words):
    daemon = start_daemon("--fallback", "off", "--buffer-memory", memory)
    inputs = {"x": tensor(4000, *[1] * 63)}
    nodes = [node(f"{i}", "unbind.int", ref("x")) for i in range(1000)]
    with Peer(daemon.socket) as peer:
        error = peer.error("propagate_graph", graph(inputs, *nodes))
        assert (error["code"], words in error["message"]) == (code, True)
        peer.call("propagate", mm())
    assert stats(daemon)["memory"]["buffered_bytes"] == 0
    assert_serving(daemon)


def test_a_node_that_needs_a_worker_says_so(start_daemon):
    sample = graph({"x": tensor({"symbol": "n"}, 2)}, node("t", "t", ref("x")))
    with Peer(start_daemon("--fallback", "off").socket) as peer:
        error = peer.error("propagate_graph", sample)
    assert (error["node"], error["cause"]["code"]) == ("t", "unsupported")
    assert "--fallback off" in error["message"]
