"""`shardprop bench` against the real daemon, and through a relay that spoils its answers."""

import contextlib
import json
import signal
import socket
import subprocess
import tempfile
import threading
import time

import msgpack
import pytest


def tensor(*size, **fields):
    return {"size": list(size), "dtype": "float32", **fields}


MM = {"op": "aten.mm.default", "args": [tensor(8, 16), tensor(16, 4)]}
BAD_MM = {"op": "aten.mm.default", "args": [tensor(8, 16), tensor(15, 4)]}
VIEW = {"op": "aten.view.default", "args": [tensor(2, 6, 5, stride=[30, 5, 1]), [12, 5]]}
CUSTOM = {"op": "mine.thing.default", "args": [tensor(3)]}


def lines(*requests):
    return "".join(json.dumps(request) + "\n" for request in requests)


@pytest.fixture
def bench(shardprop):
    def run(path, *flags, requests=None, status=0):
        file = ["-"] if requests else []
        done = shardprop("bench", "--socket", path, "--json", *flags, *file, input=requests or "")
        assert done.returncode == status, done.stderr
        report = json.loads(done.stdout)
        assert report["sent"] == report["answered"] + report["lost"]
        return report | {"stderr": done.stderr}

    return run


@pytest.fixture
def native(start_daemon):
    return start_daemon("--fallback", "off").socket


@pytest.fixture
def relay(native):
    """`spoil(number, request, answer)` gives the answers to send for each `propagate` call."""

    def serve(client, spoil, seen):
        with client, socket.socket(socket.AF_UNIX) as daemon, contextlib.suppress(OSError):
            daemon.connect(native)
            answers = msgpack.Unpacker(daemon.makefile("rb", 0), read_size=1 << 16)
            for call in msgpack.Unpacker(client.makefile("rb", 0), read_size=1 << 16):
                request = call[3][0] if call[3] else None
                if request:
                    seen.append(request)
                    call[3] = [request | {"tiers": ["native"]}]
                daemon.sendall(msgpack.packb(call))
                answer = next(answers)
                for sent in spoil(len(seen) - 1, request, answer) if request else [answer]:
                    client.sendall(msgpack.packb(sent))

    def accept(listener, *details):
        with contextlib.suppress(OSError):
            while True:
                client = listener.accept()[0]
                threading.Thread(target=serve, args=(client, *details), daemon=True).start()

    with contextlib.ExitStack() as stack:

        def start(spoil=lambda number, request, answer: [answer]):
            path = stack.enter_context(tempfile.TemporaryDirectory(prefix="sp-")) + "/socket"
            listener, seen = stack.enter_context(socket.socket(socket.AF_UNIX)), []
            listener.bind(path)
            listener.listen()
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=accept, args=(listener, spoil, seen), daemon=True).start()
            return path, seen

        yield start


def test_the_built_in_workload_is_all_native_and_all_varies(bench, shardprop, native):
    report = bench(native, "--count", "5k", "--connections", "7", "--depth", "9", "--vary")
    assert (report["right"], report["errors"]) == (5000, {})
    assert report["workload"]["varied"] == report["workload"]["requests"] > 20
    latency = report["latency_us"]["all"]
    assert 0 < latency["p50"] <= latency["p99"] <= latency["p99.9"] <= latency["max"]
    assert sum(band["count"] for band in report["histogram"]) == 5000
    assert 0 < report["daemon_bytes"]["start"] <= report["daemon_bytes"]["peak"]
    stats = json.loads(shardprop("stats", "--json", "--socket", native).stdout)
    assert stats["answers"]["native"] == 5000
    assert stats["connections"]["accepted"] > 7


def test_the_report_for_people(shardprop, native):
    done = shardprop("bench", "--socket", native, "--count", "10", "-", input=lines(MM, BAD_MM))
    for part in ("answers/s", "p99.9", "####", "10 right", "op_error", "MiB at the start"):
        assert part in done.stdout


def test_it_reads_what_query_reads_and_names_what_it_cannot(bench, native):
    text = (
        '\ufeff# mine\r\n{"op": "t", "args": [{"size": [2, 3], "dtype": "bf16"},]}\r\n{"op": !}\n'
    )
    report = bench(native, "--count", "4", requests=text + lines(BAD_MM))
    assert (report["workload"]["requests"], report["errors"]) == (2, {"op_error": 2})
    assert "line 3 is left out" in report["stderr"]


def test_varied_requests_are_valid_and_never_repeat(bench, relay):
    path, seen = relay()
    scalar = {"op": "aten.neg.default", "args": [tensor()]}
    report = bench(path, "--count", "60", "--vary", requests=lines(MM, VIEW, scalar))
    assert (report["right"], report["errors"], report["workload"]["varied"]) == (60, {}, 2)
    assert len({json.dumps(request) for request in seen}) == 41
    assert seen[7]["args"] == [tensor(2, 6, 15, stride=[90, 15, 1]), [12, 15]]


def test_a_share_goes_to_the_workers(bench, relay):
    path, seen = relay()
    report = bench(path, "--count", "200", "--fallback", "25%", requests=lines(MM, VIEW))
    fallbacks = [request["op"] for request in seen if request.get("tiers") == ["fake", "eager"]]
    assert 48 <= len(fallbacks) == report["latency_us"]["workers"]["count"] <= 52
    assert len(set(fallbacks)) == 2
    assert report["right"] == 200


def test_real_workers_agree_with_the_rules(bench, start_daemon):
    daemon = start_daemon("--workers", "1")
    report = bench(daemon.socket, "--count", "40", "--fallback", "1", "--vary")
    assert (report["right"], report["errors"]) == (40, {})


def with_size(answer, size):
    return [1, answer[1], None, {"outputs": [tensor(*size, stride=[4, 1], storage=-1)]}]


def with_error(answer, code):
    return [1, answer[1], {"code": code, "message": "no"}, None]


@pytest.mark.parametrize("fallback", ["0", "1"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda answer: [with_size(answer, [9, 4])],
        lambda answer: [with_error(answer, "op_error")],
        lambda answer: [with_error(answer, "made_up")],
        lambda answer: [[1, answer[1], None, None]],
        lambda answer: [answer, answer],
    ],
)
def test_one_wrong_answer_fails_the_run(bench, relay, spoil, fallback):
    path, _ = relay(lambda number, _, answer: spoil(answer) if number == 5 else [answer])
    report = bench(path, "--count", "20", "--fallback", fallback, requests=lines(MM), status=1)
    assert (report["wrong"], report["lost"]) == (1, 0)
    assert "request 5 is wrong" in report["stderr"] or "no request in flight" in report["stderr"]


@pytest.mark.parametrize(("fallback", "wrong"), [("0", 3), ("1", 0)])
def test_a_crashed_worker_excuses_only_requests_for_workers(bench, relay, fallback, wrong):
    path, _ = relay(lambda number, _, answer: [with_error(answer, "worker_crashed")])
    report = bench(path, "--count", "3", "--fallback", fallback, status=min(wrong, 1))
    assert (report["wrong"], report["errors"]) == (wrong, {"worker_crashed": 3})


def test_what_only_workers_know_is_compared_with_their_first_answer(bench, relay):
    path, _ = relay(lambda number, _, answer: [with_size(answer, [9 if number == 2 else 8, 4])])
    report = bench(path, "--count", "5", requests=lines(CUSTOM), status=1)
    assert (report["unchecked"], report["right"], report["wrong"]) == (1, 3, 1)


def test_a_lost_answer_fails_the_run(bench, relay):
    path, _ = relay(lambda number, _, answer: [])
    report = bench(path, "--count", "3", "--depth", "2", "--timeout", "10ms", status=1)
    assert report["lost"] == 3


def test_a_stall_counts_against_the_requests_that_it_holds_back(bench, relay):
    def stall(number, _, answer):
        time.sleep(0 if number else 0.3)
        return [answer]

    report = bench(relay(stall)[0], "--count", "50", "--rate", "1k")
    assert report["latency_us"]["all"]["p50"] > 250_000


def test_a_rate_is_not_exceeded_and_time_bounds_the_run(bench, native):
    report = bench(native, "--seconds", "250ms", "--rate", "100", "--depth", "8")
    assert report["sent"] + report["unsent"] == 25
    report = bench(native, "--seconds", "50ms", "--rate", "1000M")
    assert report["unsent"] > report["sent"]


@pytest.mark.parametrize("victim", ["bench", "daemon"])
def test_an_early_end_still_reports(build, shardprop, start_daemon, victim):
    daemon = start_daemon("--fallback", "off")
    flags = ["--socket", daemon.socket, "--json"]
    command = [build / "shardprop", "bench", *flags, "--seconds", "2m", "--rate", "200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tool:
        while not json.loads(shardprop("stats", *flags).stdout)["answers"]["native"]:
            assert tool.poll() is None
        tool.send_signal(signal.SIGINT) if victim == "bench" else daemon.process.kill()
        output, log = tool.communicate(timeout=60)
    assert json.loads(output)["sent"] > 0
    assert tool.returncode == (b"closed a connection" in log) == (victim == "daemon")


@pytest.mark.parametrize(
    "flags", ["--depth 0", "--depth 1.5", "--count x", "--fallback 5", "--rate nan", "--seconds -1"]
)
def test_a_bad_value_is_named(shardprop, flags):
    done = shardprop("bench", *flags.split())
    assert done.returncode == 2
    assert f"{flags.split()[0]} needs" in done.stderr


def test_no_daemon_and_no_requests_are_named(shardprop, native, tmp_path):
    assert "no daemon" in shardprop("bench").stderr
    assert "holds no request" in shardprop("bench", "--socket", native, "-").stderr
    done = shardprop("bench", "--socket", native, tmp_path / "absent")
    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot read" in done.stderr
