"""Programs on four ranks give the unsharded result with the adapter, and do not without it."""

import functools
import multiprocessing
import os
from operator import methodcaller

import pytest
import shardprop.torch
import torch
import torch._dynamo  # once, rather than in each child
from shardprop.torch._placements import parse
from torch.utils._pytree import tree_leaves

from tests.truth import dispatched, threads
from tests.truth.dispatched import waves

pytestmark = pytest.mark.each_release
PROGRAMS = [*dispatched.CORRECTED, *dispatched.ANSWERED]
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)


def in_child(work):
    """A wrong answer can leave a rank waiting for ever."""
    reader, writer = multiprocessing.Pipe(duplex=False)

    def child():
        torch.set_num_threads(1)
        writer.send(work())
        os._exit(0)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    writer.close()
    try:
        return reader.recv()
    finally:
        process.kill()
        process.join()


def run_on_ranks(program, **options):
    """Each rank's complaint, if any, and the adapter's counts. No options mean no adapter."""

    def on_rank(_, meshes):
        def place(tensor, text):
            placements = list(map(parse, text.split(",")))
            return threads.placed(tensor, meshes[threads.SHAPES[len(placements) - 1]], placements)

        wanted, got = tree_leaves(program(lambda tensor, _: tensor)), tree_leaves(program(place))
        pairs = zip(wanted, list(map(threads.whole_of, got)), strict=True)
        return next(filter(None, (threads.difference(*pair, 4) for pair in pairs)), None)

    def work():
        ranks = threads.Ranks(implicit_replication=False)
        if options:
            shardprop.torch.install(**options)
        answers = ranks.each(on_rank)
        complaints = [answers.get(rank, "it waits for ever") for rank in range(threads.WORLD)]
        return [
            each and f"{type(each).__name__}: {each}" for each in complaints
        ], shardprop.torch.stats()

    return in_child(work)


@pytest.fixture
def run(in_new_process):
    return functools.partial(in_new_process, run_on_ranks)


@each_program
def test_the_adapter_gives_the_unsharded_result(run, program):
    complaints, stats = run(program, embedded=True, verify=False)
    assert complaints == [None] * threads.WORLD
    assert stats["corrected"] or program in dispatched.CORRECTED


@each_program
def test_stock_dtensor_does_not(run, program):
    assert any(run(program)[0])


def logsumexp_beside_a_shard(d):
    return d(waves(2, 4, 8), "S(2)").logsumexp(1, keepdim=True)


def test_verify_keeps_a_correction_and_counts_no_difference(run):
    complaints, stats = run(logsumexp_beside_a_shard, embedded=True, verify=True)
    assert complaints == [None] * threads.WORLD
    assert (stats["differences"], stats["corrected"]["fault"]) == (0, {"aten.logsumexp.default": 4})


def one_call(function, placement, d):
    return function(d(waves(8, 4).exp(), placement))


@pytest.mark.parametrize(
    ("function", "placement"),
    [
        (methodcaller("histogram", 4), "S(0)"),
        (torch.nonzero, "S(0)"),
        (torch.unbind, "S(0)"),
        (torch.relu_, "P(sum)"),
        (torch.pdist, "S(0)"),
    ],
)
def test_gathering_has_a_limit(run, function, placement):
    program, size = functools.partial(one_call, function, placement), 8 * 4 * 8
    assert not any(run(program, embedded=True, gather_limit=size)[0])
    for limit in (size - 1, 0):
        (complaint,) = set(run(program, embedded=True, gather_limit=limit)[0])
        assert f"gather {size} bytes" in complaint
        assert "--gather-limit" in complaint


def add_a_partial_in_place(d):
    tensors = [d(waves(4), "P(sum)"), d(waves(4), "R")]
    torch._foreach_add_(tensors, d(waves(), "P(sum)"), alpha=1)


def test_every_rank_raises_alike_where_an_in_place_op_has_no_true_choice(run):
    (complaint,) = set(run(add_a_partial_in_place, embedded=True)[0])
    assert "redistribute that to Replicate first" in complaint


def test_a_random_op_stays_refused(run):
    (complaint,) = set(run(functools.partial(one_call, torch.poisson, "S(0)"), embedded=True)[0])
    assert complaint.startswith("NotImplementedError")
