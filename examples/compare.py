"""Runs train.py on 4 ranks twice, with stock DTensor and through one daemon, and compares.

The programs come from $SHARDPROP_BUILD, else from PATH. Arguments are passed to train.py.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

RANKS = 4
TRAINER = Path(__file__).with_name("train.py")


@dataclass
class Run:
    steps: list[dict[str, float]]
    log: str

    @property
    def losses(self) -> list[float]:
        return [step["loss"] for step in self.steps]

    def misses(self) -> tuple[int, int]:
        """How many all ranks had, and how many of those the C rules answered."""
        found = re.findall(r"(\d+) misses: (?:(\d+) native)?", self.log)
        return sum(int(count) for count, _ in found), sum(int(count or 0) for _, count in found)


def train(launcher: list[str], arguments: list[str], script: Path = TRAINER) -> Run:
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={RANKS}"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    finished = subprocess.run(
        [*launcher, *torchrun, *loopback, script, *arguments],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        sys.exit(f"the trainer failed:\n{finished.stderr}")
    lines = [line for line in finished.stdout.splitlines() if line.startswith("{")]
    return Run([json.loads(line) for line in lines], finished.stderr)


def print_table(stock: Run, served: Run) -> None:
    print("\nstep  length       loss   stock ms   shardprop ms")
    for before, after in zip(stock.steps, served.steps, strict=True):
        times = f"{1e3 * before['seconds']:10.0f} {1e3 * after['seconds']:14.0f}"
        print(f"{after['step']:4} {after['length']:7} {after['loss']:10.6f} {times}")
    totals = [1e3 * sum(step["seconds"] for step in run.steps) for run in (stock, served)]
    print(f"{'total':23} {totals[0]:10.0f} {totals[1]:14.0f}\n")


def main() -> None:
    program = shutil.which("shardprop", path=os.environ.get("SHARDPROP_BUILD"))
    if program is None:
        sys.exit("found no `shardprop`: set SHARDPROP_BUILD to the build folder")
    print(f"Training on {RANKS} ranks with stock DTensor...", flush=True)
    stock = train([], sys.argv[1:])
    print("Training again under `shardprop run`...", flush=True)
    with tempfile.TemporaryDirectory() as empty:
        # With no daemon at the default socket, `run` starts one from this build for all ranks.
        os.environ.pop("SHARDPROP_SOCKET", None)
        os.environ["XDG_RUNTIME_DIR"] = empty
        served = train([program, "run", "--summary", "--"], sys.argv[1:])

    print_table(stock, served)
    misses, native = served.misses()
    print(f"C rules answered {native} of the ranks' {misses} cache misses.")
    if stock.losses != served.losses:
        sys.exit(f"The losses differ:\n{stock.losses}\n{served.losses}")
    print("The losses are equal, bit for bit.")


if __name__ == "__main__":
    main()
