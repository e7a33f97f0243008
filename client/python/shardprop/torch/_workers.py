"""Has a worker run a kernel: the daemon's if it is there, else one that is started for that."""

import os
import subprocess
import sys
import time
from typing import Any

import shardprop
from shardprop._connections import Connections, Error, Path

# A worker imports PyTorch and may wait its turn. The daemon limits the time that it then runs.
WORKER_SECONDS = 300.0
BUSY_PAUSE_SECONDS = 0.1
# Where the command lies from the package: installed, in a build folder, and under pip's --target.
_COMMAND_PATHS = ("../../../../bin/shardprop", "../../../shardprop", "../bin/shardprop")


def _start_private_daemon() -> str:
    """It ends with this process. Returns its socket."""
    package = os.path.realpath(shardprop.__path__[0])
    paths = (os.path.normpath(os.path.join(package, path)) for path in _COMMAND_PATHS)
    command = next(filter(os.path.isfile, paths), "shardprop")
    environment = os.environ | {"SHARDPROP_PYTHON": sys.executable}
    started = subprocess.run([command, "_private-daemon"], env=environment, stdout=subprocess.PIPE)
    if not started.stdout:
        raise ConnectionError("a daemon for them did not start")
    return os.fsdecode(started.stdout.strip())


def _ask(socket: Path | None, request: bytes, timeout: float, patience: float) -> Any:
    """Each call connects anew, since by then it may be another daemon."""
    deadline = time.monotonic() + patience
    while True:
        Connections(socket, False, timeout).call("hello")  # A stopped one would take much longer.
        try:
            return Connections(socket, False, WORKER_SECONDS).call("propagate", request)
        except Error as error:
            if error.code != "busy" or time.monotonic() > deadline:
                raise
        time.sleep(BUSY_PAUSE_SECONDS)


class Workers:
    def __init__(self, socket: Path | None, embedded: bool, timeout: float) -> None:
        self._socket = socket
        self._uses_daemon = not embedded
        self._timeout = timeout
        self._private_socket: str | None = None

    def ask_if_at_hand(self, request: bytes) -> Any:
        """Raises `Error`, or OSError if there is no daemon."""
        if not self._uses_daemon:
            raise ConnectionError("the embedded rules have no workers")
        return _ask(self._socket, request, self._timeout, patience=0)

    def ask(self, request: bytes) -> Any:
        """Raises `Error`, or OSError if no daemon can be started."""
        sockets = [self._socket] if self._uses_daemon else []
        sockets += [self._private_socket] if self._private_socket else []
        for socket in sockets:
            try:
                return _ask(socket, request, self._timeout, WORKER_SECONDS)
            except OSError:
                continue
            except Error as error:
                is_private = socket is not None and socket == self._private_socket
                if is_private or not _lacks_workers(socket, self._timeout, error):
                    raise
        self._private_socket = _start_private_daemon()
        return _ask(self._private_socket, request, WORKER_SECONDS, WORKER_SECONDS)


def _lacks_workers(socket: Path | None, timeout: float, error: Error) -> bool:
    """As when the daemon's Python has no PyTorch, or it has just ended."""
    if error.code not in ("unsupported", "worker_crashed"):
        return False
    try:
        workers = Connections(socket, False, timeout).call("stats")["workers"]
    except OSError:
        return True
    return bool(workers["problem"])
