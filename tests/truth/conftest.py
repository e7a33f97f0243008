"""The built Python package."""

import sys

from tests.conftest import BUILD

sys.path.insert(0, str(BUILD / "client/python"))
