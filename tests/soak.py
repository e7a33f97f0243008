"""Sends a private daemon millions of requests while its workers are killed. Fails if a reply is
wrong or lost, or if the daemon's memory or open files grow."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.conftest import BUILD, running_daemon
from tests.daemon.wire import MIB, stats

KILL_SECONDS = 2
WORKERS_SHARE = "0.05%"
MOST_GROWTH = 2 * MIB  # of 20 million requests, leaking 32 bytes in every hundredth exceeds this


def start_load(stack, daemon, count, *arguments):
    command = [BUILD / "shardprop", "bench", "--socket", daemon.socket, "--json", "--vary"]
    command += ["--count", str(count), "--connections", "8", "--depth", "32", *arguments]
    load = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    stack.callback(load.kill)
    return load


def watch(daemon, loads):
    """Kills a worker now and then. Returns how many, and samples of (resident bytes, files)."""
    kills, samples = 0, []
    while any(load.poll() is None for load in loads):
        now = stats(daemon)
        files = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
        samples.append((now["memory"]["resident_bytes"], files))
        if pids := now["workers"]["pids"]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pids[kills % len(pids)], signal.SIGKILL)
                kills += 1
        time.sleep(KILL_SECONDS)
    return kills, samples


def peaks_by_quarter(values):
    bounds = [len(values) * quarter // 4 for quarter in range(5)]
    return [max(values[bounds[i] : bounds[i + 1]]) for i in range(4)]


def report(count, tallies, kills, samples, last):
    """Prints the figures, and returns what is amiss."""
    total = {
        key: sum(tally[key] for tally in tallies)
        for key in ("answered", "right", "unchecked", "wrong", "lost")
    }
    print(", ".join(f"{number:,} {key}" for key, number in total.items()))
    print(f"in {max(tally['seconds'] for tally in tallies):.0f} s; {kills} workers killed")
    print(f"answers by tier: {last['answers']}\nerrors: {last['errors']}")
    if len(samples) < 4:
        return ["the run was too short to judge its memory"]
    resident, files = map(peaks_by_quarter, zip(*samples, strict=True))
    print("peak MiB in each quarter:", *(f"{peak / MIB:.1f}" for peak in resident))
    print("most open files in each quarter:", *files)
    holds = {
        "a reply was wrong or lost": total["answered"] == count and not total["wrong"],
        "no worker both answered and was killed": kills and last["answers"]["fake"],
        "memory grew": resident[3] <= max(resident[:2]) + MOST_GROWTH,
        "open files grew": files[3] <= max(files[:2]) + 2,  # a worker may be starting
    }
    return [fault for fault, held in holds.items() if not held]


def main():
    parser = argparse.ArgumentParser("./dev soak", description=__doc__)
    parser.add_argument("millions", nargs="?", type=int, default=20, help="of requests (20)")
    count = parser.parse_args().millions * 1_000_000
    with contextlib.ExitStack() as stack:
        drawn = Path(stack.enter_context(tempfile.TemporaryDirectory()), "requests.jsonl")
        drawn.write_bytes(subprocess.check_output([BUILD / "tests/fuzz/print_requests"]))
        print(f"{len(drawn.read_bytes().splitlines()):,} drawn requests, and a transformer layer")
        # A small cache is full early, so that its growth does not read as a leak.
        flags = ["--python", sys.executable, "--cache-memory", "256K"]
        daemon = stack.enter_context(running_daemon(*flags))
        # FakeTensor differs from the kernels on odd calls, so only the layer's go to workers.
        loads = [
            start_load(stack, daemon, count // 2, drawn),
            start_load(stack, daemon, count // 2, "--fallback", WORKERS_SHARE),
        ]
        kills, samples = watch(daemon, loads)
        tallies = [json.load(load.stdout) for load in loads]
        if faults := report(count, tallies, kills, samples, stats(daemon)):
            sys.exit(f"FAILED: {'; '.join(faults)}")


if __name__ == "__main__":
    main()
