"""The plain Python client and its MessagePack."""

import math
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
import shardprop
from shardprop import _native


def mm(rows, inner=16):
    sizes = [(rows, 16), (inner, 32)]
    return {"op": "aten.mm.default", "args": [{"size": s, "dtype": "float32"} for s in sizes]}


def rows_of(client, rows):
    return client.propagate(mm(rows))["outputs"][0]["size"][0]


@pytest.fixture(params=["socket", "embedded"])
def client(request, daemon):
    target = {"socket": daemon.socket} if request.param == "socket" else {"embedded": True}
    with shardprop.Client(**target) as client:
        yield client


def test_packs_as_the_stock_library_does():
    numbers = [0, -1, 127, 128, -33, 2**32, -(2**63), 2**64 - 1, 1.0, -math.inf]
    value = {
        "n": numbers,
        "other": [None, True, False, "", "é" * 40, [[]], {}],
        "long": [1] * 70000,
    }
    assert _native.pack(value) == msgpack.packb(value)
    assert repr(_native.unpack(msgpack.packb(value))) == repr(value)


def test_packs_tuples_complex_numbers_packed_parts_and_converted_objects():
    packed = _native.pack([(1, 2), 1j, _native.pack({"a": 1}), {3}], sorted)
    assert msgpack.unpackb(packed) == [[1, 2], {"complex": [0, 1]}, {"a": 1}, [3]]


def test_refuses_what_the_protocol_cannot_say():
    cycle = []
    cycle.append(cycle)
    for value, error in [({3}, TypeError), ({1: 2}, TypeError), (2**64, OverflowError)]:
        with pytest.raises(error):
            _native.pack(value)
    with pytest.raises(ValueError, match="contains itself"):
        _native.pack(cycle)
    for data in (b"", b"\x92\x01", b"\x01\x02", b"\xc4\x00"):
        with pytest.raises(ValueError):
            _native.unpack(data)


def test_answers_and_refuses(client):
    assert client.call("hello")["version"] == shardprop.__version__
    with pytest.raises(shardprop.Error, match="aten.mm") as refusal:
        client.propagate(mm(8, inner=15))
    assert refusal.value.code == "op_error"
    (output,) = client.propagate(mm(8))["outputs"]
    assert (output["size"], output["stride"]) == ([8, 32], [32, 1])


def test_each_thread_gets_its_own_answers(client):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: rows_of(client, n), range(500))) == list(range(500))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parent_and_forked_child_get_their_own_answers(client):
    child = os.fork()
    mine = range(1000, 1300) if child else range(300)
    right = False
    try:
        right = [rows_of(client, n) for n in mine] == list(mine)
    finally:
        if not child:
            os._exit(not right)
    assert right and os.waitpid(child, 0)[1] == 0


def test_a_late_answer_is_never_taken_for_the_next(start_daemon):
    daemon = start_daemon()
    client = shardprop.Client(daemon.socket, timeout=1)
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    with pytest.raises(TimeoutError):
        rows_of(client, 1)
    daemon.process.send_signal(signal.SIGCONT)
    assert rows_of(client, 2) == 2


def test_names_the_socket_that_nobody_listens_at():
    path = os.environ["XDG_RUNTIME_DIR"] + "/nobody"
    with pytest.raises(ConnectionError, match=path):
        shardprop.Client(path)


def test_needs_only_the_standard_library(build):
    script = "import shardprop; shardprop.Client(embedded=True).call('hello')"
    subprocess.run([sys.executable, "-S", "-c", script], cwd=build / "client/python", check=True)
