"""Gets answers from the daemon while it is well, and from the embedded rules while it is not."""

import time
from typing import Any

from shardprop import _native
from shardprop._connections import Connections, Error, Path
from shardprop.torch._report import Counts, warn

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60.0
# A worker imports PyTorch and may wait its turn. The daemon limits the time that it then runs.
WORKER_SECONDS = 300.0
BUSY_PAUSE_SECONDS = 0.1


class Link:
    def __init__(self, socket: Path | None, embedded: bool, timeout: float, counts: Counts) -> None:
        self._daemon = Connections(socket, embedded, timeout)
        self._patient_daemon = Connections(socket, embedded, max(timeout, WORKER_SECONDS))
        self._embedded = Connections(None, True, None)
        self._uses_daemon = not embedded
        self._counts = counts
        self._greeted = False
        self._warned = False
        self._pause = FIRST_PAUSE_SECONDS
        self._next_try = 0.0
        self.rules: str = self._embedded.call("hello")["rules"]

    def propagate(self, request: bytes) -> bytes:
        """Raises `Error` for a refusal, and nothing for trouble with the daemon."""
        if self._uses_daemon and (self._greeted or time.monotonic() >= self._next_try):
            try:
                if not self._greeted:
                    self._greet()
                reply = self._daemon.call_packed("propagate", request)
                self._pause = FIRST_PAUSE_SECONDS
                return reply
            except OSError as error:
                self._pause_daemon(error)
        self._counts.embedded += not self._counts.stock.depth
        return self._embedded.call_packed("propagate", request)

    def propagate_with_workers(self, request: dict[str, Any], release: str | None) -> Any:
        """Asks that release's rules first, if there is one. Raises `Error`, or OSError for trouble
        with the daemon: workers have no substitute."""
        try:
            if release:
                native = {**request, "torch": release, "tiers": ["native"]}
                return self._embedded.call("propagate", _native.pack(native))
        except Error as error:
            if error.code not in ("unsupported", "unknown_op"):
                raise
        if not self._uses_daemon:
            raise ConnectionError("the embedded rules have no workers; use a daemon")
        packed = _native.pack({**request, "tiers": ["fake", "eager"]})
        deadline = time.monotonic() + WORKER_SECONDS
        while True:
            try:
                return self._patient_daemon.call("propagate", packed)
            except Error as error:
                if error.code != "busy" or time.monotonic() > deadline:
                    raise
            finally:
                self._patient_daemon.disconnect()  # By the next time, it may be another daemon.
            time.sleep(BUSY_PAUSE_SECONDS)

    def _greet(self) -> None:
        hello = self._daemon.call("hello")
        if hello.get("rules") != self.rules:
            raise ConnectionError(f"the daemon (shardprop {hello['version']}) has other rules")
        self._greeted = True

    def _pause_daemon(self, error: OSError) -> None:
        self._greeted = False
        self._daemon.disconnect()
        self._next_try = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        if not self._warned:
            self._warned = True
            warn(f"{error}; using the embedded rules until the daemon answers")
