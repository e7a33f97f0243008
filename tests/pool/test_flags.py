"""The operator's choices reach the workers."""

import os
import shutil
import subprocess

import pytest

from tests.conftest import ROOT
from tests.daemon.wire import MIB, Peer, frame
from tests.pool.asking import error, request, script, value, workers


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("--workers", "-1"),
        ("--workers", "two"),
        ("--workers", "1000"),
        ("--worker-memory", "256"),
        ("--worker-timeout", "0"),
        ("--worker-timeout", "5m"),
        ("--worker-timeout", "nan"),
        ("--worker-import", "./ops.py"),
        ("--eager-namespace", "mylib::op"),
        ("--worker-gpu", "cuda:0"),
        ("--cache-memory", ""),
        ("--fallback", "on"),
    ],
)
def test_a_bad_value_is_named(build, flag, text):
    ended = subprocess.run([build / "shardpropd", flag, text], capture_output=True, timeout=60)
    assert ended.returncode == 2
    assert f"{flag} needs".encode() in ended.stderr and f'"{text}"'.encode() in ended.stderr


def test_flags_and_variables_say_the_same(start_daemon, stand_in):
    flags = ["--python", stand_in, "--worker-memory", "48M", "--worker-gpu", "3"]
    flags += ["--worker-import", "json", "--worker-import=os.path", "--eager-namespace", "a,b"]
    variables = {
        "SHARDPROP_PYTHON": stand_in,
        "SHARDPROP_WORKER_MEMORY": "48 MiB",
        "SHARDPROP_WORKER_GPU": "3",
        "SHARDPROP_WORKER_IMPORT": "json, os.path",
        "SHARDPROP_EAGER_NAMESPACE": "a b",
        "PYTHONHASHSEED": "random",
    }
    overridden = os.environ | {"SHARDPROP_WORKER_IMPORT": "missing"}
    for daemon in start_daemon(*flags, env=overridden), start_daemon(env=os.environ | variables):
        assert value(daemon, "settings") == {
            "imports": ["json", "os.path"],
            "eager_namespaces": ["a", "b"],
            "memory_cap": 48 * MIB,
            "gpu": 3,
            "hash_seed": 0,
        }


def test_another_pytorch_than_that_of_the_rules_is_logged(start_pool):
    daemon = start_pool()
    value(daemon, "pid")
    assert "PyTorch 0.0+none, but the rules match" in daemon.log.read_text()


def test_the_gpu_is_off_by_default(start_pool):
    assert value(start_pool(), "settings")["gpu"] is None


@pytest.mark.parametrize("flags", [["--fallback", "off"], ["--workers", "0"]])
def test_fallback_off_starts_nothing(start_pool, flags):
    daemon = start_pool(*flags)
    assert error(daemon, "echo", 1)["code"] == "unknown_op"
    assert "--fallback off" in error(daemon, "echo", 1, tiers=["fake"])["message"]
    assert workers(daemon)["parent_pid"] is None


def test_fallback_fake_keeps_requests_from_the_real_kernel(start_pool):
    daemon = start_pool("--fallback", "fake")
    failure = error(daemon, "decline", "unsupported")
    assert "--fallback fake" in failure["message"]
    assert failure["cause"]["message"] == "declined by fake"
    assert error(daemon, "decline", "data_dependent")["code"] == "data_dependent"
    assert error(daemon, "echo", 1, tiers=["eager"])["code"] == "unsupported"


def test_a_notification_starts_no_worker(start_pool):
    daemon = start_pool()
    with Peer(daemon.socket) as peer:
        peer.send(b"\x93\x02" + frame("propagate", request("crash"))[3:])
        peer.assert_served()
    assert workers(daemon)["queued"] == workers(daemon)["runs"] == 0


def test_run_gives_its_private_daemon_the_commands_python(build, stand_in, tmp_path):
    # As a command it asks; as the workers' Python it is given the worker's file.
    program = tmp_path / "python3.99"
    query = script(tmp_path / "query", build / "shardprop", "query")
    program.write_text(f'#!/bin/sh\n[ $# = 0 ] && exec "{query}"\nexec "{stand_in}" "$@"\n')
    program.chmod(0o755)
    printed = subprocess.check_output(
        [build / "shardprop", "run", "--", program],
        input=b'{"op": "test.echo.default", "args": [7]}',
        env=os.environ | {"SHARDPROP_PYTHON": ""},
        timeout=60,
    )
    assert b'"outputs":[7]' in printed


def test_an_installation_has_every_file_of_the_worker_and_can_move(build, stand_in, tmp_path):
    install = ["meson", "install", "-C", build, "--no-rebuild", "--quiet"]
    subprocess.run([*install, "--destdir", tmp_path / "staged"], check=True)
    prefix = next(tmp_path.glob("staged/**/bin/shardpropd")).parent.parent
    moved = shutil.move(prefix, tmp_path / "my [odd] prefix")

    def files(root):
        found = (root / "shardprop_worker").rglob("*")
        return {str(file.relative_to(root)) for file in found if file.suffix in (".py", ".txt")}

    assert files(moved / "lib/shardprop/python") == files(ROOT / "daemon/worker")
    printed = subprocess.check_output(
        [moved / "bin/shardprop", "run", "--", moved / "bin/shardprop", "query"],
        input=b'{"op": "test.echo.default", "args": [7]}',
        env=os.environ | {"SHARDPROP_PYTHON": stand_in},
        timeout=60,
    )
    assert b'"outputs":[7]' in printed
