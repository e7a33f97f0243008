"""The benchmark's random calls get answers, and do not merely end early."""

import pytest

from tests.bench import sweeps
from tests.differential.harness.check import ask_rules


@pytest.mark.parametrize("call", [sweeps.bmm, sweeps.attention, sweeps.attention_backward])
def test_several_split_factors_fit_the_budget_on_four_mesh_dimensions(call):
    replies = ask_rules(sweeps.sweep(call, 4, (2, 4, 8), 100))
    errors = [reply["error"]["message"] for reply in replies if "error" in reply]
    assert all("hash seed" in message for message in errors)
    assert len(errors) < 15
