"""Gets answers from the daemon while it is well, and from the embedded rules while it is not."""

import time
from typing import Any

from shardprop import _native
from shardprop._connections import Connections, Error, Outcome, Path, result_of
from shardprop.torch._report import Counts, warn
from shardprop.torch._workers import Workers

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60.0


class Link:
    def __init__(self, socket: Path | None, embedded: bool, timeout: float, counts: Counts) -> None:
        self._daemon = Connections(socket, embedded, timeout)
        self.workers = Workers(socket, embedded, timeout)
        self._embedded = Connections(None, True, None)
        self.uses_daemon = not embedded
        self.usual = self._embedded if embedded else self._daemon
        self._counts = counts
        self._greeted = False
        self._warned = False
        self._pause = FIRST_PAUSE_SECONDS
        self._next_try = 0.0
        self.rules: str = self._embedded.call("hello")["rules"]

    def propagate(self, request: bytes, outcome: Outcome | None = None) -> bytes:
        """Raises `Error` for a refusal, and nothing for trouble with the daemon. `outcome` is that
        of the request on a `usual` connection, if it has been sent."""
        if self.uses_daemon and (outcome or self._greeted or time.monotonic() >= self._next_try):
            try:
                if outcome:
                    return result_of(outcome)
                if not self._greeted:
                    self._greet()
                reply = self._daemon.call_packed("propagate", request)
                self._pause = FIRST_PAUSE_SECONDS
                return reply
            except OSError as error:
                self._pause_daemon(error)
                outcome = None
        self._counts.embedded += not self._counts.stock.depth
        return result_of(outcome) if outcome else self._embedded.call_packed("propagate", request)

    def describe_outputs(self, request: dict[str, Any], release: str | None) -> Any:
        """That release's rules' reply, or None if they have none. Raises `Error` for a refusal."""
        try:
            native = {**request, "torch": release, "tiers": ["native"]}
            return release and self._embedded.call("propagate", _native.pack(native))
        except Error as error:
            if error.code not in ("unsupported", "unknown_op"):
                raise
        return None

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
