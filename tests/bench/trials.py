"""The training runs that several rows share. Each is made once, when a row first needs it."""

import json
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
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
    """Seconds. The first two are what a step takes above the warm steps of its length."""

    first: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)
    warm: list[float] = field(default_factory=list)
    misses: list[Miss] = field(default_factory=list)


@dataclass
class Recording:
    requests: list[dict[str, Any]]
    file: Path
    stock: list[Miss]


def adapters(daemon: programs.Server) -> dict[str, Adapter]:
    return {"stock": None, "socket": {"socket": daemon.socket}, "embedded": {"embedded": True}}


def check_served(group: dict[str, Trainer]) -> None:
    """The adapter goes on without a daemon, or without itself, and that must not pass for one."""
    stats = {name: group[name].adapter_stats() for name in SERVED}
    if stats["socket"]["embedded"] or not all(counts["served"] for counts in stats.values()):
        raise RuntimeError(f"the misses were not served as intended: {stats}")


def _train(group: dict[str, Trainer], steps: dict[str, Steps]) -> None:
    for length in (FIRST_LENGTH, *NEW_LENGTHS):
        turns = [
            {name: trainer.step(length) for name, trainer in group.items()}
            for _ in range(1 + WARM_REPEATS)
        ]
        for name in group:
            cold, *warm = (turn[name] for turn in turns)
            above = steps[name].first if length == FIRST_LENGTH else steps[name].new
            above.append(cold - median(warm))
            steps[name].warm += warm
    for name, trainer in group.items():
        steps[name].misses += trainer.misses()


@dataclass
class Trials:
    rounds: int
    stock_limit: float  # seconds for one call

    @cached_property
    def steps(self) -> dict[str, Steps]:
        steps = {name: Steps() for name in ("stock", *SERVED)}
        with programs.daemon(core=None) as daemon:
            for _ in range(self.rounds):
                with trainers(adapters(daemon), LAYERS) as group:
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
                        trainer.step(length)
                stock = group["stock"].misses()
            recorded = [json.loads(line) for line in dict.fromkeys(file)]
        # Loss parallel's questions about sizes alone are not among stock's timed misses.
        requests = [request for request in recorded if "meshes" in request]
        return Recording(requests, programs.save_requests("misses", requests), stock)
