"""`shardprop check` runs this file by its path, in the Python that is to be checked."""

import importlib
import importlib.util
import os
import signal
import sys

# The answers need no GPU, and a context on one would take a trainer's memory.
os.environ |= {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
os.environ["TORCH_CPP_LOG_LEVEL"] = "ERROR"
signal.signal(signal.SIGINT, signal.SIG_DFL)

# The package's folder may hold another PyTorch, so it is on the path only for this import.
here = os.path.dirname(os.path.realpath(__file__))
sys.path[:] = [os.path.dirname(os.path.dirname(here)), *(f for f in sys.path if f != here)]
importlib.import_module("shardprop")
del sys.path[0]

if not importlib.util.find_spec("torch"):
    sys.exit(f"shardprop: {sys.executable} has no PyTorch; --python names a Python that has")
try:
    from shardprop._check.command import main
except (ImportError, AttributeError) as error:
    sys.exit(f"shardprop: nothing can be served in {sys.executable}: {error}")
sys.exit(main())
