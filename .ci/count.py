"""Prints "N passed, N failed" from the logs of a test run, and exits non-zero on any failure.

usage: count.py FAILED_COMMANDS LOG...

A log is pytest's JUnit XML or Meson's testlog.json.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def pytest_outcomes(log: Path) -> Iterator[bool]:
    for case in ElementTree.parse(log).iter("testcase"):
        marks = {child.tag for child in case}
        if "skipped" not in marks:
            yield not marks & {"failure", "error"}


def check_outcomes(log: Path) -> Iterator[bool]:
    for suite in map(json.loads, log.read_text().splitlines()):
        totals = re.search(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", suite["stdout"])
        run, failures, errors = map(int, totals.groups()) if totals else (0, 0, 0)
        yield from [True] * (run - failures - errors)
        # A suite that crashes or hangs prints no totals.
        yield from [False] * max(failures + errors, suite["result"] != "OK")


def main(failed_commands: str, *logs: str) -> int:
    outcomes: list[bool] = []
    for log in filter(Path.exists, map(Path, logs)):
        outcomes += pytest_outcomes(log) if log.suffix == ".xml" else check_outcomes(log)
    # A failure of the build or of a linter is in no log, and must not read as "0 failed".
    failed = max(outcomes.count(False), int(failed_commands))
    print(f"{outcomes.count(True)} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
