"""`meson setup` on a machine that lacks something, and what `meson install` gives.

tests/cli/test_library.py builds a C client against the installed library.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.install.using import output, query, serving
from tests.pool.asking import request, script


def failed_setup(folder, **variables):
    command = [shutil.which("meson"), "setup", folder / "build", ROOT]
    finished = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert finished.returncode == 1
    return finished.stdout


def advised_packages(text):
    return set(re.search(r"sudo apt-get install (.*)", text)[1].split())


def test_a_missing_library_is_named_with_its_command(tmp_path):
    search_path = output("pkg-config", "--variable=pc_path", "pkg-config").strip()
    for folder in search_path.split(":"):
        for description in Path(folder).glob("*.pc"):
            if not description.name.startswith("libuv"):
                shutil.copy(description, tmp_path)
    text = failed_setup(tmp_path, PKG_CONFIG_LIBDIR=str(tmp_path), PKG_CONFIG_PATH="")
    assert "The build needs libuv." in text
    assert advised_packages(text) == {"libuv1-dev"}


def test_every_list_of_build_packages_is_complete(tmp_path):
    needed = advised_packages(failed_setup(tmp_path, CC="no-such-compiler"))
    assert {"gcc", "libuv1-dev"} <= needed
    for file in "dev", "deploy/Containerfile", "docs/install.md":
        assert needed - set(re.findall(r"[\w-]+", (ROOT / file).read_text())) == set(), file


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    output("meson", "install", "-C", build, "--no-rebuild", "--destdir", stage, env=os.environ)
    [daemon] = stage.rglob("shardpropd")
    return daemon.parent.parent


def test_the_installed_daemon_finds_its_worker_and_the_python_on_the_path(prefix, tmp_path):
    script(tmp_path / "python3", sys.executable, "-S", ROOT / "tests/pool/stand_in.py")
    with serving(prefix / "bin/shardpropd", PATH=str(tmp_path)) as daemon:
        assert query(prefix / "bin/shardprop", daemon, request("echo", 7))["outputs"] == [7]


def helps(program):
    overview = output(program, "--help")
    yield overview
    if program.name == "shardprop":
        commands = re.findall(r"^  ([a-z]+) ", overview, re.MULTILINE)
        assert {"query", "run"} <= set(commands)
        yield from (output(program, command, "--help") for command in commands)


@pytest.mark.parametrize("name", ["shardprop", "shardpropd"])
def test_the_man_page_says_all_that_the_help_says(prefix, name):
    command = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou", prefix / f"share/man/man1/{name}.1"]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert page.stderr == ""
    for text in helps(prefix / "bin" / name):
        for paragraph in text.split(" ", 1)[1].split("\n\n"):
            assert " ".join(paragraph.split()) in " ".join(page.stdout.split())
