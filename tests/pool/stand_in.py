"""Runs the real worker with other tiers in place of PyTorch's: it starts at once, and misbehaves
on request. The op `test.NAME.default` calls the function NAME with the request's arguments."""

import ctypes
import fcntl
import mmap
import os
import resource
import runpy
import socket
import stat
import sys
import termios
import threading
import time
import types

libc = ctypes.CDLL(None, use_errno=True)
kept = []


class Declined(Exception):
    pass


def echo(value):
    return value


def pid(_=None):
    return os.getpid()


PR_SET_NAME = 15


def wait(gate, value=None):
    libc.prctl(PR_SET_NAME, b"waiting")
    while not os.path.exists(gate):
        time.sleep(0.005)
    return value


def placed(field, *values):
    return {"size": [7], "placements": ["S(0)"], "local_size": [4]} | {field: values}


def decline(code):
    raise Declined(code)


def crash(_=None):
    ctypes.string_at(0)


def leave():
    os._exit(3)


def garble(digits):
    for fd in range(3, 16):
        if os.path.exists(f"/proc/self/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode):
            os.write(fd, bytes.fromhex(digits))
    time.sleep(600)


def text(length):
    return "x" * length


def keep(size):
    kept.append(bytes(size))
    return os.getpid()


def fill(size):
    """Slowly enough for a watchdog on a loaded machine."""
    while len(kept) << 20 < size:
        kept.append(b"x" * (1 << 20))
        time.sleep(0.001)
    time.sleep(600)


def reserve(size):
    return len(mmap.mmap(-1, size, mmap.MAP_PRIVATE, prot=0))


def open_files():
    return len(os.listdir("/proc/self/fd"))


def settings():
    return vars(options) | {"hash_seed": sys.flags.hash_randomization}


def read(path):
    with open(path) as file:
        return file.read(4096)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")


def connect(family, address):
    with socket.socket(family) as client:
        client.connect(address)


def bind(path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)


def in_thread(_):
    thread = threading.Thread(target=kept.append, args=["ran"])
    thread.start()
    thread.join()
    assert kept.pop() == "ran"


def name_a_thread(_):
    """As NVIDIA's driver does."""
    named = threading.Event()
    thread = threading.Thread(target=named.wait)
    thread.start()
    try:
        with open(f"/proc/self/task/{thread.native_id}/comm", "wb") as file:
            file.write(b"cuda0")
    finally:
        named.set()


PTRACE_SEIZE = 0x4206
ATTEMPTS = {
    "read": read,
    "list": os.listdir,
    "write": lambda path: os.close(os.open(path, os.O_RDWR)),
    "create": lambda path: os.close(os.open(path, os.O_WRONLY | os.O_CREAT)),
    "truncate": lambda path: os.truncate(path, 0),
    "overwrite": lambda path: open(path, "w").close(),
    "read and truncate": lambda path: os.close(os.open(path, os.O_RDONLY | os.O_TRUNC)),
    "name a thread": name_a_thread,
    "chmod": lambda path: os.chmod(path, 0o777),
    "unlink": os.unlink,
    "rename": lambda path: os.rename(path, f"{path}.moved"),
    "mkdir": os.mkdir,
    "bind": bind,
    "unix": lambda path: connect(socket.AF_UNIX, path),
    "tcp": lambda port: connect(socket.AF_INET, ("127.0.0.1", port)),
    "exec": lambda path: os.execv(path, [path]),
    "fork": lambda _: os.fork() or os._exit(0),
    "signal": lambda pid: os.kill(pid, 9),
    "ptrace": lambda pid: checked(libc.ptrace(PTRACE_SEIZE, pid, 0, 0)),
    "environ": lambda pid: read(f"/proc/{pid}/environ"),
    "prlimit": lambda pid: resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, 0)),
    "memfd": lambda _: checked(libc.memfd_create(b"name", 0)),
    "thread": in_thread,
    "ioctl": lambda _: fcntl.ioctl(os.pipe()[0], termios.FIONREAD, bytes(4)),
    "eventfd": lambda _: checked(libc.eventfd(0, 0)),
    "socket": lambda _: socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).close(),
}


def attempt(name, target):
    try:
        ATTEMPTS[name](target)
    except PermissionError:
        return "denied"
    return "done"


def warm_up(given):
    global options
    options = given
    for module in options.imports:
        __import__(module)


def answer(request, permitted, _):
    try:
        value = globals()[request["op"].split(".")[1]](*request.get("args", []))
    except Declined as declined:
        return {"code": str(declined), "message": f"declined by {' and '.join(permitted)}"}, None, 0
    except OSError as error:
        return {"code": "op_error", "message": str(error)}, None, 0
    return None, {"outputs": [value], "tier": permitted[0]}, 1234


def mm(*_):
    raise Declined("unsupported")


if __name__ == "__main__":
    tiers = types.SimpleNamespace(Options=types.SimpleNamespace, warm_up=warm_up, answer=answer)
    sys.modules["shardprop_worker.tiers"] = tiers
    sys.modules["torch"] = types.SimpleNamespace(__version__="0.0+none")
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
