"""A client of shardpropd. The PyTorch adapter is `shardprop.torch`."""

from shardprop import _native
from shardprop._client import Client
from shardprop._connections import Error

__all__ = ["Client", "Error"]
__version__ = _native.VERSION
