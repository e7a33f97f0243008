"""Installed programs, used as on a machine that has no checkout."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests.conftest import Daemon, wait_until_listening
from tests.daemon.wire import PATIENCE, tensor

# No C rule and no meta kernel answers this.
NEEDS_A_WORKER = {
    "op": "aten.binomial.default",
    "args": [tensor(3, 5), tensor(3, 5)],
    "tiers": ["fake", "eager"],
}


def plain_environment(**variables):
    return {"PATH": os.defpath, "XDG_RUNTIME_DIR": os.environ["XDG_RUNTIME_DIR"], **variables}


def output(*command, **options):
    options = {"cwd": "/", "env": plain_environment(), "timeout": 900, **options}
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def query(program, daemon, request):
    return json.loads(
        output(program, "query", "--socket", daemon.socket, input=json.dumps(request))
    )


def http_status(log, path):
    """Asks at the port that the log names."""
    address = re.search(r"serving http://(.*)/metrics", log)[1]
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


@contextlib.contextmanager
def serving(*command, **variables):
    """Runs a daemon's whole command line, with its socket named in the environment."""
    with tempfile.TemporaryDirectory(prefix="sp-") as folder:
        path, log = f"{folder}/socket", Path(folder, "log")
        environment = plain_environment(**variables) | {"SHARDPROP_SOCKET": path}
        with log.open("w") as stderr:
            process = subprocess.Popen(command, stderr=stderr, env=environment, cwd="/")
        try:
            daemon = Daemon(process, path, log)
            wait_until_listening(daemon)
            yield daemon
        finally:
            process.kill()
            process.wait()
