"""The training runs that several rows share. Each is made once, when a row first needs it."""

import json
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from . import programs
from .trainer import Adapter, Miss, Trainer, trainers

LAYERS = 8
FIRST_LENGTH = 16
NEW_LENGTHS = range(24, 264, 8)  # many, since a step varies by more than its served misses take
WARM_REPEATS = 2
SERVED = ("socket", "embedded")


@dataclass
class Steps:
    """Seconds. `new` is what a step takes above the warm steps of its length."""

    new: list[float] = field(default_factory=list)
    warm: list[float] = field(default_factory=list)


@dataclass
class Recording:
    requests: list[dict[str, Any]]
    file: Path
    stock: list[Miss]


def adapters(daemon: programs.Server) -> dict[str, Adapter]:
    return {"stock": None, "socket": {"socket": daemon.socket}, "embedded": {"embedded": True}}


def check_served(group: dict[str, Trainer]) -> None:
    """The adapter goes on without a daemon, or without itself, and that must not pass for one."""
    for name in group.keys() & SERVED:
        stats = group[name].adapter_stats()
        if not stats["served"] or (name == "socket" and stats["embedded"]):
            raise RuntimeError(f"the misses were not served as intended: {name}: {stats}")


def _train(group: dict[str, Trainer], steps: dict[str, Steps]) -> None:
    for trainer in group.values():
        trainer.steps(FIRST_LENGTH)
    for last, length in pairwise((FIRST_LENGTH, *NEW_LENGTHS)):
        for name, trainer in group.items():
            # The step after a wait is slower by as much as its served misses take.
            _, cold, *warm = trainer.steps(last, *[length] * (1 + WARM_REPEATS))
            steps[name].new.append(cold - median(warm))
            steps[name].warm += warm


def _first_step(name: str, adapter: Adapter) -> float:
    with trainers({name: adapter}, LAYERS, times_misses=False) as group:
        cold, *warm = group[name].steps(*[FIRST_LENGTH] * (1 + WARM_REPEATS))
        check_served(group)
    return cold - median(warm)


@dataclass
class Trials:
    rounds: int
    stock_limit: float  # seconds for one call

    def first_steps(self) -> dict[str, list[float]]:
        """Seconds above a warm step. A process gives only one, so there are more rounds."""
        with programs.daemon(core=None) as daemon:
            modes = adapters(daemon)
            turns = [{n: _first_step(n, modes[n]) for n in modes} for _ in range(self.rounds**2)]
        return {name: [turn[name] for turn in turns] for name in modes}

    @cached_property
    def steps(self) -> dict[str, Steps]:
        steps = {name: Steps() for name in ("stock", *SERVED)}
        with programs.daemon(core=None) as daemon:
            for _ in range(2 * self.rounds):
                with trainers(adapters(daemon), LAYERS, times_misses=False) as group:
                    _train(group, steps)
                    check_served(group)
        return steps

    @cached_property
    def recording(self) -> Recording:
        with tempfile.NamedTemporaryFile("r") as file:
            recorder = {"embedded": True, "record": file.name}
            with trainers({"stock": None, "recorder": recorder}, LAYERS) as group:
                for length in (FIRST_LENGTH, *NEW_LENGTHS[:10]):
                    for trainer in group.values():
                        trainer.steps(length)
                stock = group["stock"].misses()
            recorded = [json.loads(line) for line in dict.fromkeys(file)]
        # Loss parallel's questions about sizes alone are not among stock's timed misses.
        requests = [request for request in recorded if "meshes" in request]
        return Recording(requests, programs.save_requests("misses", requests), stock)
