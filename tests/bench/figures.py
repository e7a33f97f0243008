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
    what: str
    measured: float
    baseline: float
    against: str = "stock"
    unit: Unit = "seconds"
    is_overhead: bool = False  # it is expected near the baseline or above, not below it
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
        if self.is_overhead or self.times_better < 1:
            return f"{rounded(1 / self.times_better)}× the baseline"
        return f"{'over ' * self.stopped}{rounded(self.times_better)}× faster"

    def cells(self) -> list[str]:
        return [
            self.what,
            spelled(self.measured, self.unit),
            f"{'more than ' * self.stopped}{spelled(self.baseline, self.unit)} ({self.against})",
            f"**void**: {self.fault}" if self.fault else self.ratio,
        ]


def table(figures: list[Figure]) -> str:
    """In Markdown, padded so that it reads in a terminal too."""
    rows = [["what", "measured", "baseline", "ratio"]]
    rows += [figure.cells() for figure in figures]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
