"""Fixtures for every test: the built programs, and running daemons."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SHARDPROP_BUILD", ROOT / "build")).resolve()
sys.path[:0] = [str(BUILD / "client/python"), str(ROOT / "examples")]

# Kernels warn on stderr about the odd calls that tests make on purpose.
os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")


@dataclass
class Daemon:
    process: subprocess.Popen
    socket: str
    log: Path


def wait_until_listening(daemon):
    deadline = time.monotonic() + 30
    while daemon.process.poll() is None and time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(daemon.socket) == 0:
                return
        time.sleep(0.01)
    pytest.fail(f"the daemon did not start: {daemon.log.read_text()}")


@contextlib.contextmanager
def running_daemon(*flags, **popen_options):
    # pytest's own temporary paths can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="sp-") as folder:
        path, log = f"{folder}/socket", Path(folder, "log")
        with log.open("w") as stderr:
            command = [BUILD / "shardpropd", "--socket", path, *flags]
            process = subprocess.Popen(command, stderr=stderr, **popen_options)
        try:
            daemon = Daemon(process, path, log)
            wait_until_listening(daemon)
            yield daemon
        finally:
            process.kill()
            process.wait()


@pytest.fixture(scope="session", autouse=True)
def private_default_socket():
    """Keeps every test away from the user's daemon, and from the results of the user's checks."""
    with tempfile.TemporaryDirectory(prefix="sp-") as folder, pytest.MonkeyPatch.context() as patch:
        patch.delenv("SHARDPROP_SOCKET", raising=False)
        patch.setenv("XDG_RUNTIME_DIR", folder)
        patch.setenv("XDG_CACHE_HOME", folder)
        patch.setenv("SHARDPROP_PYTHON", sys.executable)
        yield


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def daemon():
    """One daemon for the tests that neither stop it nor count its answers."""
    with running_daemon() as shared:
        yield shared


@pytest.fixture
def start_daemon():
    """Starts daemons with the given flags, and ends them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(running_daemon(*flags, **options))
