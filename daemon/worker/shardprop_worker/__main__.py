"""shardpropd runs this file by its path, in any Python that has PyTorch."""

import os
import sys

# Under `shardprop run` the adapter would hook this DTensor too, and ask the daemon back.
sys.meta_path[:] = [f for f in sys.meta_path if not repr(f).startswith("<sitecustomize._Finder ")]

# The two packages' folder may hold another PyTorch, so it is on the path only for these imports.
package = os.path.dirname(os.path.realpath(__file__))
sys.path[:] = [os.path.dirname(package), *(folder for folder in sys.path if folder != package)]
from shardprop_worker import parent  # noqa: E402

del sys.path[0]
parent.main(*sys.argv[1:])
