"""The mesh and the placements that `capture` is given, in the protocol's terms."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import Any

from torch.distributed.tensor import Placement

from shardprop.torch._capture.patterns import no_match
from shardprop.torch._placements import placement_text

PLACEMENT = re.compile(r"\w+(?:\([^()]*\))?")


def _placement_texts(pattern: str, placements: Any) -> list[str]:
    if isinstance(placements, str):
        return PLACEMENT.findall(placements.replace(" ", ""))
    if isinstance(placements, Placement):
        return [placement_text(placements)]
    if not isinstance(placements, Sequence):
        raise TypeError(f"{pattern!r} needs placements such as 'R,S(0)', not {placements!r}")
    return [text for placement in placements for text in _placement_texts(pattern, placement)]


def texts_by_pattern(placements: Mapping[str, Any] | None) -> dict[str, list[str]]:
    return {key: _placement_texts(key, value) for key, value in (placements or {}).items()}


def mesh_fields(mesh: Mapping[str, int] | Sequence[int], device: str) -> dict[str, Any]:
    if isinstance(mesh, Mapping):
        return {"shape": list(mesh.values()), "names": list(mesh), "device": device}
    return {"shape": list(mesh), "device": device}


def texts_by_name(plan: dict[str, list[str]], names: list[str], ndim: int) -> dict[str, list[str]]:
    """The placements of each name that a pattern matches."""
    placed: dict[str, list[str]] = {}
    for pattern, placements in plan.items():
        if len(placements) != ndim:
            raise ValueError(f"{pattern!r} has {len(placements)} placements for a {ndim}-D mesh")
        matches = fnmatch.filter(names, pattern)
        if not matches:
            raise no_match(pattern, names)
        placed |= {name: placements for name in matches if name not in placed}
    return placed
