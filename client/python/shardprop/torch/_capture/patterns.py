"""Which modules a pattern names. As in `parallelize_module`, `*` stays within a part of a path."""

import difflib
import fnmatch
from collections.abc import Iterable


def matching(pattern: str, paths: Iterable[str]) -> list[str]:
    wanted = pattern.split(".")

    def fits(parts: list[str]) -> bool:
        return len(parts) == len(wanted) and all(map(fnmatch.fnmatchcase, parts, wanted))

    return [path for path in paths if fits(path.split(".")) and bool(path) == bool(pattern)]


def no_match(pattern: str, names: Iterable[str]) -> ValueError:
    near = difflib.get_close_matches(pattern, list(names), cutoff=0)
    return ValueError(f"{pattern!r} matches nothing; the nearest names are {near}")


def matching_any(patterns: Iterable[str], paths: list[str]) -> list[str]:
    """In the order of `paths`. Each pattern must match."""
    found: set[str] = set()
    for pattern in patterns:
        if not (matches := matching(pattern, paths)):
            raise no_match(pattern, paths)
        found.update(matches)
    return [path for path in paths if path in found]


def is_inside(path: str, other: str) -> bool:
    return path != other and (not other or path.startswith(other + "."))
