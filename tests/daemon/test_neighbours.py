"""The daemon beside a trainer: what one client or one stuck pipe may cost the others."""

import fcntl
import os
import subprocess
import time
from pathlib import Path

import pytest

from tests.daemon.wire import MIB, Peer, eventually, frame, mm, stats, tensor

SPLIT = {"op": "aten.split.Tensor", "args": [tensor(262144), 1]}


def strided_pairs(sizes):
    first = [tensor(n, 64, placements=["_S(0,2)", "S(0)", "_S(1,2)", "S(1)"]) for n in sizes]
    second = [tensor(n, 64, placements=["S(1)", "_S(0,2)", "S(0)", "S(1)"]) for n in sizes]
    meshes = [{"shape": [2, 2, 2, 2]}]
    return {"op": "aten._foreach_add.List", "args": [first, second], "meshes": meshes}


def as_graph(request):
    return {"nodes": [{"name": "pieces", **request}]}


@pytest.mark.parametrize(
    ("method", "param"),
    [
        ("propagate", SPLIT),
        ("propagate", SPLIT | {"tiers": ["fake", "native"]}),
        ("propagate_graph", as_graph(SPLIT)),
    ],
    ids=["call", "later tier", "graph"],
)
def test_others_are_served_during_a_long_call(start_daemon, method, param):
    daemon = start_daemon("--fallback", "off", "--buffer-memory", "1G")
    with Peer(daemon.socket) as slow, Peer(daemon.socket) as quick:
        slow.send(frame(method, param))
        # Each reading that does not count the long call's answer was served before that.
        readings = 0
        while not quick.call("stats")["answers"]["native"]:
            readings += 1
        assert readings > 3
        result = slow.receive()[2]
        assert len(result.get("nodes", [result])[0]["outputs"]) == 262144


def test_a_clients_long_and_short_calls_are_all_answered_in_order(start_daemon):
    long = {"op": "aten.split.Tensor", "args": [tensor(30000), 1]}
    with Peer(start_daemon("--buffer-memory", "8M").socket) as peer:
        peer.send(b"".join(frame("propagate", [long, mm()][i % 2], id=i) for i in range(12)))
        counts = [
            (id, len(result["outputs"])) for id, _, result in (peer.receive() for _ in range(12))
        ]
    assert counts == [(i, [30000, 1][i % 2]) for i in range(12)]


def test_clients_may_leave_during_long_calls(start_daemon):
    daemon = start_daemon()
    for _ in range(8):
        with Peer(daemon.socket) as peer:
            peer.send(frame("propagate", SPLIT))
    eventually(lambda: stats(daemon)["connections"]["open"] == 1)
    assert stats(daemon)["memory"]["buffered_bytes"] == 0
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0


def test_explaining_equal_tensors_takes_one_search(daemon):
    with Peer(daemon.socket) as peer:
        one, many = (
            peer.call("propagate", strided_pairs([64] * count) | {"explain": True})["explain"]
            for count in (1, 6000)
        )
    assert len(many["collectives"]) == 6000 * len(one["collectives"]) > 0


@pytest.mark.parametrize(
    ("method", "param"),
    [
        ("propagate", SPLIT),
        ("propagate", mm() | {"_padding": "x" * 3 * MIB}),
        ("propagate_graph", as_graph(SPLIT)),
        ("propagate_graph", as_graph(mm()) | {"_padding": "x" * 3 * MIB}),
    ],
    ids=["reply", "request", "graph's answer", "graph"],
)
def test_what_can_never_fit_is_over_a_limit(start_daemon, method, param):
    with Peer(start_daemon("--buffer-memory", "4M").socket) as peer:
        error = peer.error(method, param)
        assert error["code"] == "limit" and "--buffer-memory" in error["message"]
        peer.assert_served()


def test_the_daemon_sleeps_between_calls_that_come_far_apart(start_daemon):
    daemon = start_daemon()

    def is_asleep():
        return Path(f"/proc/{daemon.process.pid}/stat").read_text().split()[2] == "S"

    asleep = 0
    with Peer(daemon.socket) as peer:
        for _ in range(100):
            time.sleep(0.002)
            peer.assert_served()
            time.sleep(0.0002)
            asleep += is_asleep()
    assert asleep > 50


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_log_that_nobody_reads_stops_nothing(build, start_daemon, tmp_path, log_format):
    folder = Path(start_daemon().socket).parent  # a path that is short enough
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\nseq -f '%0200g' 2000 >&2\n")
    python.chmod(0o755)
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    command = [
        build / "shardpropd",
        "--socket",
        "s",
        "--python",
        python,
        "--log-format",
        log_format,
    ]
    with subprocess.Popen(command, stderr=writer, cwd=folder) as daemon:
        try:
            os.read(reader, 1)
            with Peer(folder / "s") as peer:
                assert peer.error("propagate", {"op": "my.op.default"})["code"] == "unsupported"
                assert peer.call("stats")["dropped_log_lines"] > 1000
            assert os.get_blocking(writer)  # as the trainers that share it expect
            daemon.terminate()
            assert daemon.wait(60) == 0
        finally:
            daemon.kill()
            os.close(reader), os.close(writer)
