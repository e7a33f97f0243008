"""The HTTP port: what it shows, its health check, and clients that misbehave."""

import contextlib
import ctypes
import http.client
import os
import re
import resource
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import msgpack
import pytest

from tests.daemon.wire import (
    MIB,
    PATIENCE,
    Peer,
    assert_serving,
    eventually,
    mm,
    peak_resident_bytes,
    stats,
)
from tests.pool.asking import request, script

ROOT = Path(__file__).resolve().parents[2]
SERVING = re.compile(r"serving http://(.*):(\d+)/metrics")
QUOTED_OP = 'test.echo.é"} 1 \\'


@pytest.fixture
def start(start_daemon, tmp_path):
    """Starts a daemon with a free port, and with workers that need no PyTorch."""
    python = script(tmp_path / "python", sys.executable, "-S", ROOT / "tests/pool/stand_in.py")

    def run(address="0", **options):
        daemon = start_daemon("--metrics", address, "--python", python, **options)
        eventually(lambda: SERVING.search(daemon.log.read_text()))
        daemon.host, port = SERVING.search(daemon.log.read_text()).groups()
        daemon.port = int(port)
        return daemon

    return run


def get(port, path, method="GET", host="127.0.0.1"):
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=PATIENCE)) as client:
        client.request(method, path)
        response = client.getresponse()
        return response.status, response.read().decode()


def scrape(daemon):
    status, page = get(daemon.port, "/metrics")
    assert status == 200
    lines = [line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#")]
    samples = {name.removeprefix("shardprop_"): float(value) for name, value in lines}
    assert len(samples) == len(lines), "a series is there twice"
    return samples


def connect(daemon):
    return socket.create_connection(("127.0.0.1", daemon.port), PATIENCE)


def open_files(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


@pytest.fixture
def used(start):
    daemon = start()
    with Peer(daemon.socket) as peer:
        for _ in range(3):
            peer.assert_served()
        for _ in range(2):
            peer.call("propagate", request("echo", 1))
        peer.call("propagate", request("echo", 1, tiers=["eager"]))
        peer.call("propagate", {"op": QUOTED_OP, "args": [1]})
        peer.error("propagate", request("crash"))
        peer.error("propagate", mm(-1))
        peer.error("made up")
        peer.call("propagate", request("echo", 2))
    return daemon


def test_the_figures_are_those_of_the_calls(used):
    samples = scrape(used)
    expected = {
        'requests_total{method="propagate"}': 10,
        'requests_total{method="other"}': 1,
        'answers_total{tier="native"}': 3,
        'answers_total{tier="fake"}': 4,
        'answers_total{tier="eager"}': 1,
        'errors_total{code="bad_request"}': 2,
        'errors_total{code="worker_crashed"}': 1,
        'errors_total{code="timeout"}': 0,
        'request_duration_seconds_count{result="native"}': 3,
        'request_duration_seconds_count{result="fake"}': 4,
        'request_duration_seconds_bucket{result="error",le="+Inf"}': 2,
        'fallbacks_total{op="test.echo.default",result="fake"}': 3,
        'fallbacks_total{op="test.crash.default",result="error"}': 1,
        r'fallbacks_total{op="test.echo.é\"} 1 \\",result="fake"}': 1,
        'fallback_runs_total{op="test.echo.default"}': 3,
        "cache_hits_total": 1,
        "cache_limit_bytes": 64 * MIB,
        "buffer_limit_bytes": 256 * MIB,
        "workers_limit": 2,
        "workers_failing": 0,
        "worker_crashes_total": stats(used)["workers"]["crashed"],
    }
    assert {name: samples[name] for name in expected} == expected
    assert samples["workers"] >= 1
    for name in ["resident_bytes", "worker_parent_bytes", "largest_worker_bytes"]:
        assert samples[name] > MIB


def test_corrections_are_counted_by_kind(start):
    daemon, x = start(), {"size": [4, 4], "dtype": "float32", "placements": ["S(0)"]}
    with Peer(daemon.socket) as peer:
        for op, args in [("mse_loss", [x | {"size": [3]}] * 2)] * 2 + [("_pdist_forward", [x])]:
            call = {"op": f"aten.{op}.default", "args": args, "meshes": [{"shape": [2]}]}
            peer.call("propagate", call)
    counts = {"fault": 2, "replicated": 1, "refusal": 0}
    assert stats(daemon)["corrections"].items() >= counts.items()
    samples = scrape(daemon)
    assert {kind: samples[f'corrections_total{{kind="{kind}"}}'] for kind in counts} == counts


def test_a_calls_time_is_in_its_bucket(start):
    daemon = start()
    with Peer(daemon.socket) as peer:
        peer.assert_served()
        peer.call("propagate", request("echo", 1))
    samples = scrape(daemon)
    for result in ["native", "fake"]:
        seconds = samples[f'request_duration_seconds_sum{{result="{result}"}}']
        buckets = {
            float(found[1]): count
            for name, count in samples.items()
            if (found := re.search(f'_bucket{{result="{result}",le="(.*)"', name))
        }
        assert seconds > 0 and len(buckets) == 25
        assert buckets == {bound: seconds <= bound for bound in buckets}


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool; ./dev test gets it")
def test_promtool_accepts_the_page(used):
    page = get(used.port, "/metrics")[1].encode()
    done = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_the_manual_lists_every_metric(start):
    served = set(re.findall(r"# TYPE shardprop_(\w+)", get(start().port, "/metrics")[1]))
    manual = (ROOT / "docs/monitoring.md").read_text().split("\n## Metrics")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.*?) \|", manual, re.MULTILINE)
    assert set(re.findall(r"`(\w+)", " ".join(rows))) == served


def test_clients_cannot_add_labels_without_end_or_forge_a_line(start):
    daemon = start()
    hostile = [b"test.echo.\nshardprop_forged 1", b"test.echo.\x1b[2J", b"test.echo.\0"]
    hostile += [b"test.echo.\xfe", b"test.echo.\xff", b"test.echo." + b"x" * 200]
    names = [name.decode(errors="surrogateescape") for name in hostile]
    names += [f"test.echo.n{number}" for number in range(1100)]
    with Peer(daemon.socket) as peer:
        for name in names:
            call = [0, 1, "propagate", [{"op": name, "args": [1]}]]
            peer.send(msgpack.packb(call, unicode_errors="surrogateescape"))
            peer.receive()
    ops = {found[1] for name in scrape(daemon) if (found := re.search('op="(.*?)"', name))}
    assert len(ops) <= 1025 and "other" in ops
    assert all(re.fullmatch(r"other|test\.echo\.n\d+", op) for op in ops)
    assert all(line.startswith("shardpropd: ") for line in daemon.log.read_text().splitlines())
    assert "\x1b" not in daemon.log.read_text()


def test_paths_and_methods(start):
    daemon = start()
    assert daemon.host == "127.0.0.1"
    assert get(daemon.port, "/healthz?verbose") == (200, "ok\n")
    assert get(daemon.port, "/<script>") == (404, "shardpropd serves /metrics and /healthz\n")
    assert get(daemon.port, "/metrics", "POST")[0] in (405, 501)
    with connect(daemon) as client:
        client.sendall(b"HEAD /metrics HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        head, body = client.makefile("rb").read().split(b"\r\n\r\n")
    assert b" 200 " in head and b"version=0.0.4" in head and b"keep-alive" not in head
    assert body == b""


def test_a_host_by_name(start):
    daemon = start("localhost:0")
    assert daemon.host in ("127.0.0.1", "[::1]")
    assert get(daemon.port, "/healthz", host=daemon.host.strip("[]"))[0] == 200


@pytest.mark.parametrize("address", ["", ":9464", "65536", "-1", "::1:9464", "localhost", "1:2x"])
def test_a_bad_address_is_named(build, address):
    command = [build / "shardpropd", "--metrics", address]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 2 and "--metrics needs a port or an address" in done.stderr


def test_a_port_in_use_is_an_error_and_one_that_was_given_up_is_not(start, build):
    first = start()
    assert get(first.port, "/healthz")[0] == 200
    command = [build / "shardpropd", "--socket", f"{first.socket}2"]
    variables = os.environ | {"SHARDPROP_METRICS": str(first.port)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1 and f"127.0.0.1:{first.port}: Address already in use" in done.stderr
    assert not os.path.exists(f"{first.socket}2")

    with connect(first):
        first.process.terminate()
        assert first.process.wait(PATIENCE) == 0
    assert get(start(str(first.port)).port, "/healthz")[0] == 200


def test_the_health_check_fails_while_the_loop_is_stuck(start):
    daemon = start()
    seize, interrupt, detach = 0x4206, 0x4207, 17
    ptrace = ctypes.CDLL(None).ptrace  # stops one thread, unlike a signal
    if ptrace(seize, daemon.process.pid, None, None) or ptrace(
        interrupt, daemon.process.pid, None, None
    ):
        pytest.skip("this process may not trace its child")
    os.waitpid(daemon.process.pid, 0)
    assert get(daemon.port, "/healthz") == (503, "the daemon is not answering\n")
    assert get(daemon.port, "/metrics")[0] == 503
    ptrace(detach, daemon.process.pid, None, None)
    eventually(lambda: get(daemon.port, "/healthz")[0] == 200)


def test_scrapes_leave_no_file_open(start):
    daemon = start()
    before = open_files(daemon)
    for _ in range(50):
        scrape(daemon)
    eventually(lambda: open_files(daemon) <= before)


def test_idle_clients_are_few_at_a_time_and_lock_nobody_out(start):
    daemon = start()
    assert_serving(daemon)
    before = open_files(daemon)
    with contextlib.ExitStack() as stack:
        for _ in range(900):
            stack.enter_context(connect(daemon)).sendall(b"GET /metrics HTTP/1.1\r\nX: ")
        assert_serving(daemon)
        assert get(daemon.port, "/healthz")[0] == 200
        assert open_files(daemon) <= before + 32


def test_a_client_that_trickles_is_cut_off(start):
    with connect(start()) as client, contextlib.suppress(ConnectionError):
        client.sendall(b"GET /metrics HTTP/1.1\r\nX: ")
        for _ in range(2 * PATIENCE):
            if select.select([client], [], [], 0.5)[0]:
                break
            client.sendall(b"x")
        assert client.recv(1, socket.MSG_DONTWAIT) == b""


@pytest.mark.memory
@pytest.mark.parametrize(
    ("opening", "repeated"),
    [
        (b"GET /", b"x"),
        (b"GET /metrics HTTP/1.1\r\n", b"X: y\r\n"),
        (b"GET /metrics HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n", b"x"),
        (b"GET /metrics HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", b"0"),
        (b"GET /metrics HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", b"\r\n"),
        (b"", b"GET /metrics HTTP/1.1\r\n\r\n"),
        (b"", bytes(range(256))),
    ],
    ids=["path", "headers", "body", "chunk", "blank lines", "pipelined", "junk"],
)
def test_an_endless_request_is_not_read(start, opening, repeated):
    daemon = start()
    scrape(daemon)
    before = peak_resident_bytes(daemon)
    with connect(daemon) as client, pytest.raises((ConnectionError, TimeoutError)):
        client.settimeout(0.3)
        client.sendall(opening)
        for _ in range(64):
            client.sendall(repeated * (MIB // len(repeated)))
    assert get(daemon.port, "/healthz")[0] == 200
    assert peak_resident_bytes(daemon) - before < 8 * MIB


def test_the_port_recovers_once_there_are_file_descriptors_again(start):
    daemon = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)))
    with contextlib.ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(Peer(daemon.socket))
        eventually(lambda: "out of file descriptors" in daemon.log.read_text())
        client = connect(daemon)
        client.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
    with client:
        assert client.recv(12) == b"HTTP/1.1 200"
