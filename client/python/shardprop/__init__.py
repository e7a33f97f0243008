"""A client of shardpropd. The PyTorch adapter is `shardprop.torch`."""

import importlib
import sys

if "t" in sys.abiflags:
    sys.modules["shardprop._native"] = importlib.import_module("shardprop._no_native")

from shardprop import _native
from shardprop._client import Client
from shardprop._connections import Error

__all__ = ["Client", "Error"]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return _native.VERSION
    raise AttributeError(f"module 'shardprop' has no attribute {name!r}")
