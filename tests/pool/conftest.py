import sys
from pathlib import Path

import pytest

from tests.pool.asking import script


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """A value for --python."""
    program = tmp_path_factory.mktemp("stand-in") / "python"
    return script(program, sys.executable, "-S", Path(__file__).with_name("stand_in.py"))


@pytest.fixture
def start_pool(start_daemon, stand_in):
    """Starts a daemon with one worker, unless the flags say otherwise, and no PyTorch."""
    return lambda *flags, **options: start_daemon(
        "--python", stand_in, "--workers", "1", *flags, **options
    )


@pytest.fixture
def gate(tmp_path):
    """The stand-in's op `wait` returns once this file exists."""
    return tmp_path / "gate"
