"""Runs jobs in forked processes, since an odd call can crash PyTorch or never return."""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import TypeVar

MOST_PROCESSES = 16
JOB_CPU_SECONDS = 60

Result = TypeVar("Result")


def _serve(
    jobs: Sequence[Callable[[], object]], channel: Connection, others: list[Connection]
) -> None:
    for other in others:
        other.close()  # or this process would not see its parent go
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            job = jobs[channel.recv()]
            signal.setitimer(signal.ITIMER_PROF, JOB_CPU_SECONDS)  # its signal is fatal
            channel.send(job())


def run_jobs(jobs: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result | None]]:
    """Gives each job's index and result as it ends. The result is None if its process died."""
    context = multiprocessing.get_context("fork")
    waiting = list(reversed(range(len(jobs))))
    running: dict[Connection, int] = {}

    def assign(channel: Connection) -> None:
        running[channel] = waiting.pop()
        channel.send(running[channel])

    while waiting or running:
        while waiting and len(running) < min(len(os.sched_getaffinity(0)), MOST_PROCESSES):
            ours, theirs = context.Pipe()
            context.Process(
                target=_serve, args=(jobs, theirs, [ours, *running]), daemon=True
            ).start()
            theirs.close()
            assign(ours)
        for channel in wait(list(running)):
            assert isinstance(channel, Connection)
            index = running.pop(channel)
            try:
                result = channel.recv()
            except (EOFError, ConnectionError):
                result = None
            if waiting and result is not None:
                assign(channel)
            else:
                channel.close()
            yield index, result
