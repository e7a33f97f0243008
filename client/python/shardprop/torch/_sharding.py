"""A question about placements: DTensor's OpSchema in, its OutputSharding out."""

import torch
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema, OutputSharding

from shardprop._native import pack_question, unpack_answer
from shardprop.torch._masks import Masks, note_masks, with_buffers
from shardprop.torch._meshes import known_meshes, learn_mesh
from shardprop.torch._placements import known_layouts, layout_named, learn_layout
from shardprop.torch._strategies import Strategies
from shardprop.torch._suggestion import with_inputs, with_local_call
from shardprop.torch._values import DTYPE_NAMES, DTYPES, Declined, Send, plain_value

# All that the C extension knows of PyTorch, in the order of native/specs.h.
_VOCABULARY = (
    DTensorSpec,
    TensorMeta,
    torch.Size,
    DTYPES,
    DTYPE_NAMES,
    known_layouts,
    learn_layout,
    layout_named,
    with_buffers,
    known_meshes,
    learn_mesh,
    plain_value,
    Declined,
)


def ask_sharding(strategies: Strategies, schema: OpSchema, send: Send) -> OutputSharding:
    (name, returns, by_element), decomposed = strategies.check(schema.op)
    request, specs, layouts, meshes, masked = pack_question(
        _VOCABULARY, name, schema.args_schema, schema.kwargs_schema, torch.get_default_dtype()
    )
    masks: Masks = None if decomposed else {}
    if masked:
        note_masks(masks, name, layouts)
    outputs, inputs, local_call = unpack_answer(
        _VOCABULARY, send(request), specs, layouts, meshes, masks
    )
    suggestion = None
    if inputs and _any_moves(inputs, specs):
        suggestion = with_inputs(schema, inputs, by_element)
    if local_call:
        suggestion = with_local_call(suggestion or schema, name, local_call)
    output = outputs[0] if returns == "tensor" else None if returns == "nothing" else outputs
    return OutputSharding(output, suggestion, suggestion is not None, local_call is not None)


def _any_moves(wanted: list[DTensorSpec], specs: list[DTensorSpec]) -> bool:
    """Texts can differ where placements are equal: _NormP(2) and _NormP(2.0)."""
    return any(new.placements != old.placements for new, old in zip(wanted, specs, strict=False))
