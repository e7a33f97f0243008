"""What the adapter may serve on the installed PyTorch, and the file in which a check stores it."""

import hashlib
import json
import os
import shlex
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from shardprop.torch._build import recognised_release, source_digest
from shardprop.torch._report import warn

FORMAT = 1


@dataclass(frozen=True)
class Coverage:
    release: str | None  # if the build is recognised
    agreeing: dict[str, str] | None = None  # after a check: each op's release
    planner_agrees: bool = True  # on shortest paths through several mesh dimensions
    differing: Collection[str] = ()

    def serves_nothing(self) -> bool:
        return self.release is None and self.agreeing is None

    def release_for(self, op: str) -> str | None:
        """On a recognised build, an op needs no check unless one found it to differ."""
        return None if op in self.differing else (self.agreeing or {}).get(op, self.release)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _build() -> str:
    """The commit tells apart builds that differ only in their C++."""
    return _digest([source_digest(), torch.version.git_version])


def result_path() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME", "")
    folder = cache if os.path.isabs(cache) else os.path.expanduser("~/.cache")
    return Path(folder, "shardprop", f"check-{_build()[:16]}.json")


def store(
    agreeing: dict[str, str], differing: Collection[str], planner_agrees: bool, rules: str
) -> None:
    result: dict[str, Any] = {
        "format": FORMAT,
        "torch": torch.__version__,
        "build": _build(),
        "rules": rules,
        "planner_agrees": planner_agrees,
        "agreeing": dict(sorted(agreeing.items())),
        "differing": sorted(differing),
    }
    path = result_path()
    # Ranks may be reading it.
    unfinished = path.with_suffix(f".{os.getpid()}")
    unfinished.write_text(json.dumps(result | {"checksum": _digest(result)}, indent=1) + "\n")
    unfinished.replace(path)


def _read_result(release: str | None, rules: str) -> Coverage:
    try:
        result = json.loads(result_path().read_bytes())
        is_whole = result.pop("checksum") == _digest(result)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        is_whole = False
    if not is_whole:
        raise ValueError("it is damaged")
    if result["build"] != _build():
        raise ValueError("it is for another build of PyTorch")
    if (result["format"], result["rules"]) != (FORMAT, rules):
        raise ValueError("it is for another build of shardprop")
    return Coverage(release, result["agreeing"], result["planner_agrees"], set(result["differing"]))


def find_coverage(rules: str) -> Coverage:
    """Warns once if there is anything that the user should do."""
    coverage, notes = Coverage(recognised_release()), []
    try:
        if os.path.lexists(result_path()):
            return _read_result(coverage.release, rules)
    except (OSError, ValueError) as error:
        notes.append(f"ignoring {result_path()}: {getattr(error, 'strerror', error)}")
    if coverage.serves_nothing():
        notes.append(
            f"this build of PyTorch ({torch.__version__}) is not recognised, so nothing is served"
        )
    if notes:
        warn(f"{'; '.join(notes)}; run `shardprop check --python {shlex.quote(sys.executable)}`")
    return coverage
