"""Writes the figures into docs/performance.md, between its markers."""

import os
import platform
import re
import textwrap
from datetime import date
from importlib.metadata import version
from pathlib import Path

from .chart import chart
from .figures import Figure, table

BEGIN, END = "<!-- ./dev bench writes from here -->", "<!-- to here -->"


def host() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"{memory:.0f} GiB of memory, Linux {'.'.join(platform.release().split('.')[:2])}, "
        f"Python {platform.python_version()} and PyTorch {version('torch')}"
    )


def write(page: Path, figures: list[Figure], request_count: int) -> None:
    before, rest = page.read_text().split(BEGIN)
    _, after = rest.split(END)
    picture = page.with_suffix(".svg")
    setting = (
        f"Measured by one run of `./dev bench` on {date.today()}, on {host()}. "
        f"It recorded {request_count:,} distinct requests."
    )
    parts = [
        f"![shardprop's times beside stock DTensor's]({picture.name})",
        table(figures),
        textwrap.fill(setting, 120),
    ]
    picture.write_text(chart(figures))
    page.write_text("\n\n".join([before + BEGIN, *parts, END + after]))
