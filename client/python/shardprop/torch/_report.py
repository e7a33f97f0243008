"""What the adapter tells its user: warnings, counts, and recorded requests."""

import contextlib
import ctypes
import fcntl
import json
import logging
import math
import os
import re
import sys
import threading
from collections import Counter
from typing import Any

from shardprop import _native
from shardprop._connections import Path


def warn(message: str) -> None:
    # Not warnings.warn, which a filter can turn into an exception in the midst of propagation.
    logging.getLogger("shardprop").warning("shardprop: %s", message)


class _Stock(threading.local):
    depth = 0  # above 0, a call is one that DTensor makes as it traces a decomposition


class Counts(ctypes.Structure):
    """Of the script's own misses. native/shortcut.c has the same fields, and writes to them."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("served", "embedded", "calls_in_stock"))

    def __init__(self) -> None:
        self.stock = _Stock()
        self.reset()

    def reset(self) -> None:
        self.served = 0  # all by the native tier, the only one that a miss is put to
        self.left: Counter[tuple[str, str]] = Counter()
        self.left_seconds = 0.0
        self.fallbacks: Counter[str] = Counter()
        self.embedded = 0
        self.differences = 0
        self.corrected: Counter[tuple[str, str]] = Counter()

    def note_correction(self, op: object, kind: str, why: str, gathered_bytes: int = 0) -> None:
        self.corrected[kind, str(op)] += 1
        if self.corrected[kind, str(op)] > 1:
            return
        if kind == "fault":
            warn(f"corrected {op}: stock DTensor would have given a wrong result, since {why}")
        elif kind == "replicated":
            warn(f"{op} runs replicated, and gathered {gathered_bytes:,} bytes: {why}")

    def snapshot(self) -> dict[str, Any]:
        left: dict[str, dict[str, int]] = {}
        for (op, reason), count in self.left.copy().most_common():
            left.setdefault(op, {})[reason] = count
        corrected: dict[str, dict[str, int]] = {}
        for (kind, op), count in self.corrected.copy().most_common():
            corrected.setdefault(kind, {})[op] = count
        return {
            "served": {"native": self.served} if self.served else {},
            "embedded": self.embedded,
            "left": left,
            "left_seconds": self.left_seconds,
            "fallbacks": dict(self.fallbacks),
            "differences": self.differences,
            "corrected": corrected,
        }

    def print_summary(self) -> None:
        misses = self.served + self.left.total()
        if not misses and not self.corrected:
            return  # A launcher or a data loader.
        who = f"rank {os.environ['RANK']}" if "RANK" in os.environ else f"process {os.getpid()}"
        parts = [f"{self.served} native"] if self.served else []
        spent = f" in {self.left_seconds:.3f} s" if self.left else ""
        parts.append(f"{self.left.total()} left to DTensor{spent}")
        if self.corrected:
            parts.append(f"{self.corrected.total()} corrected")
        if self.differences:
            parts.append(f"{self.differences} DIFFERENT from DTensor")
        lines = [f"{misses} misses: {', '.join(parts)}"]
        lines += [f"  {count} {op}: {reason}" for (op, reason), count in self.left.most_common()]
        lines += [f"  {n} {op} corrected: {kind}" for (kind, op), n in self.corrected.most_common()]
        lines += [
            f"  {count} of FakeTensor's fallbacks: {tier}" for tier, count in self.fallbacks.items()
        ]
        sys.stderr.write("".join(f"shardprop: {who}: {line}\n" for line in lines))


def _json_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value


def request_json(packed: bytes) -> str:
    """The request as `shardprop query` reads it, open to every tier."""
    request = _native.unpack(packed)
    del request["tiers"]
    return json.dumps(_json_value(request), separators=(",", ":"))


class Recorder:
    """Appends each line in one write, so that ranks can share the file."""

    def __init__(self, path: Path) -> None:
        self._path = os.path.abspath(path)
        self._failed = False
        # The size and time of an earlier recording that `shardprop run` would have replaced.
        is_runs = self._path == os.path.abspath(os.environ.get("_SHARDPROP_RECORD", ""))
        self._old = os.environ.get("_SHARDPROP_OLD_RECORD") if is_runs else None
        if os.path.isfile(self._path):
            with open(self._path, "rb") as file:
                if not re.match(rb'\s*(\{\s*"op"|$)', file.read(256)):
                    raise ValueError(f"{self._path} is not a recording; name another file")
        open(self._path, "ab").close()

    def _empty_if_old(self, file: int) -> None:
        with contextlib.suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        now = os.fstat(file)
        if now.st_size and f"{now.st_size} {now.st_mtime_ns}" == self._old:
            os.ftruncate(file, 0)
        self._old = None

    def _append(self, text: str) -> None:
        with open(self._path, "ab", buffering=0) as file:
            if self._old:
                self._empty_if_old(file.fileno())
            if file.write(text.encode()) != len(text):
                raise OSError("the write was cut short")

    def record(self, request: bytes) -> None:
        if self._failed:
            return
        try:
            self._append(request_json(request) + "\n")
        except OSError as error:
            self._failed = True
            warn(f"recording to {self._path} has stopped: {error}")
