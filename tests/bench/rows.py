"""The rows of the table. docs/performance.md gives each one's method."""

import os
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import compare

from . import compiling, decoding, hard_calls, programs, sweeps
from .figures import Figure, median_pair
from .graphs import graph, search
from .programs import CLIENT_CORE, SERVER_CORE
from .trainer import new_process, trainers
from .trials import FIRST_LENGTH, LAYERS, NEW_LENGTHS, SERVED, Trials, adapters, check_served

Figures = Iterator[Figure]

PASSES = 30
GROWTH_ROUNDS = 31
LAYERS_FOR_300_PARAMETERS = 33
UNSUPPORTED = 6  # as timer.c prints it


def core(trials: Trials) -> Figures:
    file, turns = trials.recording.file, []
    with trainers({"stock": None}, LAYERS) as group:
        for length in (FIRST_LENGTH, *NEW_LENGTHS):
            earlier = len(group["stock"].misses())
            group["stock"].steps(length)
            times, codes = programs.timer("core", file, PASSES)
            answered = (time / 1e9 for time, code in zip(times, codes, strict=True) if not code)
            stock = (miss.seconds for miss in group["stock"].misses()[earlier:])
            turns.append((median(answered), median(stock)))
    yield Figure("core, bytes in to bytes out, median", *median_pair(turns))


def slowest(trials: Trials) -> Figures:
    with new_process() as process:
        calls = process.submit(hard_calls.measure, trials.stock_limit).result()
    file = programs.save_requests("slowest", [call.request for call in calls])
    times, codes = programs.timer("same", file, 5)
    for index, call in enumerate(calls):
        seconds = median(times[index :: len(calls)]) / 1e9
        fault = "C rules gave no answer" if codes[index] else ""
        yield Figure(call.what, seconds, call.stock_seconds, stopped=call.stopped, fault=fault)


def sweep(trials: Trials) -> Figures:
    worst, seconds, faults = {}, [], []
    for name, requests in sweeps.sweeps().items():
        times, codes = programs.timer("same", programs.save_requests("sweep", requests), 5)
        # A pause of the host would be the worst call's time, so each call's best pass counts.
        best = [min(times[index :: len(requests)]) for index in range(len(requests))]
        worst[f"{name}, worst of {len(requests):,}"] = requests[best.index(max(best))]
        seconds.append(max(best) / 1e9)
        faults.append("" if set(codes) <= {0, UNSUPPORTED} else "a call ended in an error")
    with new_process() as process:
        calls = process.submit(hard_calls.measure_requests, worst, trials.stock_limit).result()
    for call, ours, fault in zip(calls, seconds, faults, strict=True):
        yield Figure(call.what, ours, call.stock_seconds, stopped=call.stopped, fault=fault)


def round_trip(trials: Trials) -> Figures:
    file = trials.recording.file
    with programs.daemon() as daemon, programs.echo() as echo:
        ours, bare = programs.timer(
            "trip", file, PASSES * trials.rounds, daemon.socket, echo.socket
        )
    yield Figure(
        "round trip, p50", median(ours) / 1e9, median(bare) / 1e9, "echo", is_overhead=True
    )


def throughput(trials: Trials) -> Figures:
    recording = trials.recording
    single = [request for request in recording.requests if "_foreach_" not in request["op"]]
    mixes = {
        "all misses": (recording.file, recording.stock),
        "no foreach calls": (
            programs.save_requests("single", single),
            [m for m in recording.stock if "_foreach_" not in m.op],
        ),
    }
    flags = "--connections", 4, "--depth", 64, "--seconds", trials.rounds
    with programs.daemon() as daemon:
        for name, (file, misses) in mixes.items():
            ours = daemon.load(*flags, file)["per_second"]
            stock = len(misses) / sum(m.seconds for m in misses)
            what = f"pipelined throughput of one core, {name}"
            yield Figure(what, ours, stock, unit="per second")


def miss(_: Trials) -> Figures:
    with programs.daemon(core=None) as daemon, trainers(adapters(daemon), LAYERS) as group:
        for length in (FIRST_LENGTH, *NEW_LENGTHS):
            for trainer in group.values():
                trainer.steps(length)
        check_served(group)
        times = {name: median(m.seconds for m in group[name].misses()) for name in group}
    for name in SERVED:
        yield Figure(f"a miss seen from Python, {name}", times[name], times["stock"])


def foreach(_: Trials) -> Figures:
    times = {}
    with (
        programs.daemon(core=None) as daemon,
        trainers(adapters(daemon), LAYERS_FOR_300_PARAMETERS) as group,
    ):
        for name, trainer in group.items():
            trainer.steps(FIRST_LENGTH)
            misses = [m for m in trainer.misses() if m.in_optimizer and "_foreach_" in m.op]
            times[name] = median(m.seconds for m in misses)
        check_served(group)
    for name in SERVED:
        what = f"foreach AdamW call, 300 parameters, {name}"
        yield Figure(what, times[name], times["stock"])


def first_step(trials: Trials) -> Figures:
    times = {name: median(seconds) for name, seconds in trials.first_steps().items()}
    for name in SERVED:
        yield Figure(f"first step above a warm step, {name}", times[name], times["stock"])


def new_length(trials: Trials) -> Figures:
    times = {name: median(steps.new) for name, steps in trials.steps.items()}
    for name in SERVED:
        yield Figure(f"new length above a warm step, {name}", times[name], times["stock"])


def warm_step(trials: Trials) -> Figures:
    times = {name: median(steps.warm) for name, steps in trials.steps.items()}
    for name in SERVED:
        yield Figure(f"a warm step, {name}", times[name], times["stock"], is_overhead=True)


def compiles(trials: Trials) -> Figures:
    cases = {
        "2 layers, one by one": compiling.Case(2),
        "the same, batch dynamic too": compiling.Case(2, dynamic_batch=True),
        "4 layers in one graph": compiling.Case(4, one_graph=True),
    }
    with programs.daemon(core=None) as daemon:

        def run(name: str, case: compiling.Case) -> compiling.Compile:
            with new_process() as process:
                return process.submit(
                    compiling.compile_blocks, adapters(daemon)[name], case
                ).result()

        for what, case in cases.items():
            turns = [(run("socket", case), run("stock", case)) for _ in range(trials.rounds)]
            whole = median_pair([(ours.seconds, stock.seconds) for ours, stock in turns])
            part = median_pair([(ours.propagation, stock.propagation) for ours, stock in turns])
            yield Figure(f"torch.compile, dynamic length: {what}", *whole)
            yield Figure(f"its propagation: {what}", *part)


def decode(trials: Trials) -> Figures:
    with programs.daemon(core=None) as daemon:
        for name, adapter in adapters(daemon).items():
            with new_process() as process:
                tokens = process.submit(decoding.decode, adapter, trials.rounds**2).result()
            new, again = median_pair(tokens)
            yield Figure(f"a decoded token, {name}", new, again, "no misses", is_overhead=True)


def busy_workers(trials: Trials) -> Figures:
    file = trials.recording.file
    idle, busy = [], []
    with programs.daemon(CLIENT_CORE) as daemon:

        def p99() -> float:
            report = daemon.load("--rate", 5000, "--seconds", 1, file, core=SERVER_CORE)
            return float(report["latency_us"]["all"]["p99"]) / 1e6

        def all_are_busy() -> bool:
            workers = daemon.stats()["workers"]
            return bool(workers["running"] == workers["limit"])

        # The workers' parent starts on the daemon's first core, and stays when the daemon moves.
        flags = "--fallback", 1, "--vary", "--depth", 8
        daemon.load(*flags, "--count", 60)
        os.sched_setaffinity(daemon.pid, {SERVER_CORE})
        for _ in range(2 * trials.rounds - 1):
            idle.append(p99())
            with programs.running(daemon.command(CLIENT_CORE, "bench", *flags, "--seconds", 600)):
                programs.wait_until(all_are_busy, "every worker is busy")
                busy.append(p99())
    what = "native p99 while every worker is busy"
    yield Figure(what, median(busy), median(idle), "idle workers", is_overhead=True)


def _growth(what: str, sizes: tuple[int, int], cost: Callable[[int], tuple[float, int]]) -> Figures:
    """`cost` gives seconds and bytes, from runs of one length, which the host disturbs alike."""
    rounds = [[cost(size) for size in sizes] for _ in range(GROWTH_ROUNDS)]
    time, tenfold_time = median_pair([(one[0], tenfold[0]) for one, tenfold in rounds])
    memory, tenfold_memory = median_pair([(one[1], tenfold[1]) for one, tenfold in rounds])
    what, against = f"{sizes[1]:,} {what}", f"{sizes[0]:,}"
    yield Figure(f"{what}, time", tenfold_time, time, against, is_overhead=True)
    yield Figure(f"{what}, memory", tenfold_memory, memory, against, "bytes", is_overhead=True)


def _load_new_daemon(*arguments: object) -> tuple[Any, int]:
    """The report, and by how much the daemon's peak memory grew."""
    with programs.daemon() as daemon:
        before = daemon.peak_bytes()
        return daemon.load(*arguments), daemon.peak_bytes() - before


def _lengthened(tensors: list[dict[str, Any]], length: int) -> list[dict[str, Any]]:
    """Each has a first size of its own, so that none is answered as a repeat."""
    cycle = (tensors[index % len(tensors)] for index in range(length))
    return [one | {"size": [64 * (i + 1), *one["size"][1:]]} for i, one in enumerate(cycle)]


def list_length(trials: Trials) -> Figures:
    request = next(r for r in trials.recording.requests if r["op"] == "aten._foreach_lerp_.Scalar")
    *lists, weight = request["args"]

    def cost(length: int) -> tuple[float, int]:
        args = [*(_lengthened(tensors, length) for tensors in lists), weight]
        file = programs.save_requests(f"list-{length}", [request | {"args": args}])
        report, memory = _load_new_daemon("--count", 100_000 // length, file)
        if report["errors"]:
            raise RuntimeError(f"{file} got {report['errors']}")
        return report["latency_us"]["all"]["p50"] / 1e6, memory

    yield from _growth("list elements", (1000, 10000), cost)


def connections(trials: Trials) -> Figures:
    def cost(count: int) -> tuple[float, int]:
        flags = "--connections", count, "--count", 50_000
        report, memory = _load_new_daemon(*flags, trials.recording.file)
        return count / report["per_second"], memory

    yield from _growth("connections", (100, 1000), cost)


def gloo(_: Trials) -> Figures:
    run = [str(programs.BUILD / "shardprop"), "run"]
    with programs.daemon(core=None) as daemon:
        launchers = {
            "stock": [],
            "socket": [*run, "--socket", daemon.socket, "--"],
            "embedded": [*run, "--embedded", "--"],
        }
        runs = {name: compare.train(how, ["--steps", "20"]) for name, how in launchers.items()}
    first = {name: run.steps[0]["seconds"] for name, run in runs.items()}
    later = {name: median(step["seconds"] for step in run.steps[1:]) for name, run in runs.items()}
    for what, times in (("first step", first), ("step of a new length", later)):
        for name in SERVED:
            fault = "" if runs[name].losses == runs["stock"].losses else "the losses differ"
            yield Figure(f"4 gloo ranks, {what}, {name}", times[name], times["stock"], fault=fault)


def _by_name(*rows: Callable[[Trials], Figures]) -> dict[str, Callable[[Trials], Figures]]:
    return {row.__name__.replace("_", "-"): row for row in rows}


# The manual shows those that a user would decide by.
MANUAL_ROWS = _by_name(
    first_step,
    new_length,
    warm_step,
    gloo,
    compiles,
    decode,
    miss,
    foreach,
    core,
    sweep,
    graph,
    search,
)
ROWS = MANUAL_ROWS | _by_name(
    slowest, round_trip, throughput, busy_workers, list_length, connections
)
