import argparse
import os
import sys
import time
import traceback

from . import page
from .figures import Figure, table
from .programs import ROOT
from .rows import MANUAL_ROWS, ROWS
from .trials import Trials


def main() -> None:
    parser = argparse.ArgumentParser(
        "./dev bench",
        description="Measures shardprop beside its baselines. With no arguments it measures the "
        "rows of the manual, and rewrites docs/performance.md; otherwise it only prints.",
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--quick", action="store_true", help="one round, and stop stock sooner")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")

    # A daemon's settings must not come from the user's environment.
    for name in [name for name in os.environ if name.startswith("SHARDPROP_")]:
        if name != "SHARDPROP_BUILD":
            del os.environ[name]
    trials = Trials(rounds=1, stock_limit=2) if options.quick else Trials(rounds=3, stock_limit=15)
    figures: list[Figure] = []
    failed, start = [], time.monotonic()
    for name in options.rows or MANUAL_ROWS:
        print(f"{time.monotonic() - start:4.0f} s  {name}", file=sys.stderr)
        try:
            figures += ROWS[name](trials)
        except (Exception, SystemExit):
            traceback.print_exc()
            failed.append(name)
    print(f"{time.monotonic() - start:4.0f} s  done\n", file=sys.stderr)
    print(table(figures))
    if failed:
        sys.exit(f"These rows failed, so nothing was written: {', '.join(failed)}")
    if not options.rows and not options.quick:
        page.write(ROOT / "docs/performance.md", figures, len(trials.recording.requests))


if __name__ == "__main__":
    main()
