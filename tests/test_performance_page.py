"""What `./dev bench` makes of its measurements."""

import shutil
from xml.etree import ElementTree

import pytest

from tests.bench import page
from tests.bench.figures import Figure, median_pair
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("figure", "cells"),
    [
        (Figure("", 2e-6, 2.8e-3), "2 µs|2.8 ms (stock)|1,400× faster"),
        (Figure("", 5e5, 400, unit="per second"), "500,000/s|400/s (stock)|1,250× faster"),
        (Figure("", 9e-6, 10e-6, "echo", is_overhead=True), "9 µs|10 µs (echo)|0.9× the baseline"),
        (Figure("", 6e-3, 15, stopped=True), "6 ms|more than 15 s (stock)|over 2,500× faster"),
        (Figure("", 1e-3, 1, fault="declined"), "1 ms|1 s (stock)|**void**: declined"),
        (Figure("", -1e-3, 0.2), "-1 ms|200 ms (stock)|too small to tell"),
    ],
)
def test_a_figure_stands_beside_its_baseline(figure, cells):
    assert "|".join(figure.cells()[1:]) == cells


def test_growth_is_the_median_of_the_rounds_ratios():
    assert median_pair([(1, 13), (3, 33), (2, 18)]) == (3, 33)


def test_only_the_marked_part_of_the_page_is_rewritten(tmp_path):
    copy = shutil.copy(ROOT / "docs/performance.md", tmp_path / "performance.md")
    before = copy.read_text()
    for what in ("earlier row", "a <later> row"):
        page.write(copy, [Figure(what, 2e-6, 3e-3), Figure("lost in noise", -1e-3, 0.2)], 900)
    after = copy.read_text()
    assert after.split(page.BEGIN)[0] == before.split(page.BEGIN)[0]
    assert after.split(page.END)[1] == before.split(page.END)[1]
    assert "a <later> row" in after and "earlier row" not in after
    assert "a <later> row" in ElementTree.parse(tmp_path / "performance.svg").getroot().itertext()
