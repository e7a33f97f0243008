"""`shardprop run` as a launcher, and the installed layouts."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_passes_on_signals(run, number):
    script = (
        f"import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [{number}]); print(flush=True);"
        f"raise SystemExit(s.sigwait([{number}]))"
    )
    with subprocess.Popen([*run, sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == number


def test_killing_it_ends_the_command_and_the_daemon(build):
    command = [
        build / "shardprop",
        "run",
        "--",
        "sh",
        "-c",
        "echo $SHARDPROP_SOCKET; exec sleep 99",
    ]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    folder = Path(process.stdout.readline().strip()).parent
    process.kill()
    process.communicate(timeout=30)  # Both hold the pipes while they live.
    assert not (folder / "socket").exists()
    shutil.rmtree(folder)


def test_the_private_daemon_serves_the_command_and_then_goes(build):
    script = f"{build}/shardprop stats >/dev/null && echo $SHARDPROP_SOCKET"
    finished = finish(build / "shardprop", "run", "--", "sh", "-c", script)
    socket = Path(finished.stdout.strip())
    assert socket.name == "socket" and not socket.parent.exists()


def test_a_relative_socket_survives_a_change_of_folder(build, daemon):
    folder, name = os.path.split(daemon.socket)
    command = ["run", "--socket", name, "--", "sh", "-c", f"cd / && {build}/shardprop stats"]
    assert finish(build / "shardprop", *command, cwd=folder).returncode == 0


def test_says_when_it_cannot_record(build, tmp_path):
    finished = finish(build / "shardprop", "run", "--record", tmp_path / "no/file", "--", "true")
    assert finished.returncode == 1 and "no/file" in finished.stderr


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
