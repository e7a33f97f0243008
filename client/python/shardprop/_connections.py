"""Calls that are safe across threads, signal handlers and fork."""

import math
import os
import weakref
from typing import Any

from shardprop import _native

Path = str | os.PathLike[str]
Outcome = tuple[bool, bytes] | OSError  # what _native.call gives or raises


class Error(Exception):
    """An answer that is an error. `code` is one of the protocol's, such as "op_error".

    `node` is the name of the graph's node that failed, if one did. `corrected` says why
    DTensor, which does not refuse the call, would go wrong.
    """

    __module__ = "shardprop"
    corrected: str | None = None

    def __init__(
        self, code: str, message: str, cause: object = None, node: str | None = None
    ) -> None:
        super().__init__(code, message, cause, node)
        self.code, self.message, self.cause, self.node = code, message, cause, node

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Connections:
    """Lends each call an idle connection or a new one, so that no call needs a lock."""

    def __init__(self, socket: Path | None, embedded: bool, timeout: float | None) -> None:
        if embedded and socket is not None:
            raise ValueError("give a socket or embedded=True, not both")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"the timeout must be a positive number of seconds, not {timeout}")
        self._target = (None if socket is None else os.fsencode(socket), embedded)
        self.seconds = math.inf if timeout is None else timeout
        self.idle: list[_native.Connection] = []
        _all.add(self)

    def connect(self) -> None:
        self.idle.append(_native.connect(*self._target))

    def disconnect(self) -> None:
        self.idle.clear()

    def call(self, method: str, param: bytes = b"") -> Any:
        return _native.unpack(self.call_packed(method, param))

    def call_packed(self, method: str, param: bytes) -> bytes:
        try:
            connection = self.idle.pop()
        except IndexError:
            connection = _native.connect(*self._target)
        try:
            outcome = _native.call(connection, method, param, self.seconds)
        except ConnectionError:
            self.disconnect()  # The others lead to the same dead daemon.
            raise
        self.idle.append(connection)
        return result_of(outcome)


def result_of(outcome: Outcome) -> bytes:
    if isinstance(outcome, OSError):
        raise outcome
    succeeded, answer = outcome
    if not succeeded:
        fields = _native.unpack(answer)
        error = Error(fields["code"], fields["message"], fields.get("cause"), fields.get("node"))
        error.corrected = fields.get("corrected")
        raise error
    return answer


def _drop_inherited() -> None:
    for connections in _all:
        connections.disconnect()


_all: weakref.WeakSet[Connections] = weakref.WeakSet()
os.register_at_fork(after_in_child=_drop_inherited)
