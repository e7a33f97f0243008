"""The units, and the daemon's side of socket activation and readiness."""

import contextlib
import ctypes
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.conftest import BUILD, ROOT
from tests.daemon.wire import PATIENCE, Peer, assert_serving, eventually, frame, mm
from tests.install.using import NEEDS_A_WORKER, output, serving

UNITS = ROOT / "deploy/systemd"
DAEMON = BUILD / "shardpropd"
LANDLOCK_CREATE_RULESET, ASK_VERSION = 444, 1


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="sp-") as name:
        yield Path(name)


@contextlib.contextmanager
def bound(address, kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_UNIX, kind) as made:
        made.bind(str(address))
        yield made


@pytest.fixture
def manager(folder):
    """Where notifications arrive."""
    with bound(folder / "notify", socket.SOCK_DGRAM) as made:
        made.settimeout(PATIENCE)
        yield made


@contextlib.contextmanager
def activator(path, *arguments):
    command = ["systemd-socket-activate", "--listen", path, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Listening on")
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def given_socket(passed, count=1):
    """Starts the daemon as systemd does, which unlike the activator keeps the socket."""
    script = f'LISTEN_PID=$$ LISTEN_FDS={count} exec "$0" 3<&0 </dev/null'
    command = ["sh", "-c", script, DAEMON]
    with subprocess.Popen(command, stdin=passed, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    for unit in UNITS.iterdir():
        text = unit.read_text().replace("/opt/shardprop/bin/shardpropd", f'"{DAEMON}"')
        (tmp_path / unit.name).write_text(text)
    command = ["systemd-analyze", "verify", *tmp_path.iterdir()]
    finished = subprocess.run(command, capture_output=True, text=True)
    # A misspelt key is only a warning, and so are the faults of the machine's other units.
    assert finished.returncode == 0 and "shardprop" not in finished.stderr, finished.stderr


def test_the_first_client_starts_the_daemon(folder, manager):
    path, notify = folder / "socket", f"--setenv=NOTIFY_SOCKET={manager.getsockname()}"
    with activator(path, notify, DAEMON, "--socket", folder / "unused") as process:
        assert Path(f"/proc/{process.pid}/exe").resolve() != DAEMON
        reply = output(BUILD / "shardprop", "stats", "--json", "--socket", path)
        assert "uptime_seconds" in reply
        assert manager.recv(99) == b"READY=1"
        assert not (folder / "unused").exists()
        process.terminate()
        assert manager.recv(99) == b"STOPPING=1"
        assert process.wait(PATIENCE) == 0
        assert f"listening on {path}" in process.stderr.read()


def test_a_client_that_comes_between_two_daemons_is_answered_by_the_second(folder):
    with bound(folder / "socket") as listener:
        listener.listen()
        with given_socket(listener) as first, Peer(folder / "socket") as peer:
            peer.assert_served()
            first.terminate()
            assert first.wait(PATIENCE) == 0
        with Peer(folder / "socket") as peer:
            peer.send(frame("propagate", mm()))
            with given_socket(listener):
                assert peer.receive()[2]["outputs"][0]["size"] == [8, 32]


@pytest.mark.parametrize("fault", ["datagram", "accepted", "abstract", "tcp", "two"])
def test_a_socket_of_the_wrong_kind_is_refused(folder, fault):
    kind = socket.SOCK_DGRAM if fault == "datagram" else socket.SOCK_STREAM
    address = {"abstract": f"\0{folder}", "tcp": ("127.0.0.1", 0)}.get(fault, f"{folder}/socket")
    with socket.socket(socket.AF_INET if fault == "tcp" else socket.AF_UNIX, kind) as passed:
        passed.bind(address)
        if fault not in ("datagram", "accepted"):
            passed.listen()
        with given_socket(passed, 2 if fault == "two" else 1) as process:
            assert process.wait(PATIENCE) == 1
            assert "needs exactly one ListenStream=" in process.stderr.read()


def test_sockets_meant_for_another_process_are_ignored():
    with serving(DAEMON, LISTEN_PID=str(os.getpid()), LISTEN_FDS="1") as daemon:
        assert_serving(daemon)


def test_it_is_ready_only_once_it_listens(folder):
    with bound(f"\0{folder}", socket.SOCK_DGRAM) as manager:
        manager.settimeout(PATIENCE)
        environment = {"NOTIFY_SOCKET": f"@{folder}"}
        failed = subprocess.run([DAEMON, "--socket", folder / "no/socket"], env=environment)
        assert failed.returncode == 1
        with serving(DAEMON, **environment) as daemon:
            assert manager.recv(99) == b"READY=1"
            daemon.process.terminate()
            assert manager.recv(99) == b"STOPPING=1"  # so the one that failed said nothing


def test_an_absent_manager_costs_only_a_log_line(folder):
    with serving(DAEMON, NOTIFY_SOCKET=f"{folder}/absent") as daemon:
        assert_serving(daemon)
        eventually(lambda: "cannot send READY=1" in daemon.log.read_text())


def test_a_private_daemon_does_not_speak_for_the_service_that_it_runs_in(manager):
    environment = os.environ | {"NOTIFY_SOCKET": manager.getsockname()}
    output(BUILD / "shardprop", "run", "--", BUILD / "shardprop", "stats", env=environment)
    manager.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.recv(99)


def system_calls(names):
    for name in names:
        if name.startswith("@"):
            members = output("systemd-analyze", "syscall-filter", name)
            yield from system_calls(re.findall(r"^ +([@\w-]+)$", members, re.MULTILINE))
        else:
            yield name


def test_workers_keep_their_whole_sandbox_under_the_units_filter(folder):
    unit = (UNITS / "shardprop.service").read_text()
    listed = " ".join(re.findall(r"^SystemCallFilter=(.*)", unit, re.MULTILINE)).split()
    allowed = ",".join(system_calls(["@default", *listed]))
    filtered = [sys.executable, Path(__file__).with_name("filtered.py"), allowed]
    with (
        activator(folder / "socket", *filtered, DAEMON, "--python", sys.executable) as process,
        Peer(folder / "socket") as peer,
    ):
        peer.socket.settimeout(10 * PATIENCE)
        assert peer.call("propagate", NEEDS_A_WORKER)["tier"] == "eager"
        assert "Seccomp:\t2" in Path(f"/proc/{process.pid}/status").read_text()
        layers = peer.call("stats")["workers"]["sandbox"]
    has_landlock = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, ASK_VERSION) > 0
    assert layers == dict.fromkeys(layers, True) | {"landlock": has_landlock}
