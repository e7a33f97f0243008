"""The checked-in tables match the releases of PyTorch."""

import gzip
import json
import os

import pytest
import torch
from shardprop.torch._build import recognised_release

from core.meta.describe_schemas import schema_flags
from core.meta.generate_schemas import RELEASES, ops_of, table
from tests.conftest import ROOT
from tests.differential.harness.check import covered_ops
from tests.releases.changes import changes, definitions, schema_lines
from tests.releases.store_calls import CALLS

PYTHONS = os.environ.get("SHARDPROP_RELEASE_PYTHONS")


@pytest.mark.skipif(not PYTHONS, reason="SHARDPROP_RELEASE_PYTHONS is not set")
def test_the_table_of_schemas_is_what_the_generator_prints():
    ops = [ops_of(python) for python in PYTHONS.split(":")]
    printed = list(table(ops))
    assert (ROOT / "core/meta/schemas.inc").read_text().splitlines() == printed, "./dev releases"
    assert any(line.startswith("+ aten.") for line in schema_lines(ops[0], ops[-1]))


@pytest.mark.each_release
def test_the_installed_release_is_recognised():
    assert recognised_release() == torch.__version__.partition("+")[0]


def test_each_release_has_a_digest_and_the_extra_names_the_newest():
    digests = json.loads((ROOT / "client/python/shardprop/torch/release_digests.json").read_text())
    assert list(digests.values()) == list(RELEASES.values())
    assert f'"torch=={[*RELEASES.values()][-1]}"' in (ROOT / "pyproject.toml").read_text()


def test_the_check_has_calls_for_every_functional_op_that_has_a_strategy():
    with gzip.open(CALLS, "rt") as file:
        stored = {line.partition(" ")[0] for line in file}
    missing = [name.split(".")[1:] for name in covered_ops("sharding") - stored]
    ops = [getattr(getattr(torch.ops.aten, op), overload) for op, overload in missing]
    schemas = [op._schema for op in ops if schema_flags(op)["DTENSOR_STRATEGY"]]
    assert [str(s) for s in schemas if not s.is_mutable] == [], "./dev check-calls"


def test_changes_name_the_code_that_differs_and_not_its_comments():
    old = 'OPS = [1]\nclass A:\n def f(x): return 1\ndef g(x):\n "old"\n return x\ndef gone(): pass'
    new = 'OPS = [2]\nclass A:\n def f(x): return 2\ndef g(x: int):\n "new"\n return x # why'
    found = list(changes(definitions(old), definitions(new)))
    assert found == [("~", "A.f"), ("~", "OPS"), ("-", "gone")]
