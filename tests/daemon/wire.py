"""A client made of nothing but a socket and the stock msgpack package."""

import contextlib
import socket
import time

import msgpack

PATIENCE = 60  # seconds; only a failing test waits this long
MIB = 1 << 20


def tensor(*size, **fields):
    return {"size": list(size), "dtype": "float32", **fields}


def mm(rows=8, inner=16, columns=32):
    return {"op": "aten.mm.default", "args": [tensor(rows, inner), tensor(inner, columns)]}


def frame(method, *params, id=1):
    return msgpack.packb([0, id, method, list(params)])


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Peer:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))  # blocks while the backlog is full, unlike with a timeout
        self.socket.settimeout(PATIENCE)
        self.unpacker = msgpack.Unpacker(read_size=4096)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def flood(self, data):
        """Sends the data again and again until the daemon stops taking it. Returns the bytes."""
        sent = 0
        self.socket.settimeout(0.3)
        with contextlib.suppress(TimeoutError):
            while sent < 256 * MIB:
                sent += self.socket.send(data[sent % len(data) :])
        self.socket.settimeout(PATIENCE)
        return sent

    def answers(self):
        """Yields (id, error, result) until the daemon hangs up."""
        while True:
            for kind, *answer in self.unpacker:
                assert kind == 1
                yield tuple(answer)
            data = self.socket.recv(1 << 16)
            if not data:
                return
            self.unpacker.feed(data)

    def receive(self):
        return next(self.answers())

    def call(self, method, *params):
        self.send(frame(method, *params))
        id, error, result = self.receive()
        assert (id, error) == (1, None)
        return result

    def error(self, method, *params):
        self.send(frame(method, *params))
        id, error, result = self.receive()
        assert (id, result) == (1, None)
        return error

    def assert_served(self):
        assert self.call("propagate", mm(3, 4, 5))["outputs"][0]["size"] == [3, 5]


def stats(daemon):
    with Peer(daemon.socket) as peer:
        return peer.call("stats")


def assert_serving(daemon):
    with Peer(daemon.socket) as peer:
        peer.assert_served()


def peak_resident_bytes(daemon):
    with open(f"/proc/{daemon.process.pid}/status") as status:
        fields = dict(line.split(":", 1) for line in status)
    return int(fields["VmHWM"].split()[0]) * 1024
