"""A measurement beside its baseline, and the table of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Unit = Literal["seconds", "per second", "bytes"]

_SCALES: dict[Unit, list[tuple[float, str]]] = {
    "seconds": [(1e-6, " µs"), (1e-3, " ms"), (1, " s")],
    "per second": [(1, "/s")],
    "bytes": [(2**10, " KiB"), (2**20, " MiB")],
}


def rounded(value: float) -> str:
    """To three digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def spelled(value: float, unit: Unit) -> str:
    fitting = [scale for scale in _SCALES[unit] if scale[0] <= abs(value)]
    factor, name = (fitting or _SCALES[unit][:1])[-1]
    return rounded(value / factor) + name


def median_pair(pairs: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The pair whose ratio is the median. A host's speed drifts more between pairs than in one."""
    return sorted(pairs, key=lambda pair: pair[1] / pair[0])[len(pairs) // 2]


@dataclass
class Figure:
    """Has at most one of the targets `gain`, `within` and `under`."""

    what: str
    measured: float
    baseline: float
    against: str = "stock"
    unit: Unit = "seconds"
    gain: float | None = None  # times better than the baseline
    within: float | None = None  # times the baseline
    under: float | None = None
    stopped: bool = False  # the baseline was cut off, and is more than this
    fault: str = ""  # why the measurement does not count

    @property
    def times_better(self) -> float:
        if self.unit == "per second":
            return self.measured / self.baseline
        # A difference of two times may be lost in their noise.
        return self.baseline / self.measured if self.measured > 0 else math.inf

    @property
    def ratio(self) -> str:
        if self.times_better == math.inf:
            return "too small to tell"
        if self.within or self.times_better < 1:
            return f"{rounded(1 / self.times_better)}× the baseline"
        return f"{'over ' * self.stopped}{rounded(self.times_better)}× faster"

    def _target(self) -> tuple[str, bool | None]:
        if self.gain:
            return f"{self.gain:g}× faster", self.times_better >= self.gain
        if self.within:
            return f"within {self.within:g}×", self.measured <= self.within * self.baseline
        if self.under:
            return f"under {spelled(self.under, self.unit)}", self.measured <= self.under
        return "", None

    def cells(self) -> list[str]:
        target, met = self._target()
        verdict = "" if met is None else "yes" if met else "**no**"
        return [
            self.what,
            spelled(self.measured, self.unit),
            f"{'more than ' * self.stopped}{spelled(self.baseline, self.unit)} ({self.against})",
            self.ratio,
            target,
            f"**no**: {self.fault}" if self.fault else verdict,
        ]


def table(figures: list[Figure]) -> str:
    """In Markdown, padded so that it reads in a terminal too."""
    rows = [["what", "measured", "baseline", "ratio", "target", "met"]]
    rows += [figure.cells() for figure in figures]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
