"""The check as its user sees it: progress, the ops that differ, and the stored result."""

import gc
import gzip
import logging
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch._dynamo  # noqa: F401  DTensor imports it on first use; here, every fork shares it

import shardprop.torch
from shardprop._check.compare import HELLO, Comparer, Difference, Verdict
from shardprop._check.processes import run_jobs
from shardprop._check.verdicts import Outcome, Verdicts, conclude
from shardprop.torch._build import recognised_release
from shardprop.torch._coverage import result_path, store

# A line for each op: its name, the op that its strategy is derived from, and its calls as JSON.
CALLS = Path(__file__).with_name("calls.txt.gz")
PLANNER_OPS = ("aten.mm.default", "aten.add.Tensor")
BAR_WIDTH = 30


def _show_progress(done: int, total: int) -> None:
    filled = BAR_WIDTH * done // total
    bar = f"[{'#' * filled:{BAR_WIDTH}}] {100 * done // total:3}%"
    if sys.stderr.isatty():
        print(f"\r{bar}", end="\n" * (done == total), file=sys.stderr, flush=True)
    elif 10 * done // total > 10 * (done - 1) // total:
        print(bar, file=sys.stderr, flush=True)


def _run(jobs: list[Callable[[], Verdicts]]) -> list[Verdicts]:
    crashed = {release: Verdict(difference=Difference.CRASH) for release in HELLO["releases"]}
    results = [crashed] * len(jobs)
    gc.freeze()  # or each fork's collector would copy every page
    for done, (index, result) in enumerate(run_jobs(jobs), 1):
        results[index] = result or crashed
        _show_progress(done, len(jobs))
    gc.unfreeze()
    return results


def compare_all(seed: str = "", only: str = "") -> tuple[dict[str, Verdicts], Outcome]:
    """`only` is a pattern to find in the ops' names."""
    shardprop.torch.uninstall()  # It is on under `shardprop run`.
    warnings.simplefilter("ignore")
    logging.disable()
    with gzip.open(CALLS, "rt") as file:
        lines = [line.split(" ", 2) for line in file]
    calls = {op: text for op, _, text in lines}
    names = [op for op in calls if re.search(only, op)]
    comparer = Comparer(seed)
    jobs: list[Callable[[], Verdicts]] = [
        *(partial(comparer.compare_planner, op, calls[op]) for op in PLANNER_OPS),
        *(partial(comparer.compare_op, op, calls[op]) for op in names),
    ]
    results = _run(jobs)
    ops = dict(zip(names, results[len(PLANNER_OPS) :], strict=True))
    return ops, conclude(ops, {op: base for op, base, _ in lines}, results[: len(PLANNER_OPS)])


def _print_outcome(outcome: Outcome, total: int) -> None:
    width = max(map(len, outcome.differing), default=0)
    for op, reason in outcome.differing.items():
        print(f"{op:{width}}  {reason}")
    if not outcome.planner_agrees:
        print("Calls with a view's strided shards on several mesh dimensions stay with DTensor.")
    agree, differ = len(outcome.agreeing), len(outcome.differing)
    print(
        f"{agree} ops agree and are served, {differ} differ, and {total - agree - differ} have "
        f"nothing to compare. The nearest release is {outcome.nearest}."
    )


def main() -> int:
    known = recognised_release()
    print(
        f"Comparing PyTorch {torch.__version__} in {sys.executable} with the rules."
        + (f" It is recognised as {known}, and needs no check." if known else ""),
        flush=True,
    )
    try:
        result_path().parent.mkdir(parents=True, exist_ok=True)
        ops, outcome = compare_all()
        _print_outcome(outcome, len(ops))
        store(outcome.agreeing, outcome.differing, outcome.planner_agrees, HELLO["rules"])
    except OSError as error:
        print(f"shardprop: {error}; XDG_CACHE_HOME names the result's folder", file=sys.stderr)
        return 1
    print(f"The result is in {result_path()}")
    return 0
