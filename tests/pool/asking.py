"""Requests for the stand-in's ops, and looks at the daemon's processes."""

import shlex
from pathlib import Path

from tests.daemon.wire import Peer, eventually, frame, stats


def script(path, *command):
    """Writes a program that runs the command with its own arguments added."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return str(path)


def request(name, *args, **fields):
    return {"op": f"test.{name}.default", "args": list(args), **fields}


def value(daemon, name, *args):
    with Peer(daemon.socket) as peer:
        return peer.call("propagate", request(name, *args))["outputs"][0]


def error(daemon, name, *args, **fields):
    with Peer(daemon.socket) as peer:
        return peer.error("propagate", request(name, *args, **fields))


def workers(daemon):
    return stats(daemon)["workers"]


def occupy(daemon, peer, gate):
    """Has the only worker wait for the gate, and returns its pid."""
    peer.send(frame("propagate", request("wait", str(gate), "opened"), id=0))
    eventually(lambda: (now := workers(daemon))["running"] and now["pids"])
    (pid,) = workers(daemon)["pids"]
    eventually(lambda: Path(f"/proc/{pid}/comm").read_text() == "waiting\n")
    return pid


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True
