import pytest
from shardprop import Client


@pytest.fixture(scope="module")
def client(daemon):
    with Client(daemon.socket) as client:
        yield client
