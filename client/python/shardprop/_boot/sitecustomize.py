"""`shardprop run` puts this folder first on PYTHONPATH, so every Python that it starts runs this.

Nothing is imported until the process imports DTensor. The syntax suits any Python 3, because a
command may start older ones for its own purposes.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_HERE = os.path.dirname(__file__)
_DTENSOR = "torch.distributed.tensor"


def _install() -> None:
    switches = os.environ.get("_SHARDPROP_SWITCHES", "").split()
    gather_limit = os.environ.get("_SHARDPROP_GATHER_LIMIT")
    try:
        from shardprop.torch import install

        install(
            record=os.environ.get("_SHARDPROP_RECORD") or None,
            embedded="embedded" in switches,
            verify="verify" in switches,
            summary="summary" in switches,
            gather_limit=int(gather_limit) if gather_limit else None,
        )
    except Exception as error:
        sys.stderr.write("shardprop: the adapter is off in this process: " + repr(error) + "\n")


class _Finder:
    """Installs the adapter once DTensor is imported, and no module that it needs is half run."""

    def __init__(self) -> None:
        self._running = 0
        self._is_done = False

    def find_spec(
        self, name: str, path: "list[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name == "shardprop":
            # Its folder may be another Python's site-packages, which must stay off sys.path.
            return PathFinder.find_spec(name, [os.path.dirname(os.path.dirname(_HERE))])
        if self._is_done or not (name == _DTENSOR or name.startswith("shardprop.torch")):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:  # type: ignore[arg-type]
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                self._follow(spec)
                return spec
        return None

    def _follow(self, spec: ModuleSpec) -> None:
        execute = spec.loader.exec_module  # type: ignore[union-attr]

        def execute_and_install(module: ModuleType) -> None:
            self._running += 1
            try:
                execute(module)
            finally:
                self._running -= 1
            if not self._running and not self._is_done and _DTENSOR in sys.modules:
                self._is_done = True
                _install()

        spec.loader.exec_module = execute_and_install  # type: ignore[method-assign, union-attr]


def _run_hidden_sitecustomize() -> None:
    """Python imports only the first sitecustomize on its path, so this one imports the next."""
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = this


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
_run_hidden_sitecustomize()
