"""`shardprop run` as a launcher, and the installed layouts."""

import contextlib
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemon.wire import Peer, eventually
from tests.pool.asking import is_gone

WHERE = "import shardprop; print(shardprop.__file__, shardprop.Client().call('hello')['protocol'])"


@pytest.fixture(params=[[], ["--embedded"]], ids=["private daemon", "embedded"])
def run(request, build):
    return [build / "shardprop", "run", *request.param, "--"]


def finish(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def test_passes_on_input_output_and_the_exit_status(run):
    finished = finish(*run, "sh", "-c", "cat; exit 7", input="text")
    assert (finished.returncode, finished.stdout) == (7, "text")
    assert finish(*run, "sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1


def test_says_when_the_command_is_missing(run):
    finished = finish(*run, "no-such-trainer")
    assert finished.returncode == 127 and "no-such-trainer" in finished.stderr


COUNTS_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [{0}])
print(flush=True)
signal.sigwait([{0}])
print(flush=True)
sys.exit(1 if signal.sigtimedwait([{0}], 0.1) else 0)
"""
JOB_SIGNALS = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", JOB_SIGNALS)
def test_a_signal_reaches_the_command_exactly_once(run, number, send):
    command = [*run, sys.executable, "-c", COUNTS_SIGNALS.format(int(number))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        send(process.pid, number)
        assert process.wait(30) == 0


def test_the_command_has_no_child_or_blocked_signal_of_ours(run):
    script = "import os, signal; print(signal.pthread_sigmask(signal.SIG_BLOCK, [])); os.wait()"
    finished = finish(*run, sys.executable, "-c", script)
    assert finished.stdout == "set()\n" and "ChildProcessError" in finished.stderr


@contextlib.contextmanager
def idle_job(build):
    """Gives the command, and its private daemon's socket."""
    command = [build / "shardprop", "run", "--", "sh", "-c", "echo $SHARDPROP_SOCKET; read line"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        yield process, Path(process.stdout.readline().strip())


def daemon_and_supervisor(peer):
    daemon = struct.unpack("i", peer.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))[0]
    return daemon, int(Path(f"/proc/{daemon}/stat").read_text().rpartition(")")[2].split()[1])


def test_a_signal_to_every_process_of_the_job_leaves_the_daemon(build):
    with idle_job(build) as (_, path), Peer(path) as peer:
        for pid in daemon_and_supervisor(peer):
            for number in JOB_SIGNALS:
                os.kill(pid, number)
        peer.assert_served()
        with Peer(path) as later:
            later.assert_served()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_killing_it_leaves_nothing_behind(build, send):
    with idle_job(build) as (process, path), Peer(path) as peer:
        ours = daemon_and_supervisor(peer)
        send(process.pid, signal.SIGKILL)
        eventually(lambda: not path.parent.exists() and all(map(is_gone, ours)))


def test_the_private_daemon_serves_the_command_and_then_goes(build):
    script = f"{build}/shardprop stats >/dev/null && echo $SHARDPROP_SOCKET"
    finished = finish(build / "shardprop", "run", "--", "sh", "-c", script)
    path = Path(finished.stdout.strip())
    assert path.name == "socket" and not path.parent.exists()


def test_a_relative_socket_survives_a_change_of_folder(build, daemon):
    folder, name = os.path.split(daemon.socket)
    command = ["run", "--socket", name, "--", "sh", "-c", f"cd / && {build}/shardprop stats"]
    assert finish(build / "shardprop", *command, cwd=folder).returncode == 0


def test_says_when_it_cannot_record(build, tmp_path):
    finished = finish(build / "shardprop", "run", "--record", tmp_path / "no/file", "--", "true")
    assert finished.returncode == 1 and "no/file" in finished.stderr


EARLIER = '{"op":"aten.t.default","args":[],"default_dtype":"float32"}\n'
RECORDS = """
import os, shardprop
from shardprop import _native
from shardprop.torch._report import Recorder
for rank in range(2):
    request = {"op": f"rank{rank}", "default_dtype": "float32", "tiers": []}
    Recorder(os.environ["_SHARDPROP_RECORD"]).record(_native.pack(request))
"""


@pytest.mark.parametrize("content", ["print(1)\n", '{"op": "aten.mm"}\n', EARLIER + "my notes\n"])
def test_a_recording_replaces_no_other_file(build, tmp_path, content):
    (tmp_path / "file").write_text(content)
    finished = finish(build / "shardprop", "run", "--record", "file", "--", "true", cwd=tmp_path)
    assert finished.returncode == 2 and "would write over file" in finished.stderr
    assert (tmp_path / "file").read_text() == content


def test_an_earlier_recording_lasts_until_there_is_something_to_write(build, tmp_path):
    file = tmp_path / "file"
    file.write_text(EARLIER)
    run = [build / "shardprop", "run", "--embedded", "--record", file, "--"]
    assert finish(*run, "no-such-trainer").returncode == 127
    assert finish(*run, "true").returncode == 0
    assert file.read_text() == EARLIER
    assert finish(*run, sys.executable, "-c", RECORDS).returncode == 0
    assert [line[7:12] for line in file.read_text().splitlines()] == ["rank0", "rank1"]


@pytest.mark.parametrize("flag", ["--verify", "--", "-h"])
def test_a_flag_is_not_taken_for_the_file(build, tmp_path, flag):
    finished = finish(build / "shardprop", "run", "--record", flag, "true", cwd=tmp_path)
    assert finished.returncode == 2 and "a value is missing after --record" in finished.stderr
    assert not list(tmp_path.iterdir())


def test_other_python_processes_see_no_change(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine ran'); mark = 1")
    script = (
        "import sys, sitecustomize as s;"
        "print(s.mark, sys.path, {'torch', 'shardprop'} & sys.modules.keys())"
    )
    env = {**os.environ, "PYTHONPATH": str(tmp_path)}
    plain = finish(sys.executable, "-c", script, env=env)
    assert "mine ran" in plain.stdout and "set()" in plain.stdout
    assert finish(*run, sys.executable, "-c", script, env=env).stdout == plain.stdout


def test_an_installation_can_be_moved_or_laid_out_as_a_wheel(build, tmp_path):
    stage, prefix = tmp_path / "stage", tmp_path / "odd [name]*"
    install = ["meson", "install", "-C", build, "--no-rebuild", "--destdir", stage]
    subprocess.run(install, check=True, capture_output=True)
    next(stage.rglob("bin/shardprop")).parent.parent.rename(prefix)
    command = [prefix / "bin/shardprop", "run", "--", sys.executable, "-c", WHERE]

    installed = prefix / "lib/shardprop/python"
    assert finish(*command).stdout == f"{installed}/shardprop/__init__.py 1\n"
    sources = Path(__file__).parents[2] / "client/python"
    for source in sources.glob("shardprop/**/*.py"):
        assert (installed / source.relative_to(sources)).exists()

    site = prefix / "lib/python3.12/site-packages"
    site.parent.mkdir()
    installed.rename(site)
    assert finish(*command).stdout == f"{site}/shardprop/__init__.py 1\n"

    shutil.rmtree(site)
    assert "the Python package is missing" in finish(*command).stderr
