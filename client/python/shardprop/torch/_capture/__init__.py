"""A module's training step as a graph for `propagate_graph`."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn


def capture(
    model: nn.Module,
    inputs: Any,
    *,
    mesh: Mapping[str, int] | Sequence[int] | None = None,
    placements: Mapping[str, Any] | None = None,
    module_outputs: Mapping[str, Any] | None = None,
    device: str = "cuda",
    backward: bool = True,
    tp_plan: Mapping[str, Any] | None = None,
    fully_shard: Sequence[str] | None = None,
    checkpoint: Sequence[str] | None = None,
    optimizer: str | None = None,
    selective: bool = False,
    mp_policy: Any = None,
    reshard_after_forward: bool | None = None,
    loss: str | None = None,
    loss_parallel: bool = False,
) -> dict[str, Any]:
    """Traces a training step without running it. The result can be saved as JSON.

    inputs: a tensor, a tuple of arguments or a dict of keyword arguments. No data is read.
    mesh: sizes, by name or in order. `shardprop graph --mesh` can replace them.
    placements: from patterns of parameters', buffers' and inputs' names to their placements, one
        for each mesh dimension. The first pattern that matches wins; the rest are replicated.
    module_outputs: the same for modules' paths. Their output is redistributed.
    device: the mesh's.
    tp_plan: what `parallelize_module` takes, or Transformers' plan, for the mesh dimension "tp".
    fully_shard: patterns of the modules that are FSDP2's units. The root is one too.
    checkpoint: patterns of the modules that are recomputed. With `selective`, attention,
        reduce-scatters and every other matrix product are saved.
    optimizer: "adamw", "adam" or "sgd". The totals are then those of a warm step.
    mp_policy, reshard_after_forward: as FSDP2's `fully_shard` takes them.
    loss: "cross_entropy" adds that loss, in float32, on a model that returns logits.
    loss_parallel: cross entropy runs as under PyTorch's `loss_parallel()`.
    """
    arguments = locals().copy()
    # Imported here because it names PyTorch's internals, which another version may lack.
    from shardprop.torch._capture.arguments import Arguments
    from shardprop.torch._capture.recording import Recording

    return Recording(Arguments(**arguments)).graph()
