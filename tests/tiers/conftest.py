import os
from pathlib import Path

import pytest

from tests.conftest import running_daemon
from tests.daemon.wire import Peer, frame


@pytest.fixture(scope="module")
def ask(request):
    """Asks a daemon that has the test module's FLAGS. Gives the reply, or the error."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    with (
        running_daemon(*request.module.FLAGS, env=environment) as daemon,
        Peer(daemon.socket) as peer,
    ):

        def ask(op, *args, **fields):
            peer.send(frame("propagate", {"op": op, "args": list(args), **fields}))
            _, error, reply = peer.receive()
            return error or reply

        yield ask
