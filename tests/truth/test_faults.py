"""Each listed fault is DTensor's own, and shardprop corrects it."""

import faulthandler
import multiprocessing
import os
import re
import resource

import pytest
import shardprop
import torch
import torch._dynamo  # once, rather than in each child
import torch.distributed as dist
from shardprop.torch._placements import parse
from torch.distributed._local_tensor import LocalTensor, LocalTensorMode
from torch.distributed.tensor import DTensor
from torch.testing._internal.distributed.fake_pg import FakeStore

from tests.conftest import ROOT
from tests.differential.harness import sharded
from tests.truth import ranks
from tests.truth.dispatched import CORRECTED
from tests.truth.faults import FAULTS
from tests.truth.trials import Trial, first_rank

EFFECTS = ("is right", "is wrong", "raises")
PRESENT = [f for f in FAULTS if not f.up_to or torch.__version__ <= f"{f.up_to}.99"]
each_fault = pytest.mark.parametrize("fault", PRESENT, ids=lambda fault: fault.title)
pytestmark = pytest.mark.each_release


def placed(fault, place):
    """The example with `place(tensor, texts)` for each tensor."""
    texts = (re.split(r",(?![^(]*\))", each) for each in fault.placements.split())
    return ranks.each_use(fault.example, lambda tensor: place(tensor, next(texts)))


def stock_effect(fault):
    """Runs the example on stock DTensor, with PyTorch's own simulation of the ranks."""
    count = torch.Size(fault.mesh).numel()
    dist.init_process_group("fake", rank=0, world_size=count, store=FakeStore())
    mesh = dist.init_device_mesh("cpu", fault.mesh)

    def dtensor(whole, texts):
        local = LocalTensor(
            dict(enumerate(ranks.distribute(whole, texts, fault.mesh, {}).values()))
        )
        layout = {"shape": whole.shape, "stride": whole.stride()}
        with LocalTensorMode(count):
            return DTensor.from_local(local, mesh, list(map(parse, texts)), **layout)

    call = placed(fault, dtensor)
    wholes = ranks.results_of(ranks.each_use(fault.example, torch.clone))
    with LocalTensorMode(count):
        try:
            results = ranks.results_of(call)
        except (RuntimeError, IndexError):
            return "raises"
    try:
        for whole, result in zip(wholes, results, strict=True):
            shards = result._local_tensor._local_tensors
            locals_ = {at: shards[rank] for rank, at in enumerate(ranks.coordinates(fault.mesh))}
            texts = list(map(sharded.placement_text, result.placements))
            ranks.check_output(whole, locals_, texts, fault.mesh, {}, compare_values=True)
    except ranks.Untrue:
        return "is wrong"
    return "is right"


@each_fault
def test_stock_dtensor_has_it(fault):
    def child():
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        torch.set_num_threads(1)
        torch.manual_seed(0)
        os._exit(10 + EFFECTS.index(stock_effect(fault)))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode != 1, "see stderr"
    assert ("crashes" if process.exitcode < 0 else EFFECTS[process.exitcode - 10]) == fault.effect


@each_fault
def test_shardprop_corrects_it(fault):
    mesh = first_rank(fault.mesh)
    specs = placed(fault, lambda t, texts: sharded.spec_of(t, mesh, list(map(parse, texts))))
    if fault.is_refused:
        with pytest.raises(shardprop.Error, match="to Replicate first") as refusal:
            Trial(fault.example, specs, fault.mesh)
        assert refusal.value.corrected
        return
    trial = Trial(fault.example, specs, fault.mesh)
    assert {reply["correction"] for reply in trial.replies.values()} == {"fault"}
    torch.manual_seed(0)
    trial.run()


def test_the_docs_list_the_same_faults():
    page = (ROOT / "docs/dtensor-faults.md").read_text().partition("## Where DTensor refuses")[0]
    rows = re.findall(r"^\| ([^|]+) \|", page, re.M)
    assert set(rows) - {"Fault", "---"} == {fault.title for fault in FAULTS} | set(
        CORRECTED.values()
    )
