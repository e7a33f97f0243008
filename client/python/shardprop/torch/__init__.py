"""The PyTorch adapter: C rules answer DTensor's cache misses, and DTensor keeps the rest."""

import atexit
import contextlib
import os
from typing import Any

from shardprop._connections import Path
from shardprop.torch._capture import capture
from shardprop.torch._descriptors import describe, materialize
from shardprop.torch._link import Link
from shardprop.torch._report import Counts, Recorder, warn

__all__ = ["capture", "describe", "install", "materialize", "stats", "uninstall"]

_installed = contextlib.ExitStack()
_counts = Counts()
os.register_at_fork(after_in_child=_counts.reset)


def install(
    socket: Path | None = None,
    *,
    embedded: bool = False,
    timeout: float = 1.0,
    verify: bool = False,
    record: Path | None = None,
    summary: bool = False,
    gather_limit: int | None = None,
) -> None:
    """Switches the adapter on for every thread, in place of any earlier installation.

    socket: the daemon's; by default $SHARDPROP_SOCKET, else the default socket.
    embedded: use the C rules in this process, and no daemon.
    timeout: seconds after which a silent daemon is replaced by the embedded rules for a while.
    verify: compute DTensor's answer too, use that unless ours corrects it, and log each
        difference. Implies `summary`.
    record: a file to which each request is appended as a line of JSON.
    summary: print `stats()` to stderr at exit.
    gather_limit: the most bytes that a call may gather for want of a strategy; by default 256 MiB.
        With 0, such a call raises DTensor's error.
    """
    if gather_limit is not None and not (type(gather_limit) is int and 0 <= gather_limit < 1 << 63):
        raise ValueError(f"gather_limit must be a whole number of bytes, not {gather_limit!r}")
    try:
        link = Link(socket, embedded, timeout, _counts)
    except ImportError as error:
        warn(f"the adapter is off: {error}")
        return
    recorder = None if record is None else Recorder(record)
    try:
        # Imported here because it names PyTorch's internals, which another version may lack. Under
        # `shardprop run` the import may install the adapter, so it comes before uninstall().
        from shardprop.torch._hooks import hook

        uninstall()
        _counts.reset()
        _installed.push(hook(link, _counts, recorder, verify, gather_limit))
    except (ImportError, AttributeError, TypeError) as error:
        warn(f"the adapter does not fit this PyTorch, and changes nothing: {error}")
        return
    if summary or verify:
        atexit.register(_counts.print_summary)
        _installed.callback(atexit.unregister, _counts.print_summary)


def uninstall() -> None:
    """Restores PyTorch. Does nothing if the adapter is off."""
    _installed.close()


def stats() -> dict[str, Any]:
    """The script's cache misses in this process since `install`.

    served: how many were answered, by tier.
    embedded: how many were put to the embedded rules rather than to a daemon.
    left: how many were left to DTensor, by op and then by reason.
    left_seconds: the time that DTensor spent on those.
    fallbacks: how many kernels FakeTensor would have run here for those, by the tier that answered;
        "in_process" counts those that it did run.
    differences: how many answers `verify` found to differ from DTensor's.
    corrected: how many answers were not DTensor's, by kind and then by op. The kinds are the
        protocol's: "fault", "refusal", "replicated", "layout" and "choice".
    """
    return _counts.snapshot()
