"""`shardprop stats`, against a real daemon and against readings made for the test."""

import contextlib
import json
import os
import pty
import re
import socket
import subprocess
import threading

import msgpack
import pytest

from tests.daemon.wire import PATIENCE, mm


def row(page, name):
    """The cells of the line that starts or ends with this name."""
    rows = [re.split(r"\s{2,}", line.strip()) for line in page.splitlines()]
    (found,) = (cells for cells in rows if name in (cells[0], cells[-1]))
    found.remove(name)
    return found


def reading(serial, native=(0, 0, 0), nanoseconds=0, **fields):
    return {
        "requests": {"stats": serial},
        "uptime_seconds": 9000,
        "answers": {"native": sum(native)},
        "latency": {
            "bounds_microseconds": [2, 5000],
            "native": {"counts": native, "nanoseconds": nanoseconds},
        },
    } | fields


@pytest.fixture
def pages(shardprop):
    """Watches a daemon that gives these readings. For None it hangs up."""

    def serve(listener, readings):
        for result in readings:
            with listener.accept()[0] as connection:
                id = msgpack.unpackb(connection.recv(4096))[1]
                if result is not None:
                    connection.sendall(msgpack.packb([1, id, None, result]))

    def run(*readings):
        path = os.environ["XDG_RUNTIME_DIR"] + "/readings"
        with socket.create_server(path, family=socket.AF_UNIX) as listener:
            threading.Thread(target=serve, args=[listener, readings], daemon=True).start()
            done = shardprop(
                "stats", "--socket", path, "--interval", "0.05", "--count", str(len(readings))
            )
        os.unlink(path)
        assert done.returncode == 0, done.stderr
        return done.stdout.split("Uptime")[1:]

    return run


def test_a_real_daemon_as_text_and_as_json(shardprop, query, start_daemon):
    flags = ["--socket", start_daemon().socket]
    query([mm(1), mm(2), mm(-1)], flags)
    page = shardprop("stats", *flags).stdout
    assert (row(page, "native")[0], len(row(page, "native"))) == ("2", 4)
    assert (row(page, "fake"), row(page, "bad_request")) == (["0"], ["1"])
    assert "buffers 0 B of 256 MiB" in page and "per second" not in page

    lines = shardprop("stats", *flags, "--json", "--interval=0.01s", "--count=2").stdout
    first, second = map(json.loads, lines.splitlines())
    assert (first["answers"]["native"], first["errors"]["bad_request"]) == (2, 1)
    assert second["requests"]["stats"] == first["requests"]["stats"] + 1


def test_watching_gives_rates_and_the_latency_of_the_interval(pages):
    first, second, third = pages(
        reading(1, (1_000_000, 0, 0), 1_500_000_000),
        reading(2, (1_000_000, 98, 2), 301_500_000_000),
        reading(3, (1_000_000, 98, 2), 301_500_000_000),
    )
    assert first.split("\n")[0].strip() == "2.5 h"
    assert row(first, "native") == ["1,000,000", "1.5 us", "2 us", "2 us"]
    total, rate, *latency = row(second, "native")
    assert (total, latency) == ("1,000,100", ["3 s", "5 ms", "longer"])
    assert 0 < float(rate.replace(",", "")) <= 100 / 0.05
    assert row(third, "native") == ["1,000,100", "0"]


def test_watching_outlasts_a_restart_and_takes_no_rate_across_it(pages):
    shown = pages(reading(7), None, reading(8), reading(1), reading(2))
    assert ["per second" in page for page in shown] == [False, False, False, True]


def test_the_busiest_fallbacks_come_first_and_names_stay_text(pages):
    ops = {f"custom.op{n}": {"fake": n, "runs": 2, "run_microseconds": 3000} for n in range(12)}
    ops["custom.\x1b[2J\n"] = {"errors": 50}
    later = ops | {"custom.op1": {"fake": 2}}
    problem = {"problem": "no \x07 PyTorch", "sandbox": {"landlock": False, "seccomp": True}}
    first, second = pages(reading(1, fallbacks=ops, workers=problem), reading(2, fallbacks=later))
    assert re.findall(r"custom\.\S*", first)[:2] == [r"custom.\x1b[2J\x0a", "custom.op11"]
    assert row(first, "custom.op11") == ["11", "11", "0", "0", "2", "1.5 ms"]
    assert "and 3 more ops" in first and r"cannot start: no \x07 PyTorch" in first
    assert re.findall("not confined by (.*)", first) == ["landlock"]
    assert re.findall(r"custom\.\S*", second)[0] == "custom.op1"


@pytest.mark.parametrize(("flags", "clears"), [([], 0), (["--count=2", "--interval=.01"], 2)])
def test_only_watching_clears_a_terminal(build, daemon, flags, clears):
    screen, terminal = pty.openpty()
    command = [build / "shardprop", "stats", "--socket", daemon.socket, *flags]
    with subprocess.Popen(command, stdout=terminal) as process, open(screen, "rb", 0) as output:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while data := output.read(4096):
                shown += data
    assert process.wait(PATIENCE) == 0 and shown.count(b"\x1b[H") == clears


@pytest.mark.parametrize("flag", ["--interval=0", "--interval=soon", "--count=0", "--count=1.5"])
def test_a_bad_value_is_named(shardprop, flag):
    done = shardprop("stats", flag)
    assert done.returncode == 2 and f"{flag.split('=')[0]} needs" in done.stderr


def test_watching_does_not_wait_for_a_daemon_that_was_never_there(shardprop):
    done = shardprop("stats", "--watch")
    assert done.returncode == 1 and "no daemon listens" in done.stderr


def test_a_jobs_private_daemon_leaves_the_metrics_port_to_the_hosts(shardprop, build):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        variables = os.environ | {"SHARDPROP_METRICS": str(taken.getsockname()[1])}
        done = shardprop("run", "--", build / "shardprop", "stats", env=variables)
    assert done.returncode == 0 and "Uptime" in done.stdout, done.stderr
