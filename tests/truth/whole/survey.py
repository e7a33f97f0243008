"""Runs cases through DTensor, forward and backward, and holds them against the unsharded run."""

import faulthandler
import logging
import multiprocessing
import os
import random
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field

import shardprop.torch
import torch
from torch.distributed.tensor import Replicate

from tests.truth import threads
from tests.truth.whole import cases

RIGHT, REFUSED, WRONG, SOME_RANKS = "right", "refused", "wrong", "fails on some ranks"
CASE_SECONDS = 30


@dataclass(frozen=True)
class Plan:
    samples: int  # of each op or module
    placings: int  # of each sample
    seed: str = "0"
    stock: bool = False


@dataclass
class Outcome:
    verdict: str
    text: str
    served: int = 0
    left: Counter = field(default_factory=Counter)


def weight_like(result, number):
    generator = torch.Generator().manual_seed(number)
    return torch.randn(result.shape, dtype=result.dtype, generator=generator)


def unsharded_results(case):
    """None if there is nothing to compare with."""
    tensors = [t.detach().clone(memory_format=torch.contiguous_format) for t in case.tensors]
    tensors = [
        t.requires_grad_(old.requires_grad) for t, old in zip(tensors, case.tensors, strict=True)
    ]
    try:
        with cases.Unrepeatable() as seen:
            case.function([t.detach().clone() for t in tensors])
        results = case.run(tensors, weight_like)
    except Exception:
        return None
    is_dense = all(r.layout == torch.strided for r in results if torch.is_tensor(r))
    return results if is_dense and not seen.is_random and not seen.is_uninitialised else None


def judge(world, case, wanted, draw):
    shape, placements = draw.choice(threads.SHAPES), []
    for number, tensor in enumerate(case.tensors):
        drawn = threads.draw_placements(draw, tensor, shape, placements[-1] if placements else None)
        placements.append([Replicate()] * len(shape) if number in case.state else drawn)
    follows, results = draw.random() < 0.5, {}

    def run(rank, meshes):
        def weight_for(result, number):
            own = getattr(result, "placements", [Replicate()] * len(shape))
            where = [p if follows and p.is_shard() else Replicate() for p in own]
            return threads.placed(weight_like(result, number), meshes[shape], where)

        tensors = [
            threads.placed(t, meshes[shape], p)
            for t, p in zip(case.tensors, placements, strict=True)
        ]
        results[rank] = case.run(tensors, weight_for)

    def compare(rank, _):
        narrowest = min((t.itemsize for t in case.tensors if t.is_floating_point()), default=8)
        wholes = list(map(threads.whole_of, results[rank]))
        found = enumerate(
            threads.difference(*pair, narrowest) for pair in zip(wanted, wholes, strict=True)
        )
        return next((f"result {i} is {text}" for i, text in found if text), None)

    text = " ".join(",".join(map(str, each)) for each in placements)
    answers = world.each(run)
    if len(results) == threads.WORLD:
        answers = world.each(compare)
        verdict = WRONG if any(answers.values()) or len(answers) < threads.WORLD else RIGHT
    else:
        verdict = SOME_RANKS if results or len(answers) < threads.WORLD else REFUSED
    found = next(filter(None, answers.values()), "")
    detail = " ".join(str(found).split())[:200]
    return Outcome(verdict, f"{detail}\n    {text}: {case.text[:300]}"), len(
        answers
    ) == threads.WORLD


def run_subject(writer, subject, plan, first):
    """Sends each trial's number before it starts, and then its outcome."""
    warnings.simplefilter("ignore")
    logging.disable()
    faulthandler.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    torch.set_num_threads(1)
    world = threads.Ranks()
    if not plan.stock:
        shardprop.torch.install(embedded=True)
    before = Outcome("", "")
    for index, case in enumerate(cases.cases_of(subject, plan.samples, plan.seed)):
        numbers = range(max(first, index * plan.placings), (index + 1) * plan.placings)
        wanted = unsharded_results(case) if numbers else None
        for number in numbers if wanted is not None else ():
            writer.send((number, case.text))
            outcome, is_usable = judge(
                world, case, wanted, random.Random(f"{plan.seed} {subject} {number}")
            )
            stats = shardprop.torch.stats()
            left = Counter(
                {f"{op}: {why}": n for op in stats["left"] for why, n in stats["left"][op].items()}
            )
            now = Outcome("", "", sum(stats["served"].values()), left)
            outcome.served, outcome.left, before = (
                now.served - before.served,
                left - before.left,
                now,
            )
            writer.send(outcome)
            if not is_usable:
                os._exit(0)
    writer.send(None)
    os._exit(0)


def survey(subject, plan):
    """In processes of its own, since a wrong answer can crash or hang a rank."""
    outcomes, first = [], 0
    while True:
        reader, writer = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=run_subject, args=(writer, subject, plan, first)
        )
        child.start()
        writer.close()
        message = ()
        try:
            while reader.poll(CASE_SECONDS) and (message := reader.recv()) is not None:
                if isinstance(message, Outcome):
                    outcomes.append(message)
                else:
                    first = message[0] + 1
        except EOFError:
            pass
        child.kill()
        child.join()
        if message is None:
            return outcomes
        assert message, f"the samples of {subject} could not be made"
        if not isinstance(message, Outcome):
            outcomes.append(Outcome(SOME_RANKS, f"a crash or a hang\n    {message[1][:300]}"))


def subjects_matching(pattern):
    return [subject for subject in cases.SUBJECTS if re.search(pattern, subject)]
