"""Runs PyTorch's op_db and module_db through DTensor on four ranks, and prints the totals."""

import argparse
import functools
import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.truth.whole.survey import (
    REFUSED,
    RIGHT,
    SOME_RANKS,
    WRONG,
    Plan,
    subjects_matching,
    survey,
)


def main():
    parser = argparse.ArgumentParser(prog="./dev truth", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the ops' and modules' names")
    parser.add_argument("--stock", action="store_true", help="without shardprop")
    parser.add_argument("--samples", type=int, default=400, help="the most of each op")
    parser.add_argument("--placings", type=int, default=1, help="how often to place each sample")
    parser.add_argument("--seed", default="0")
    options = parser.parse_args()
    plan = Plan(options.samples, options.placings, options.seed, options.stock)

    subjects, verdicts, served, left = subjects_matching(options.pattern), Counter(), 0, Counter()
    with ProcessPoolExecutor(
        len(os.sched_getaffinity(0)), multiprocessing.get_context("fork")
    ) as pool:
        for subject, outcomes in zip(
            subjects, pool.map(functools.partial(survey, plan=plan), subjects), strict=True
        ):
            verdicts.update(outcome.verdict for outcome in outcomes)
            served += sum(outcome.served for outcome in outcomes)
            left += sum((outcome.left for outcome in outcomes), Counter())
            for verdict in (WRONG, SOME_RANKS, REFUSED):
                if texts := [outcome.text for outcome in outcomes if outcome.verdict == verdict]:
                    share = f"{len(texts)} of {len(outcomes)}"
                    print(f"{subject}: {share} {verdict}: {min(texts, key=len)}", flush=True)

    for reason, count in left.most_common(30):
        print(f"{count} misses left to DTensor: {reason}")
    total = verdicts.total()
    for verdict in (RIGHT, REFUSED, WRONG, SOME_RANKS):
        print(f"{verdicts[verdict]} of {total} {verdict} ({verdicts[verdict] / total:.2%})")
    if not plan.stock:
        misses = served + left.total()
        print(f"{served} of {misses} misses answered in C ({served / misses:.2%})")
    return bool(verdicts[WRONG] or verdicts[SOME_RANKS])


if __name__ == "__main__":
    sys.exit(main())
