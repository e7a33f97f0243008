"""What the ranks compute under shardprop's placements is what the op computes unsharded."""

import functools
import warnings

import pytest
import torch

from tests.differential.harness.check import SCALE, listed_in_child
from tests.truth.faults import EMPTY_SHARD, FAULTS
from tests.truth.ranks import Impossible, Untrue
from tests.truth.trials import draw_trial, generators

CALLS = int(150 * SCALE)
GENERATORS = generators()
NO_CPU_KERNEL = ("attention.gpu", "matmul.grouped", "matmul.scaled")
ONLY_UNTRIED_OPS = ("convolution.", "linalg.broadcast_systems", "copies.reading_a_scalar")


def verdict(generator, number):
    """Empty for a call that is true, a description for one that is not, and None if untried."""
    warnings.simplefilter("ignore")
    trial = draw_trial(generator, number)
    if not trial or any(fault.covers(trial) for fault in FAULTS if fault is not EMPTY_SHARD):
        return None
    try:
        trial.run()
    except Impossible:
        return None
    except Untrue as untrue:
        is_known = untrue.kind == "raises" and EMPTY_SHARD.covers(trial)
        return None if is_known else f"{trial}\n    {untrue}"
    return ""


@pytest.mark.parametrize(
    "family", [name for name in GENERATORS if not name.startswith(NO_CPU_KERNEL + ONLY_UNTRIED_OPS)]
)
def test_shards_make_up_the_whole(family):
    torch.set_num_threads(1)
    verdicts = listed_in_child(functools.partial(verdict, GENERATORS[family]), CALLS)
    found = [each for each in verdicts if each is not None]
    untrue = "\n".join(sorted(filter(None, found), key=len)[:8])
    assert not untrue, f"if DTensor chooses the same, list this in faults.py:\n{untrue}"
    assert len(found) > CALLS / 5
