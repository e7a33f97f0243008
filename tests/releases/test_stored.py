"""What shardprop 0.1.0 captured and recorded still opens, beside the answers that it gave."""

import json
import subprocess
from pathlib import Path

STORED = Path(__file__).with_name("stored-0.1.0")
AS_THEN = ("--torch", "2.14")  # goes with TORCH_2_14


def answers(build, *arguments):
    printed = subprocess.check_output([build / "shardprop", *arguments, "--embedded"], cwd=STORED)
    return [json.loads(line) for line in printed.splitlines()]


def test_recorded_requests(build):
    then = list(map(json.loads, (STORED / "replies.jsonl").read_text().splitlines()))
    assert answers(build, "query", "requests.jsonl", *AS_THEN) == then
    tiers = [reply["tier"] for reply in answers(build, "query", "requests.jsonl")]
    assert len(then) > 5 and tiers == ["native"] * len(then)


def test_a_captured_graph(build):
    for flags in ((), AS_THEN):
        (plan,) = answers(build, "graph", "--json", "graph.json", *flags)
        assert plan["totals"] == json.loads((STORED / "totals.json").read_text())
