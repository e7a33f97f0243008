"""From the verdicts on each op and release to the ops that may be served."""

from collections import Counter
from dataclasses import dataclass, field

from shardprop._check.compare import Difference, Verdict

# Fewer calls that both answer are too few to trust.
LEAST_ANSWERED = 4

Verdicts = dict[str, Verdict]  # by release


@dataclass
class Outcome:
    nearest: str  # the release with which most ops agree
    planner_agrees: bool
    agreeing: dict[str, str] = field(default_factory=dict)  # each op's release
    differing: dict[str, str] = field(default_factory=dict)  # each op's reason


def _agrees(verdict: Verdict) -> bool:
    return not verdict.difference and verdict.answered >= LEAST_ANSWERED


def _shared_difference(ops: dict[str, Verdicts]) -> str | None:
    for op, verdicts in ops.items():
        kinds = {verdict.difference for verdict in verdicts.values()}
        if None not in kinds and (shared := kinds & {Difference.COSTS, Difference.CHOICE}):
            return f"{min(kind.value for kind in shared if kind)}, seen in {op}"
    return None


def conclude(ops: dict[str, Verdicts], bases: dict[str, str], planner: list[Verdicts]) -> Outcome:
    """`bases` gives the op from whose strategy DTensor derives another's."""
    newest_first = list(reversed(planner[0]))
    votes = Counter({r: sum(_agrees(each[r]) for each in ops.values()) for r in newest_first})
    releases = [release for release, _ in votes.most_common()]
    # An op whose own strategy differs says nothing about the planner.
    planned = [each[releases[0]].difference for each in planner]
    outcome = Outcome(releases[0], planner_agrees=set(planned) == {None})
    shared = _shared_difference(ops)

    def reason_against(op: str, release: str) -> str | None:
        if difference := ops[op][release].difference:
            return difference.value
        base = bases.get(op, "")
        if base in ops and reason_against(base, release):
            return f"its strategy is derived from that of {base}"
        return shared

    for op, verdicts in ops.items():
        fitting = (r for r in releases if _agrees(verdicts[r]) and not reason_against(op, r))
        if release := next(fitting, None):
            outcome.agreeing[op] = release
        elif reason := reason_against(op, outcome.nearest):
            outcome.differing[op] = reason
    return outcome
