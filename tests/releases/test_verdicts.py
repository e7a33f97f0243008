"""How the check goes from its comparisons to the ops that are served."""

import os

import pytest
from shardprop._check.compare import Difference, Verdict
from shardprop._check.processes import run_jobs
from shardprop._check.verdicts import conclude

AGREES, UNTRIED = Verdict(answered=50), Verdict(answered=1)
DIFFERS = Verdict(answered=50, difference=Difference.CANDIDATES)


def on(old, new):
    return {"old": old, "new": new}


def test_an_op_takes_the_nearest_release_that_agrees():
    ops = {
        "both": on(AGREES, AGREES),
        "a": on(AGREES, DIFFERS),
        "b": on(AGREES, DIFFERS),
        "c": on(DIFFERS, AGREES),
        "neither": on(DIFFERS, DIFFERS),
        "derived": on(AGREES, AGREES),
        "rare": on(UNTRIED, UNTRIED),
    }
    outcome = conclude(ops, {"derived": "neither"}, [on(DIFFERS, AGREES)])
    assert outcome.agreeing == {"both": "old", "a": "old", "b": "old", "c": "new"}
    assert list(outcome.differing) == ["neither", "derived"] and not outcome.planner_agrees


@pytest.mark.parametrize("difference", [Difference.COSTS, Difference.CHOICE])
def test_a_difference_in_shared_code_counts_against_every_op(difference):
    seen = Verdict(difference=difference)
    outcome = conclude({"a": on(seen, seen), "b": on(AGREES, AGREES)}, {}, [on(AGREES, AGREES)])
    assert not outcome.agreeing and outcome.differing["b"] == f"{difference.value}, seen in a"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_job_that_dies_or_never_ends_costs_only_itself(monkeypatch):
    def spin():
        while True:
            pass

    monkeypatch.setattr("shardprop._check.processes.JOB_CPU_SECONDS", 0.2)
    jobs = [lambda: "first", lambda: os._exit(1), spin, lambda: "last"]
    assert dict(run_jobs(jobs)) == {0: "first", 1: None, 2: None, 3: "last"}
