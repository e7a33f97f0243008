"""Starting and stopping: flags, the socket's file, and signals."""

import contextlib
import os
import signal
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.daemon.wire import PATIENCE, Peer, assert_serving, eventually, frame, mm, stats


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory(prefix="sp-") as folder:
        yield Path(folder, "shardprop.sock")


@pytest.fixture
def launch(build):
    """Starts the daemon with no flags but those given."""
    with contextlib.ExitStack() as stack:

        def start(*flags, **variables):
            process = subprocess.Popen(
                [build / "shardpropd", *flags],
                env=os.environ | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def assert_listening(process, path):
    assert process.stderr.readline() == f"shardpropd: listening on {path}\n"
    with Peer(path) as peer:
        peer.assert_served()


def assert_refused(process, status, words):
    assert words in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == status


def test_version_and_help(launch):
    assert launch("--version").communicate()[0].startswith("shardpropd 0.")
    assert "--socket PATH  [SHARDPROP_SOCKET]" in launch("--help").communicate()[0]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--sokcet", "x"], "--sokcet"),
        (["--socket"], "--socket"),
        (["--socket", ""], "--socket needs a path"),
        (["serve"], 'unexpected argument "serve"'),
        (["--buffer-memory", "lots"], "--buffer-memory needs a size"),
        (["--buffer-memory", "256"], "at least 1M"),
        (["--buffer-memory", "-1G"], "at least 1M"),
        (["--socket-group", "0"], "needs --socket"),
    ],
)
def test_a_bad_flag_is_named(launch, flags, words):
    assert_refused(launch(*flags), 2, words)


def test_a_bad_variable_is_named(launch):
    assert_refused(launch(SHARDPROP_BUFFER_MEMORY="1X"), 2, "SHARDPROP_BUFFER_MEMORY needs")


@pytest.mark.parametrize("size", ["1G", "1.5g", "512Mi", "512 MiB", "64MB", "2097152"])
def test_sizes_as_people_write_them(launch, path, size):
    assert_listening(launch("--socket", path, "--buffer-memory", size), path)


def test_the_flag_goes_before_the_variable_and_that_before_the_runtime_folder(launch, path):
    by_flag, by_variable = path.with_name("flag"), path.with_name("variable")
    variables = {"XDG_RUNTIME_DIR": str(path.parent), "SHARDPROP_SOCKET": str(by_variable)}
    assert_listening(launch("--socket", by_flag, **variables), by_flag)
    assert_listening(launch(**variables), by_variable)
    assert_listening(launch(**variables | {"SHARDPROP_SOCKET": ""}), path)


def test_the_socket_is_private_whatever_the_umask(start_daemon):
    assert stat.S_IMODE(os.stat(start_daemon(umask=0).socket).st_mode) == 0o600


def test_a_group_can_be_let_in(start_daemon):
    group = 4321 if os.geteuid() == 0 else [os.getegid(), *os.getgroups()][-1]
    file = os.stat(start_daemon("--socket-group", str(group), umask=0o077).socket)
    assert (stat.S_IMODE(file.st_mode), file.st_gid) == (0o660, group)


def test_an_unknown_group(launch, path):
    assert_refused(launch("--socket", path, "--socket-group", "no-such"), 1, 'no group "no-such"')
    assert not path.exists()


def test_a_stale_socket_is_replaced_by_exactly_one_daemon(launch, path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    rivals = [launch("--socket", path) for _ in range(6)]
    lines = [rival.stderr.readline() for rival in rivals]
    assert sum(f"listening on {path}" in line for line in lines) == 1
    assert sum("another process is listening" in line for line in lines) == 5
    with Peer(path) as peer:
        peer.assert_served()


def test_a_live_socket_is_left_alone(launch, daemon):
    assert_refused(launch("--socket", daemon.socket), 1, "another process is listening")
    assert_serving(daemon)


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("nowhere")])
def test_any_other_file_is_left_alone(launch, path, make):
    make(path)
    before = path.lstat()
    assert_refused(launch("--socket", path), 1, "is not a socket")
    assert path.lstat() == before


def test_a_path_that_is_too_long(launch, path):
    longest = path.with_name("s" * (106 - len(str(path.parent))))
    assert_refused(launch("--socket", f"{longest}s"), 1, "107")
    assert not any(path.parent.iterdir())
    assert_listening(launch("--socket", longest), longest)


def test_a_missing_folder_and_a_path_that_tries_to_forge_a_log_line(launch, path):
    process = launch("--socket", path.parent / "a\nb" / "socket")
    assert_refused(process, 1, "a\\x0ab/socket: its folder does not exist\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_the_calls_in_flight(start_daemon, number):
    daemon = start_daemon()
    call = frame("propagate", mm())
    with Peer(daemon.socket) as idle, Peer(daemon.socket) as busy:
        idle.assert_served()
        # Leaves calls in the socket, in the daemon's input, and answered but unsent.
        sent = busy.flood(call * 1000)
        daemon.process.send_signal(number)
        assert sum(error is None for _, error, _ in busy.answers()) == sent // len(call)
        assert list(idle.answers()) == []
        assert daemon.process.wait(PATIENCE) == 0
    assert not os.path.exists(daemon.socket)


def test_a_client_that_never_reads_cannot_prevent_the_stop(start_daemon):
    daemon = start_daemon()
    with Peer(daemon.socket) as deaf:
        deaf.send(frame("ops") * 1000)
        eventually(lambda: stats(daemon)["memory"]["buffered_bytes"])
        daemon.process.terminate()
        eventually(lambda: "stopping" in daemon.log.read_text())
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE) == 0


def test_stopping_leaves_a_successors_socket_alone(launch, path):
    old = launch("--socket", path)
    assert_listening(old, path)
    path.unlink()
    assert_listening(launch("--socket", path), path)
    old.terminate()
    assert old.wait(PATIENCE) == 0
    with Peer(path) as peer:
        peer.assert_served()
