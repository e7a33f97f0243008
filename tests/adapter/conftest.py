"""The adapter, and DTensors on a fake process group."""

import pytest


@pytest.fixture(scope="module")
def mesh():
    """Rank 1's view of a 2 x 2 mesh whose collectives move no data."""
    import torch.distributed as dist
    from torch.distributed.device_mesh import init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", rank=1, world_size=4, store=FakeStore())
    yield init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    dist.destroy_process_group()


@pytest.fixture
def adapter():
    """shardprop.torch, with DTensor's caches empty so that every new call is a miss."""
    import shardprop.torch
    from torch.distributed.tensor.debug import _clear_sharding_prop_cache

    _clear_sharding_prop_cache()
    yield shardprop.torch
    shardprop.torch.uninstall()
    _clear_sharding_prop_cache()
