"""The C extension, where this Python can load it."""

import sys

if "t" in sys.abiflags:
    # The extension is built for the stable ABI, whose objects a free-threaded Python lays out
    # differently. Importing it would crash the process.
    def __getattr__(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ImportError("shardprop does not work in a free-threaded Python")

else:
    from shardprop._extension import *  # noqa: F403
