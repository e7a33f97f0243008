import json
import subprocess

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
