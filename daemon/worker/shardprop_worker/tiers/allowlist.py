"""Which ops may run for real. A name stands for all of its overloads, in place too."""

from pathlib import Path
from typing import Any

import torch

from .failure import Failure
from .options import Options


def _read_lists() -> dict[str, frozenset[str]]:
    lines = Path(__file__).with_name("ops.txt").read_text().splitlines()
    sections = " ".join(line for line in lines if not line.startswith("#")).split("[")[1:]
    return {title: frozenset(names.split()) for title, names in (s.split("]") for s in sections)}


LISTS = _read_lists()
RUNNABLE = LISTS["no meta kernel"] | LISTS["fake differs"] | LISTS["checkable"] | LISTS["cuda only"]
VALUE_TAGS = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def _listed(op: Any, names: frozenset[str]) -> bool:
    namespace, name, _ = str(op).split(".")
    name = "_foreach_*" if name.startswith("_foreach_") else name
    return namespace == "aten" and (name in names or name.removesuffix("_") in names)


def fake_differs(op: Any) -> bool:
    return _listed(op, LISTS["fake differs"])


def depends_on_values(op: Any) -> bool:
    """The tags miss some overloads of an op that they mark, and some ops."""
    packet = op.overloadpacket
    tagged = any(VALUE_TAGS & set(getattr(packet, name).tags) for name in packet.overloads())
    return tagged or _listed(op, LISTS["value dependent"])


def refuse_side_effects(op: Any) -> None:
    if _listed(op, LISTS["side effects"]) or "c10d" in op.namespace or op.namespace == "profiler":
        raise Failure("unsupported", "the op has side effects, so it is never run")


def is_runnable(op: Any, options: Options) -> bool:
    if op.namespace == "aten":
        return _listed(op, RUNNABLE)
    return op.namespace in options.eager_namespaces and not depends_on_values(op)


def require_runnable(op: Any, options: Options) -> None:
    if is_runnable(op, options):
        return
    if depends_on_values(op):
        raise Failure("data_dependent", "the result depends on values, which zeros would not show")
    if op.namespace == "aten":
        raise Failure("unsupported", "the op is not among those that may run on zeros")
    raise Failure(
        "unsupported", f"the operator has not allowed {op.namespace!r} ops to run for real"
    )
