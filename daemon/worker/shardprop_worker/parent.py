"""Imports PyTorch once, then forks and reaps workers as daemon/pool/parent.c orders."""

import contextlib
import gc
import os
import signal
import socket
import struct
import sys
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from shardprop_worker import sandbox, tiers
from shardprop_worker.serve import serve

CONTROL_FD = 3
MESSAGE = struct.Struct("=IIi")  # kind, worker, value
FORK, REAP, READY, FAILED, FORKED, REAPED = range(6)
NOT_FORKED = 127
# A scheduler sends these to every process of a job. Only the daemon ends its workers.
JOB_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)

# Each thread's stack and heap would count against the cap, and threads do not survive a fork.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Work = Callable[[int], None]


def names(listed: str) -> list[str]:
    return listed.replace(",", " ").split()


def warm_up(memory_cap: str, gpu: str, imports: str, eager_namespaces: str) -> Work:
    os.environ.update(ONE_THREAD)
    options = tiers.Options(
        imports=names(imports),
        eager_namespaces=names(eager_namespaces),
        memory_cap=int(memory_cap),
        gpu=int(gpu) if int(gpu) >= 0 else None,
    )
    tiers.warm_up(options)
    confinement = sandbox.Sandbox(options.memory_cap, with_gpu=options.gpu is not None)
    gc.collect()
    gc.freeze()  # or a worker's collector would write to, and so copy, every page
    return partial(serve, confinement, options)


def explain(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "torch":
        return f"{sys.executable} has no PyTorch; --python names a Python that has"
    return f"{sys.executable} failed to load PyTorch or a --worker-import module: {error!r}"


def become_worker(work: Work, channel: int) -> NoReturn:
    status = 1
    try:
        # PyTorch's warnings would flood the daemon's log, and could forge lines in it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        work(channel)
        status = 0
    finally:
        os._exit(status)


def fork(control: socket.socket, work: Work, channel: int) -> int:
    """Returns the worker's pid, or 0 if the system has no room for it."""
    try:
        pid = os.fork()
    except OSError:
        return 0
    if pid == 0:
        control.close()
        become_worker(work, channel)
    return pid


def reap(pid: int) -> int:
    if not pid:
        return NOT_FORKED
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def take_orders(control: socket.socket, work: Work) -> None:
    pids = {}
    while True:
        order, files, _, _ = socket.recv_fds(control, MESSAGE.size, 1)
        if not order:
            return
        kind, worker, _ = MESSAGE.unpack(order)
        if kind == FORK:
            pids[worker] = fork(control, work, files[0])
            os.close(files[0])
            control.send(MESSAGE.pack(FORKED, worker, pids[worker]))
        else:
            control.send(MESSAGE.pack(REAPED, worker, reap(pids.pop(worker))))


def close_inherited_files() -> None:
    """By their list, since counting up to the limit can take minutes."""
    for number in map(int, os.listdir("/proc/self/fd")):
        if number > CONTROL_FD:
            with contextlib.suppress(OSError):  # the listing's own
                os.close(number)


def main(*settings: str) -> NoReturn:
    sandbox.tether()
    for number in JOB_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    close_inherited_files()
    control = socket.socket(fileno=CONTROL_FD)
    control.set_inheritable(False)
    try:
        work = warm_up(*settings)
    except BaseException as error:
        control.send(MESSAGE.pack(FAILED, 0, 0) + explain(error).encode(errors="replace")[:1024])
        os._exit(1)
    control.send(MESSAGE.pack(READY, 0, 0) + sys.modules["torch"].__version__.encode())
    take_orders(control, work)
    os._exit(0)
