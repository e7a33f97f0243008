"""Draws each time beside stock DTensor's, on one logarithmic axis."""

import math
from html import escape

from .figures import Figure, spelled

WIDTH, LEFT, RIGHT, TOP, ROW = 1060, 380, 860, 64, 26
OURS, STOCK, INK, GRID = "#0969da", "#bc4c00", "#1f2328", "#d8dee4"


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{INK}">{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, width: int) -> str:
    ends = f'x1="{x1:.0f}" y1="{y1:.0f}" x2="{x2:.0f}" y2="{y2:.0f}"'
    return f'<line {ends} stroke="{GRID}" stroke-width="{width}"/>'


def _dot(x: float, y: float, color: str) -> str:
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="5" fill="{color}"/>'


def _square(x: float, y: float, hollow: bool) -> str:
    paint = f'fill="{"white" if hollow else STOCK}" stroke="{STOCK}" stroke-width="2"'
    return f'<rect x="{x - 5:.0f}" y="{y - 5:.0f}" width="10" height="10" {paint}/>'


def chart(figures: list[Figure]) -> str:
    shown = [
        figure
        for figure in figures
        if (figure.against, figure.unit) == ("stock", "seconds")
        and min(figure.measured, figure.baseline) > 0
        and not figure.fault
    ]
    powers = [math.log10(time) for figure in shown for time in (figure.measured, figure.baseline)]
    low, high = math.floor(min(powers)), math.ceil(max(powers))
    bottom = TOP + ROW * len(shown)

    def x_of(seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(seconds) - low) / (high - low)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}"'
        f' width="{WIDTH}" height="{bottom + 30}" font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{bottom + 30}" fill="white"/>',
        _text(LEFT - 16, 24, "Time, on a logarithmic scale", "end"),
        _dot(LEFT + 5, 24, OURS) + _text(LEFT + 16, 24, "shardprop"),
        _square(LEFT + 115, 24, False) + _text(LEFT + 128, 24, "stock DTensor"),
        _square(LEFT + 255, 24, True) + _text(LEFT + 268, 24, "stock, stopped unfinished"),
    ]
    for power in range(low, high + 1):
        x = x_of(10**power)
        parts.append(_line(x, TOP - ROW / 2, x, bottom - ROW / 2, 1))
        parts.append(_text(x, bottom + 2, spelled(10**power, "seconds"), "middle"))
    for index, figure in enumerate(shown):
        y, ours, stock = TOP + ROW * index, x_of(figure.measured), x_of(figure.baseline)
        parts += [
            _text(LEFT - 16, y, figure.what.replace("`", ""), "end"),
            _line(ours, y, stock, y, 4) + _square(stock, y, figure.stopped) + _dot(ours, y, OURS),
            _text(RIGHT + 16, y, figure.ratio),
        ]
    return "\n".join([*parts, "</svg>\n"])
