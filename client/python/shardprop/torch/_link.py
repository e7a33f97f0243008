"""Gets answers from the daemon while it is well, and from the embedded rules while it is not."""

import time
from typing import Any

from shardprop._connections import Connections, Path
from shardprop.torch._report import Counts, warn

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60.0


class Link:
    def __init__(self, socket: Path | None, embedded: bool, timeout: float, counts: Counts) -> None:
        self._first_choice = Connections(socket, embedded, timeout)
        self._embedded = Connections(None, True, None)
        self._uses_daemon = not embedded
        self._counts = counts
        self._greeted = False
        self._warned = False
        self._pause = FIRST_PAUSE_SECONDS
        self._next_try = 0.0
        self.torch_version: str = self._embedded.call("hello")["torch"]

    def propagate(self, request: bytes) -> dict[str, Any]:
        """Raises `Error` for a refusal, and nothing for trouble with the daemon."""
        reply: dict[str, Any]
        if self._uses_daemon and (self._greeted or time.monotonic() >= self._next_try):
            try:
                if not self._greeted:
                    self._greet()
                reply = self._first_choice.call("propagate", request, True)
                self._pause = FIRST_PAUSE_SECONDS
                return reply
            except OSError as error:
                self._pause_daemon(error)
        self._counts.embedded += 1
        reply = self._embedded.call("propagate", request, True)
        return reply

    def _greet(self) -> None:
        theirs = self._first_choice.call("hello")["torch"]
        if theirs != self.torch_version:
            raise ConnectionError(f"the daemon's rules are those of PyTorch {theirs}")
        self._greeted = True

    def _pause_daemon(self, error: OSError) -> None:
        self._greeted = False
        self._first_choice.disconnect()
        self._next_try = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        if not self._warned:
            self._warned = True
            warn(f"{error}; using the embedded rules until the daemon answers")
