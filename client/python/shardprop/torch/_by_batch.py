"""Shards by batch the ops that hand their backward op a buffer of each rank's own size, which no
placement describes."""

from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch._prims_common import make_contiguous_strides_for
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

from shardprop.torch import _local
from shardprop.torch._replicated import Replicator

aten = torch.ops.aten

SUMMED, BUFFER = "summed", "buffer"


class Batch(NamedTuple):
    dims: dict[str, int | str]  # of the arguments that have one; the first decides
    results: tuple[int | str, ...]


_STATES = dict.fromkeys(("hx_", "cx_", "cx_tmp", "hy_", "cy_", "grad_hy", "grad_cy"), 0)
_RNN: dict[str, int | str] = {
    "input": 1,
    "output": 1,
    "grad_output": 1,
    **_STATES,
    "workspace": BUFFER,
}
_SAMPLES = dict.fromkeys(
    ("targets", "input_lengths", "target_lengths", "grad", "neg_log_likelihood"), 0
)
_CTC: dict[str, int | str] = {"log_probs": 1, **_SAMPLES, "log_alpha": BUFFER}
BATCHES = {
    aten.mkldnn_rnn_layer.default: Batch(_RNN, (1, 0, 0, BUFFER)),
    aten.mkldnn_rnn_layer_backward.default: Batch(_RNN, (1, *[SUMMED] * 4, 0, 0)),
    aten._ctc_loss.default: Batch(_CTC, (0, BUFFER)),
    aten._ctc_loss.Tensor: Batch(_CTC, (0, BUFFER)),
    aten._ctc_loss_backward.default: Batch(_CTC, (1,)),
    aten._ctc_loss_backward.Tensor: Batch(_CTC, (1,)),
}


def _splitting_mesh_dims(lead: DTensor, named: _local.Kwargs) -> list[bool]:
    """None of them where a rank would have no sample, or the targets are concatenated."""
    splits = [type(p) is Shard and p.dim == 1 for p in lead.placements]
    left = lead.size(1)
    for ranks, is_split in zip(lead.device_mesh.shape, splits, strict=True):
        left -= (ranks - 1) * -(-left // ranks) if is_split and left > 0 else 0
    is_concatenated = "targets" in named and named["targets"].ndim == 1
    return [False] * len(splits) if left <= 0 or is_concatenated else splits


def run_by_batch(
    replicator: Replicator, op: OpOverload, args: _local.Args, kwargs: _local.Kwargs
) -> Any:
    batch, named = BATCHES[op], _local.by_name(op, args, kwargs)
    mesh = _local.dtensors_in(args)[0].device_mesh
    for name, value in named.items():
        # PyTorch itself makes some of these, such as a first hidden state, as plain tensors.
        if isinstance(value, torch.Tensor) and not isinstance(value, DTensor):
            named[name] = _local.as_replicated(value, mesh)
    lead = named[next(iter(batch.dims))]
    splits = _splitting_mesh_dims(lead, named)

    def placed(dim: int | str | None) -> tuple[Placement, ...]:
        kind = Shard(dim) if isinstance(dim, int) else Partial() if dim == SUMMED else Replicate()
        return tuple(kind if is_split else Replicate() for is_split in splits)

    gathered = [
        t
        for name, t in named.items()
        if isinstance(t, DTensor) and not (any(splits) and name in batch.dims)
    ]
    replicator.admit(
        op,
        gathered,
        NotImplementedError(f"Operator {op} does not have a sharding strategy registered."),
    )
    sizes, starts = compute_local_shape_and_global_offset(lead.shape, mesh, placed(1))
    for name, value in named.items():
        if isinstance(value, DTensor):
            named[name] = _local.local_under(value, placed(batch.dims.get(name))).contiguous()
        elif isinstance(value, list) and name in batch.dims:
            named[name] = value[starts[1] : starts[1] + sizes[1]]

    def wrapped(local: torch.Tensor | None, dim: int | str) -> DTensor | None:
        if local is None:
            return None
        size = [lead.size(1) if d == dim else n for d, n in enumerate(local.shape)]
        meta = TensorMeta(torch.Size(size), tuple(make_contiguous_strides_for(size)), local.dtype)
        return _local.with_spec(local.contiguous(), DTensorSpec(mesh, placed(dim), meta))

    results = _local.call_by_name(op, named)
    if isinstance(results, torch.Tensor):
        return wrapped(results, batch.results[0])
    return tuple(map(wrapped, results, batch.results))
