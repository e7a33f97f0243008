"""What the ranks compute under shardprop's placements is what the op computes unsharded."""

import functools
import warnings

import pytest
import torch

from tests.differential.harness.check import SCALE, listed_in_child
from tests.truth.ranks import Impossible, Untrue
from tests.truth.trials import draw_trial, generators

CALLS = int(150 * SCALE)
GENERATORS = generators()
NO_CPU_KERNEL = ("attention.gpu", "matmul.widening", "matmul.grouped", "matmul.scaled")
ONLY_UNTRIED_OPS = ("linalg.broadcast_systems", "copies.reading_a_scalar")


def verdict(generator, number):
    """Empty for a call that is true, a description for one that is not, and None if untried."""
    warnings.simplefilter("ignore")
    trial = draw_trial(generator, number)
    if not trial:
        return None
    try:
        trial.run()
    except Impossible:
        return None
    except Untrue as untrue:
        return f"{trial}\n    {untrue}"
    return ""


@pytest.mark.each_release
@pytest.mark.parametrize(
    "family", [name for name in GENERATORS if not name.startswith(NO_CPU_KERNEL + ONLY_UNTRIED_OPS)]
)
def test_shards_make_up_the_whole(family):
    torch.set_num_threads(1)
    verdicts = listed_in_child(functools.partial(verdict, GENERATORS[family]), CALLS)
    found = [each for each in verdicts if each is not None]
    untrue = "\n".join(sorted(filter(None, found), key=len)[:8])
    assert not untrue, untrue
    assert len(found) > CALLS / 10
