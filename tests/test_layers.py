"""Each folder includes only from itself and from the folders beneath it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

SHARED = ["core/meta", "core/shard", "core/foreach", "core", "proto"]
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
