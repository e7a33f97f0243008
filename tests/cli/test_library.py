"""libshardprop as a C program sees it after `meson install`."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def output(*command, **variables):
    return subprocess.check_output(command, env={**os.environ, **variables}, text=True)


@pytest.fixture(scope="module")
def installed(build, tmp_path_factory):
    """The folder of the installed libraries, and the flags that pkg-config gives for them."""
    options = json.loads((build / "meson-info/intro-buildoptions.json").read_text())
    if next(option["value"] for option in options if option["name"] == "b_sanitize") != "none":
        pytest.skip("a sanitized library needs a sanitized program")
    stage = tmp_path_factory.mktemp("stage")
    output("meson", "install", "-C", build, "--no-rebuild", "--destdir", stage)
    [description], [header] = stage.rglob("shardprop.pc"), stage.rglob("shardprop.h")
    prefix = f"--define-variable=prefix={header.parent.parent}"
    flags = output("pkg-config", prefix, "--static", "--cflags", "--libs", description)
    return description.parent.parent, flags.split()


@pytest.mark.parametrize("library", ["libshardprop.so", "libshardprop.a"])
def test_the_manuals_example_builds_and_answers(installed, tmp_path, library):
    folder, flags = installed
    [example] = re.findall(r"```c\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
    (tmp_path / "example.c").write_text(example)
    flags = [f"-l:{library}" if flag == "-lshardprop" else flag for flag in flags]
    program = tmp_path / "example"
    output("cc", "-std=c99", "-Wall", "-Werror", tmp_path / "example.c", "-o", program, *flags)
    reply = json.loads(output(program, LD_LIBRARY_PATH=str(folder)))
    assert reply["outputs"][0]["size"] == [8, 4]


@pytest.mark.parametrize(
    ("library", "table"), [("libshardprop.so", "-D"), ("libshardprop.a", "-g")]
)
def test_only_the_api_is_exported(installed, library, table):
    declared = re.findall(r"SHARDPROP_API .*?(\w+)\(", (ROOT / "client/shardprop.h").read_text())
    symbols = output("nm", table, "--defined-only", installed[0] / library)
    assert set(re.findall(r"^\w+ \w (\w+)", symbols, re.M)) == set(declared) - {"__attribute__"}
