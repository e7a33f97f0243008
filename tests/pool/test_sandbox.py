"""What a worker cannot do. Each attempt is aimed at something that the test has made."""

import fcntl
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.conftest import ROOT, running_daemon
from tests.daemon.wire import MIB, eventually
from tests.pool.asking import error, is_gone, script, value, workers

CAP = 64 * MIB


@pytest.fixture(scope="module")
def driver_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    (folder / "libcuda.so.1").write_text("a library")
    return folder


@pytest.fixture(scope="module")
def daemons(stand_in, driver_folder):
    flags = ["--python", stand_in, "--workers", "1", "--worker-memory", str(CAP)]
    libraries = [str(driver_folder), *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    env = os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, libraries))}
    with (
        running_daemon(*flags) as cpu,
        running_daemon(*flags, "--worker-gpu", "0", env=env) as gpu,
    ):
        value(cpu, "pid"), value(gpu, "pid")
        yield {"cpu": cpu, "gpu": gpu}


@pytest.fixture(scope="module")
def targets():
    with (
        tempfile.TemporaryDirectory(prefix="sp-") as folder,
        socket.socket(socket.AF_UNIX) as unix,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander,
    ):
        Path(folder, "file").write_text("the trainer's")
        unix.bind(f"{folder}/socket")
        unix.listen()
        yield {
            "folder": folder,
            "file": f"{folder}/file",
            "new": f"{folder}/new",
            "program": script(Path(folder, "program"), "true"),
            "socket": f"{folder}/socket",
            "port": tcp.getsockname()[1],
            "pid": bystander.pid,
        }
        assert bystander.poll() is None
        assert sorted(os.listdir(folder)) == ["file", "program", "socket"]
        assert Path(folder, "file").read_text() == "the trainer's"


DENIALS = {
    "read": "file",
    "list": "folder",
    "write": "file",
    "create": "new",
    "truncate": "file",
    "overwrite": "file",
    "read and truncate": "file",
    "chmod": "file",
    "unlink": "file",
    "rename": "file",
    "mkdir": "new",
    "bind": "new",
    "unix": "socket",
    "tcp": "port",
    "exec": "program",
    "fork": "pid",
    "signal": "pid",
    "ptrace": "pid",
    "environ": "pid",
    "prlimit": "pid",
    "memfd": "new",
}
BY_LANDLOCK = {
    "cpu": ["read", "list", "environ"],
    "gpu": ["read", "list", "environ", "write", "bind"],
}


@pytest.mark.parametrize("attempt", DENIALS)
@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_denied(daemons, targets, kind, attempt):
    if attempt in BY_LANDLOCK[kind] and not workers(daemons[kind])["sandbox"]["landlock"]:
        pytest.skip("this kernel has no Landlock")
    assert value(daemons[kind], "attempt", attempt, targets[DENIALS[attempt]]) == "denied"


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_stats_name_the_layers_that_the_kernel_reports(daemons, kind):
    status = value(daemons[kind], "read", "/proc/self/status")
    for line in ["NoNewPrivs:\t1", "Seccomp:\t2", "CapEff:\t0000000000000000"]:
        assert line in status
    assert value(daemons[kind], "read", "/proc/self/oom_score_adj") == "1000\n"
    layers = workers(daemons[kind])["sandbox"]
    assert {name for name in layers if layers[name]} - {"landlock"} == {
        *("rlimits", "oom_first", "no_capabilities", "dies_with_daemon", "no_new_privs", "seccomp")
    }


def test_only_a_gpus_worker_may_reserve_address_space(daemons):
    assert "Cannot allocate" in error(daemons["cpu"], "reserve", 2 * CAP)["message"]
    assert value(daemons["gpu"], "reserve", 1 << 36) == 1 << 36
    assert [workers(daemon)["capped_by"] for daemon in daemons.values()] == [
        *("address_space", "watchdog")
    ]


def test_the_watchdog_stops_a_gpus_worker_at_the_cap(daemons):
    daemon = daemons["gpu"]
    pid = value(daemon, "pid", "before")
    failure = error(daemon, "fill", 2 * CAP)
    assert failure["code"] == "memory_cap" and "--worker-memory" in failure["message"]
    eventually(lambda: is_gone(pid))
    assert value(daemon, "text", CAP // 16)


@pytest.mark.parametrize(
    ("attempt", "target"),
    [("write", "/dev/zero"), ("ioctl", None), ("eventfd", None), ("socket", None)],
)
def test_only_a_gpus_worker_gets_what_cuda_needs(daemons, attempt, target):
    assert value(daemons["gpu"], "attempt", attempt, target) == "done"
    assert value(daemons["cpu"], "attempt", attempt, target) == "denied"


def test_a_gpus_worker_has_threads_and_finds_the_driver(daemons, driver_folder):
    daemon = daemons["gpu"]
    assert value(daemon, "attempt", "thread", None) == "done"
    assert value(daemon, "attempt", "list", "/proc/sys/vm") == "done"
    assert value(daemon, "attempt", "list", "/sys/devices") == "done"
    assert value(daemon, "read", str(driver_folder / "libcuda.so.1")) == "a library"
    assert (
        value(daemon, "attempt", "read and truncate", str(driver_folder / "libcuda.so.1"))
        == "denied"
    )


def test_a_gpus_driver_can_name_its_threads(daemons):
    if not workers(daemons["gpu"])["sandbox"]["landlock"]:
        pytest.skip("this kernel has no Landlock")
    assert value(daemons["gpu"], "attempt", "name a thread", None) == "done"
    assert value(daemons["cpu"], "attempt", "name a thread", None) == "denied"


def test_a_worker_keeps_no_file_that_the_daemon_inherited(start_pool):
    plain = value(start_pool(), "open_files")
    with open(os.devnull) as file:
        high = fcntl.fcntl(file, fcntl.F_DUPFD, 900)
        assert value(start_pool(pass_fds=[file.fileno(), high]), "open_files") == plain
        os.close(high)


def test_it_builds_without_the_kernels_landlock_header(tmp_path):
    (tmp_path / "linux").mkdir()
    (tmp_path / "linux/landlock.h").write_text("#error this system has none")
    flags = ["-fsyntax-only", "-D_GNU_SOURCE", f"-I{tmp_path}", f"-I{ROOT}"]
    subprocess.run(["cc", *flags, *ROOT.glob("daemon/worker/*.c")], check=True)
