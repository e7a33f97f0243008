"""Starts the built programs: servers on private sockets, the load tool and the timer."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHARDPROP_BUILD", ROOT / "build")).resolve()
PATIENCE_SECONDS = 120

# On a host with one core they are the same.
CLIENT_CORE, SERVER_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def on_core(core: int | None, *command: object) -> list[str]:
    return [*([] if core is None else ["taskset", "-c", str(core)]), *map(str, command)]


def output_of(command: list[str]) -> str:
    return subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS)


def wait_until(holds: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.02)


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


@dataclass
class Server:
    pid: int
    socket: str

    def listens(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    def command(self, core: int | None, subcommand: str, *arguments: object) -> list[str]:
        program = BUILD / "shardprop"
        return on_core(core, program, subcommand, "--socket", self.socket, "--json", *arguments)

    def stats(self) -> Any:
        return json.loads(output_of(self.command(None, "stats")))

    def load(self, *arguments: object, core: int = CLIENT_CORE) -> Any:
        """Raises if an answer is wrong or lost."""
        command = self.command(core, "bench", "--vary", "--check", "1%", *arguments)
        return json.loads(output_of(command))


@contextlib.contextmanager
def _serving(command: list[str]) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory(prefix="sp-") as folder,
        running([*command, f"{folder}/socket"]) as process,
    ):
        server = Server(process.pid, f"{folder}/socket")
        wait_until(server.listens, f"{command} listens")
        yield server


def daemon(core: int | None = SERVER_CORE) -> contextlib.AbstractContextManager[Server]:
    return _serving(on_core(core, BUILD / "shardpropd", "--python", sys.executable, "--socket"))


def echo() -> contextlib.AbstractContextManager[Server]:
    return _serving(on_core(SERVER_CORE, BUILD / "tests/bench/echo"))


def timer(*arguments: object) -> tuple[list[int], list[int]]:
    """The two columns that timer.c prints."""
    output = output_of(on_core(CLIENT_CORE, BUILD / "tests/bench/timer", *arguments))
    numbers = [int(word) for word in output.split()]
    return numbers[0::2], numbers[1::2]


def save_requests(name: str, requests: list[dict[str, Any]]) -> Path:
    """For C rules alone, as the adapter asks. The file stays, for use with a profiler."""
    path = BUILD / f"tests/bench/{name}.jsonl"
    path.write_text("".join(json.dumps(one | {"tiers": ["native"]}) + "\n" for one in requests))
    return path
