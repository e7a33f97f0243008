"""Says what a worker may still use, and has the C library beside this file enforce it."""

import ctypes
import glob
import os
import sys
from pathlib import Path

import shardprop

_PACKAGE = Path(__file__).parent
_library = ctypes.CDLL(str(_PACKAGE / "libsandbox.so"))
_library.sandbox_enter.argtypes = [ctypes.c_int, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p]

# For libraries that load late, and those that look at the processor.
_SYSTEM_PATHS = [
    "/dev/null",
    "/dev/urandom",
    "/etc/ld.so.cache",
    "/lib",
    "/lib64",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/self",
    "/sys/devices/system/cpu",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
]
_GPU_PATHS = ["/proc", "/sys", "/usr/local/cuda", "/usr/local/nvidia"]
_GPU_DEVICES = ["/dev/nvidia*", "/dev/dxg", "/dev/zero"]


def tether() -> None:
    _library.sandbox_tether()


def _code_paths() -> list[str]:
    """Where code may yet be loaded from. An editable install is not on sys.path."""
    packages = [
        folder
        for name, module in list(sys.modules.items())
        if "." not in name
        for folder in getattr(module, "__dict__", {}).get("__path__", [])
    ]
    libraries = [os.path.join(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)]
    libraries += os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [*sys.path, *shardprop.__path__, *packages, *libraries]


def _c_list(paths: list[str]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * (len(paths) + 1))(*map(os.fsencode, paths))


class Sandbox:
    """Made once in the warmed parent, and entered by each worker."""

    def __init__(self, memory_cap: int, with_gpu: bool) -> None:
        self._parent = os.getpid()
        self._memory_cap = memory_cap
        self._with_gpu = with_gpu
        self._readable = [*{*_code_paths(), *_SYSTEM_PATHS, *(_GPU_PATHS if with_gpu else [])}]

    def enter(self) -> int:
        """Confines this process for good, and returns a bit for each layer that is in force."""
        sys.dont_write_bytecode = True
        self._statm = os.open("/proc/self/statm", os.O_RDONLY)
        self._warm_size = self._size()
        address_space, devices = self._warm_size + self._memory_cap, None
        if self._with_gpu:
            address_space = 0  # the daemon watches the resident memory instead
            devices = _c_list([path for pattern in _GPU_DEVICES for path in glob.glob(pattern)])
        layers: int = _library.sandbox_enter(
            self._parent, address_space, _c_list(self._readable), devices
        )
        if layers < 0:
            raise OSError("the worker could not be confined")
        return layers

    def _size(self) -> int:
        """What counts against the cap."""
        mapped, resident, of_files = map(int, os.pread(self._statm, 128, 0).split()[:3])
        return (resident - of_files if self._with_gpu else mapped) * os.sysconf("SC_PAGE_SIZE")

    def is_worn_out(self) -> bool:
        """PyTorch's caches only grow, and what they hold is taken from the next request's room."""
        # A CUDA context is large, and slow to make again.
        tolerated = self._memory_cap // (2 if self._with_gpu else 8)
        return self._size() - self._warm_size > tolerated
