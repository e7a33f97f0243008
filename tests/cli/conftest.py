import contextlib
import json
import socket
import subprocess
import tempfile
import threading

import msgpack
import pytest


@pytest.fixture
def shardprop(build):
    def run(*arguments, input=b"", **options):
        data = input.encode() if isinstance(input, str) else input
        command = [build / "shardprop", *arguments]
        done = subprocess.run(command, input=data, capture_output=True, timeout=120, **options)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    return run


@pytest.fixture
def query(shardprop):
    """Gives the lines that `query` prints for this text, or for these requests."""

    def run(text, flags=("--embedded",)):
        if isinstance(text, list):
            text = "".join(json.dumps(request) + "\n" for request in text)
        done = shardprop("query", *flags, input=text)
        assert done.returncode == 0, done.stderr
        replies = [json.loads(line) for line in done.stdout.splitlines()]
        codes = {reply["error"]["code"] for reply in replies if "error" in reply}
        assert ("malformed requests" in done.stderr) == bool(codes & {"bad_request", "unknown_op"})
        return replies

    return run


@contextlib.contextmanager
def serving(respond):
    """Serves one connection. `respond` turns each batch of calls into answers, or None to leave."""

    def serve():
        with listener.accept()[0] as connection:
            calls = msgpack.Unpacker()
            while data := connection.recv(1 << 20):
                calls.feed(data)
                if (answers := respond(list(calls))) is None:
                    return
                connection.sendall(b"".join(map(msgpack.packb, answers)))

    with (
        tempfile.TemporaryDirectory(prefix="sp-") as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(f"{folder}/socket")
        listener.listen()
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"{folder}/socket"
        thread.join(60)


@pytest.fixture
def stand_in():
    return serving


@pytest.fixture
def sent(query):
    """Gives these requests as `query` puts them on the wire."""

    def run(*requests):
        with serving(lambda calls: [[1, call[1], None, call[3][0]] for call in calls]) as path:
            return query(list(requests), ["--socket", path])

    return run
