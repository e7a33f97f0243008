"""Gets answers from the daemon while it is well, and from the embedded rules while it is not."""

import time
from typing import Any

from shardprop._connections import Connections, Path
from shardprop.torch._report import Counts, warn

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60.0


class Link:
    def __init__(self, socket: Path | None, embedded: bool, timeout: float, counts: Counts) -> None:
        self._daemon = Connections(socket, embedded, timeout)
        self._embedded = Connections(None, True, None)
        self._uses_daemon = not embedded
        self._counts = counts
        self._greeted = False
        self._warned = False
        self._pause = FIRST_PAUSE_SECONDS
        self._next_try = 0.0
        self.torch_version: str = self._embedded.call("hello")["torch"]

    def propagate(self, request: bytes) -> Any:
        """Raises `Error` for a refusal, and nothing for trouble with the daemon."""
        if self._uses_daemon and (self._greeted or time.monotonic() >= self._next_try):
            try:
                if not self._greeted:
                    self._greet()
                reply = self._daemon.call("propagate", request, True)
                self._pause = FIRST_PAUSE_SECONDS
                return reply
            except OSError as error:
                self._pause_daemon(error)
        self._counts.embedded += 1
        return self._embedded.call("propagate", request, True)

    def _greet(self) -> None:
        theirs = self._daemon.call("hello")["torch"]
        if theirs != self.torch_version:
            raise ConnectionError(f"the daemon's rules are those of PyTorch {theirs}")
        self._greeted = True

    def _pause_daemon(self, error: OSError) -> None:
        self._greeted = False
        self._daemon.disconnect()
        self._next_try = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        if not self._warned:
            self._warned = True
            warn(f"{error}; using the embedded rules until the daemon answers")
