"""The layout that docs/architecture.md describes."""

import graphlib
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import torch

from tests.conftest import BUILD, ROOT

ROOMS = ["base", "meta", "rule", "ops", "shard", "foreach", "explain", "symbolic"]
SHARED = [*(f"core/{room}" for room in ROOMS), "core", "core/graph", "core/training", "proto"]
# Lowest first. The client and the daemon do not include each other.
STACKS = [[*SHARED, "client"], [*SHARED, "daemon/rpc", "daemon"]]
BENEATH = {layer: stack[: height + 1] for stack in STACKS for height, layer in enumerate(stack)}

INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)
GENERATED = {"families.h"}  # made by Meson, beside the file that includes it
SYSTEM_HEADERS = re.compile(r"(uv|unistd|fcntl|time|signal|pthread|threads|sys/(?!types).*)\.h")


def layer_of(path):
    """The innermost layer that holds the path, or None."""
    return max((name for name in BENEATH if path.startswith(f"{name}/")), key=len, default=None)


def includes_of(layer):
    files = [
        file
        for file in (ROOT / layer).rglob("*.[ch]")
        if layer_of(str(file.relative_to(ROOT))) == layer
    ]
    assert files, f"{layer} has no sources"
    for file in files:
        for quote, header in INCLUDE.findall(file.read_text()):
            if header not in GENERATED:
                yield str(file.relative_to(ROOT)), quote, header


@pytest.mark.parametrize("layer", BENEATH)
def test_includes_are_spelled_from_the_root_and_point_down(layer):
    wrong = [
        (file, header)
        for file, quote, header in includes_of(layer)
        if (quote == '"' or layer_of(header))
        and (".." in header or layer_of(header) not in BENEATH[layer])
    ]
    assert wrong == []


@pytest.mark.parametrize("layer", [layer for layer in SHARED if layer.startswith("core")])
def test_the_core_has_no_io_or_clock(layer):
    includes = includes_of(layer)
    assert [
        (file, header) for file, _, header in includes if SYSTEM_HEADERS.fullmatch(header)
    ] == []


CORE = sorted((ROOT / "core").rglob("*.[ch]"))


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_files_or_types_of_the_core_share_a_name():
    assert repeated(stem.name for stem in {path.with_suffix("") for path in CORE}) == []
    types = re.compile(r"^(?:struct|enum|union) (\w+) \{", re.MULTILINE)
    assert repeated(name for path in CORE for name in types.findall(path.read_text())) == []


def test_the_functions_that_files_mirror_are_dtensors():
    folder = Path(torch.__file__).parent / "distributed/tensor"
    source = "".join(path.read_text() for path in folder.rglob("*.py"))
    defined = set(re.findall(r"(?:def|class) (\w+)", source))
    tops = (path.read_text().partition("*/")[0].partition("Mirrors")[2] for path in CORE)
    named = {name for top in tops for name in re.findall(r"\w*(?:_|[a-z][A-Z])\w*", top)}
    assert len(named) > 50 and named - defined == set()


def test_no_files_call_each_other_in_a_circle():
    compiled = json.loads((BUILD / "compile_commands.json").read_text())
    objects = [BUILD / one["output"] for one in compiled if "tests/" not in one["output"]]
    listed = subprocess.check_output(["nm", "-gA", *filter(Path.exists, objects)], text=True)
    symbols = [(line.split(":")[0], *line.split()[-2:]) for line in listed.splitlines()]
    definer = {name: file for file, kind, name in symbols if kind != "U"}
    order = graphlib.TopologicalSorter()
    for file, kind, name in symbols:
        if kind == "U" and name in definer:
            order.add(file, definer[name])
    assert len(list(order.static_order())) > 100  # raises at a circle
