"""Stands for the extension in a free-threaded Python, which importing that would crash.

The extension is built for the stable ABI, whose objects such a Python lays out differently.
"""


def __getattr__(name: str) -> object:
    if name.startswith("__"):
        raise AttributeError(name)
    raise ImportError("shardprop does not work in a free-threaded Python")
