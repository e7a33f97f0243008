"""The block that `./dev demo` shows is answered from end to end."""

import os
import subprocess
import sys
from pathlib import Path

BLOCK = Path(__file__).resolve().parents[1] / "examples/block.py"


def test_the_block_needs_only_its_two_all_reduces(build, daemon):
    environment = os.environ | {"PYTHONPATH": str(build / "client/python")}
    shown = subprocess.check_output([sys.executable, BLOCK, daemon.socket], env=environment)
    lines = [line.split() for line in shown.decode().splitlines() if line]
    assert [words[1] for words in lines if words[0] == "*"] == ["all-reduce"] * 2
    assert lines[-3][:-1] == ["residual", "add", "65536x8192", "S(0),", "R", "16384x8192"]
