"""The pages on ops say what the build and the sources have."""

import json
import re
import subprocess

import pytest

from docs.generate_ops_page import lines
from tests.conftest import BUILD, ROOT

PAGE = ROOT / "docs/ops.md"


@pytest.fixture(scope="module")
def ops():
    return json.loads(subprocess.check_output([BUILD / "shardprop", "ops", "--embedded", "--json"]))


def test_the_page_is_current(ops):
    assert PAGE.read_text() == "\n".join(lines(ops)) + "\n", "run ./dev ops-page"


@pytest.mark.parametrize(("aspect", "columns"), [("sharding", [2]), ("metadata", [2, 3])])
def test_each_covered_name_is_listed_once(ops, aspect, columns):
    rows = [line.split("|") for line in lines(ops) if line.startswith("|")]
    cells = " ".join(row[column] for row in rows for column in columns)
    listed = re.findall(r"`(\w+)`", re.sub(r"`(\w+)\(_\)`", r"`\1` `\1_`", cells))
    assert sorted(listed) == sorted({entry["op"].split(".")[1] for entry in ops if entry[aspect]})


def test_the_worked_example_is_the_real_rule():
    source = (ROOT / "core/ops/image/grid_sampling.c").read_text()
    excerpts = re.findall(r"```c\n(.*?)```", (ROOT / "docs/adding-an-op.md").read_text(), re.DOTALL)
    assert excerpts
    assert [excerpt for excerpt in excerpts if excerpt not in source] == []
