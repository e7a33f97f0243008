"""Recognises the installed PyTorch by the source that decides DTensor's answers."""

import functools
import glob
import hashlib
import json
import os

import torch
import torchgen

# Relative to the folder `torch`.
SOURCES = (
    "distributed/device_mesh.py",
    "distributed/tensor/*.py",
    "distributed/tensor/_ops/*.py",
    "_meta_registrations.py",
    "_subclasses/fake_impls.py",
    "_subclasses/fake_tensor.py",
    "_decomp/*.py",
    "_prims/*.py",
    "_prims_common/*.py",
    "_refs/*.py",
    "_refs/*/*.py",
    "_refs/nn/functional/*.py",
)
# In the folder `torchgen`. It stands for the schemas and kernels in C++.
NATIVE_FUNCTIONS = "packaged/ATen/native/native_functions.yaml"


def source_files() -> dict[str, str]:
    """From each file's name to its path."""
    return {
        name: os.path.join(package.__path__[0], name)
        for package, patterns in ((torch, SOURCES), (torchgen, [NATIVE_FUNCTIONS]))
        for pattern in patterns
        for name in sorted(glob.glob(pattern, root_dir=package.__path__[0]))
    }


@functools.cache
def source_digest() -> str:
    digest = hashlib.sha256()
    for name, path in source_files().items():
        with open(path, "rb", buffering=0) as file:
            digest.update(name.encode())
            digest.update(file.read())
    return digest.hexdigest()


def recognised_release() -> str | None:
    """The version of the release with rules that has this very source, if one has."""
    with open(os.path.join(os.path.dirname(__file__), "release_digests.json")) as file:
        releases: dict[str, str] = json.load(file)
    return releases.get(source_digest())


def with_build_tag(release: str) -> str:
    """A request's `torch`."""
    return release + "+rocm" if torch.version.hip else release
