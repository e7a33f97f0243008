"""What the ranks compute under shardprop's placements is what the op computes unsharded."""

import warnings

import pytest
import torch

from tests.differential.harness.check import SCALE, listed_in_child
from tests.truth.faults import EMPTY_SHARD, FAULTS
from tests.truth.ranks import Impossible, Untrue
from tests.truth.trials import generators, trials

CALLS = int(150 * SCALE)
GENERATORS = generators()
NO_CPU_KERNEL = ("attention.gpu", "matmul.grouped", "matmul.scaled")
ONLY_UNTRIED_OPS = ("convolution.", "linalg.broadcast_systems", "copies.reading_a_scalar")


def verdicts(generator):
    """None for each call that is true, and a description for each that is not."""
    warnings.simplefilter("ignore")
    for trial in trials(generator, CALLS):
        if any(fault.covers(trial) for fault in FAULTS if fault is not EMPTY_SHARD):
            continue
        try:
            trial.run()
            yield None
        except Impossible:
            continue
        except Untrue as untrue:
            if not (untrue.kind == "raises" and EMPTY_SHARD.covers(trial)):
                yield f"{trial}\n    {untrue}"


@pytest.mark.parametrize(
    "family", [name for name in GENERATORS if not name.startswith(NO_CPU_KERNEL + ONLY_UNTRIED_OPS)]
)
def test_shards_make_up_the_whole(family):
    torch.set_num_threads(1)
    found = listed_in_child(verdicts(GENERATORS[family]))
    untrue = "\n".join(sorted(filter(None, found), key=len)[:8])
    assert not untrue, f"if DTensor chooses the same, list this in faults.py:\n{untrue}"
    assert len(found) > CALLS / 5
