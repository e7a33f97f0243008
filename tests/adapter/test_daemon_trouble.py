"""A rank goes on without its daemon, warns once, and returns to it."""

import os
import signal

import pytest
from shardprop.torch import _link

from tests.adapter.tensors import miss


@pytest.fixture
def answered_by(adapter, mesh, monkeypatch, caplog):
    """Causes a miss and says who answered. The adapter tries its daemon for each one."""
    monkeypatch.setattr(_link, "FIRST_PAUSE_SECONDS", 0)

    def ask():
        before = adapter.stats()["embedded"]
        miss(mesh)
        assert not adapter.stats()["left"]
        return "embedded" if adapter.stats()["embedded"] > before else "daemon"

    yield ask
    assert len([r for r in caplog.get_records("call") if r.name == "shardprop"]) == 1


def test_absent_then_started(adapter, answered_by, daemon):
    path = daemon.socket + ".later"
    adapter.install(path, timeout=60)
    assert [answered_by(), answered_by()] == ["embedded", "embedded"]
    os.symlink(daemon.socket, path)
    assert answered_by() == "daemon"


def test_killed_then_restarted(adapter, answered_by, start_daemon):
    first = start_daemon()
    adapter.install(first.socket, timeout=60)
    assert answered_by() == "daemon"
    first.process.kill()
    first.process.wait()
    assert [answered_by(), answered_by()] == ["embedded", "embedded"]
    os.replace(start_daemon().socket, first.socket)
    assert answered_by() == "daemon"


def test_slow_then_quick(adapter, answered_by, start_daemon):
    daemon = start_daemon()
    adapter.install(daemon.socket)
    assert answered_by() == "daemon"
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    assert answered_by() == "embedded"
    daemon.process.send_signal(signal.SIGCONT)
    assert answered_by() == "daemon"


def test_a_failed_daemon_is_left_alone_for_a_while(adapter, mesh, daemon, monkeypatch):
    monkeypatch.setattr(_link, "FIRST_PAUSE_SECONDS", 600)
    path = daemon.socket + ".paused"
    adapter.install(path)
    miss(mesh)
    os.symlink(daemon.socket, path)
    miss(mesh)
    assert adapter.stats()["embedded"] == 2
