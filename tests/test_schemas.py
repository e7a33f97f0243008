"""The checked-in table of schemas matches the installed PyTorch."""

from core.meta.generate_schemas import table
from tests.conftest import ROOT


def test_the_table_is_what_the_generator_prints():
    assert (ROOT / "core/meta/schemas.inc").read_text().splitlines() == list(table())
