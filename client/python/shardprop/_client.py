"""The plain client: the protocol's methods on dictionaries and lists."""

from typing import Any

from shardprop import _native
from shardprop._connections import Connections, Path


class Client:
    """Asks a daemon, or with `embedded` the same C rules in this process.

    Without `socket` it uses $SHARDPROP_SOCKET, else the default socket. A call raises `Error` if
    the answer is one, TimeoutError after `timeout` seconds, and ConnectionError if the daemon is
    gone; the next call connects again. Threads and forked children may share a client.
    """

    def __init__(
        self, socket: Path | None = None, *, embedded: bool = False, timeout: float | None = None
    ) -> None:
        self._connections = Connections(socket, embedded, timeout)
        self._connections.connect()

    def call(self, method: str, param: dict[str, Any] | None = None) -> Any:
        """Calls any method of the protocol, such as "hello", "ops" or "stats"."""
        return self._connections.call(method, b"" if param is None else _native.pack(param))

    def propagate(self, request: dict[str, Any]) -> dict[str, Any]:
        """Describes the outputs of one op."""
        reply: dict[str, Any] = self.call("propagate", request)
        return reply

    def propagate_graph(self, graph: dict[str, Any]) -> dict[str, Any]:
        """Plans a whole graph: each node's reply, the collectives, and a rank's peak memory."""
        result: dict[str, Any] = self.call("propagate_graph", graph)
        return result

    def close(self) -> None:
        self._connections.disconnect()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
