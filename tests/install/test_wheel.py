"""One wheel, built by pip from a git URL, in an environment that has nothing else."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.daemon.wire import mm, stats
from tests.install.using import (
    NEEDS_A_WORKER,
    http_status,
    output,
    plain_environment,
    query,
    serving,
)

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so|ld-linux")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = folder / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build*", "__pycache__"))
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in ["init"], ["add", "."], ["commit", "-m", "The working tree"]:
        output(*git, *step)
    # The newest Meson, as pip would fetch, and no optimizer, which takes most of a build's time.
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    flags = ["--no-build-isolation", "--no-index", "--config-settings=setup-args=-Doptimization=0"]
    url = f"git+{source.as_uri()}"
    output(*PIP, "wheel", *flags, "--wheel-dir", folder, url, env=os.environ | {"PATH": path})
    shutil.rmtree(source)
    [built] = folder.glob("shardprop-*-abi3-*.whl")
    return built


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    """The environment's bin folder. With no index, pip would fail on any requirement."""
    folder = tmp_path_factory.mktemp("wheel") / "my env [1]"
    output(sys.executable, "-m", "venv", "--without-pip", folder)
    output(*PIP, "--python", folder / "bin/python", "install", "--no-index", wheel)
    return folder / "bin"


@pytest.fixture
def with_pytorch(programs):
    [packages] = programs.parent.glob("lib/python3*/site-packages")
    (packages / "torch.pth").write_text(sysconfig.get_path("platlib"))
    yield
    (packages / "torch.pth").unlink()


def test_it_needs_no_shared_library_but_glibc(programs):
    binaries = [*programs.glob("shardprop*"), *programs.parent.glob("lib/**/*.so")]
    assert len(binaries) >= 4
    for binary in binaries:
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output("readelf", "--dynamic", binary))
        others = [name for name in needed if not GLIBC.match(name)]
        assert needed and others == ["libseccomp.so.2"] * (binary.name == "libsandbox.so")


def test_libseccomp_is_a_bundled_file_that_users_can_replace(programs):
    [sandbox] = programs.parent.glob("lib/**/libsandbox.so")
    assert f"=> {sandbox.with_name('libseccomp.so.2')} " in output("ldd", sandbox)
    assert " U seccomp_load" in output("nm", "--dynamic", sandbox)


def test_it_has_the_licence_of_every_library_in_it(wheel):
    libraries = re.findall(r"^  '(.+)': \{", (ROOT / "dependencies/meson.build").read_text(), re.M)
    licences = {
        Path(name).stem for name in zipfile.ZipFile(wheel).namelist() if "/licenses/" in name
    }
    assert len(libraries) >= 7 and {*map(str.lower, libraries), "NOTICE"} <= licences


def test_the_static_jemalloc_is_in_use_with_the_daemons_settings(programs):
    environment = plain_environment(MALLOC_CONF="stats_print:true")
    command = [programs / "shardpropd", "--version"]
    report = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert "opt.dirty_decay_ms: 1000 " in report


def test_the_static_http_server_answers(programs):
    with serving(programs / "shardpropd", "--metrics", "localhost:0") as daemon:
        stats(daemon)  # by now the log names the port
        assert http_status(daemon.log.read_text(), "/metrics") == 200


def test_it_holds_every_python_source_and_no_c_library(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    for parent in ROOT / "client/python", ROOT / "daemon/worker":
        sources = {str(file.relative_to(parent)) for file in parent.rglob("*.py")}
        assert sources and sources - set(names) == set()
    assert [name for name in names if "libshardprop" in name] == []


def test_pytorch_is_an_extra_at_the_rules_version(programs):
    script = (
        "import importlib.metadata as m; print(m.version('shardprop'), *m.requires('shardprop'))"
    )
    found = re.fullmatch(
        r'(\S+) torch==(\S+); extra == "torch"\n', output(programs / "python", "-c", script)
    )
    printed = output(programs / "shardpropd", "--version")
    assert printed.startswith(f"shardpropd {found[1]} ") and printed.endswith(f" to {found[2]})\n")


def test_without_pytorch_the_rules_answer_and_workers_say_what_they_lack(programs):
    script = (
        "import json, sys, shardprop\n"
        "print(shardprop.Client(sys.argv[1]).call('propagate', json.loads(sys.argv[2]))['tier'])"
    )
    with serving(programs / "shardpropd") as daemon:
        tier = output(programs / "python", "-c", script, daemon.socket, json.dumps(mm()))
        refusal = query(programs / "shardprop", daemon, NEEDS_A_WORKER)["error"]
    assert tier == "native\n"
    assert f"{programs / 'python3'} has no PyTorch" in refusal["message"]


def test_workers_run_in_the_environments_python_even_through_a_link(
    programs, with_pytorch, tmp_path
):
    (tmp_path / "shardpropd").symlink_to(programs / "shardpropd")
    with serving(tmp_path / "shardpropd") as daemon:
        reply = query(programs / "shardprop", daemon, NEEDS_A_WORKER)
        assert (reply["tier"], reply["outputs"][0]["size"]) == ("eager", [3, 5])
        assert stats(daemon)["workers"]["sandbox"]["seccomp"]


SHOW_PACKAGE = "import shardprop; print(shardprop.__file__)"


def test_run_gives_the_package_to_another_python(programs):
    found = output(programs / "shardprop", "run", "--", sys.executable, "-c", SHOW_PACKAGE)
    assert found.startswith(str(programs.parent))


def test_it_also_works_from_a_target_folder(wheel, tmp_path):
    output(*PIP, "install", "--no-index", "--target", tmp_path, wheel)
    found = output(tmp_path / "bin/shardprop", "run", "--", sys.executable, "-c", SHOW_PACKAGE)
    assert found == f"{tmp_path}/shardprop/__init__.py\n"
