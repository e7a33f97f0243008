"""A question about placements: DTensor's OpSchema in, its OutputSharding out."""

from typing import TYPE_CHECKING, Any

import torch
from torch.distributed._functional_collectives import _are_we_tracing
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema, OutputSharding

from shardprop._native import pack_question, unpack, unpack_answer
from shardprop.torch._corrections import Corrected, Correction, Unplaceable
from shardprop.torch._host import chooses_by_coordinate, require_known_coordinate
from shardprop.torch._meshes import known_meshes, learn_mesh
from shardprop.torch._originals import Originals, note_inputs, note_norm_order, with_originals
from shardprop.torch._placements import Layout, known_layouts, layout_named, learn_layout
from shardprop.torch._strategies import Strategies
from shardprop.torch._suggestion import with_inputs, with_local_call
from shardprop.torch._values import DTYPE_NAMES, DTYPES, Declined, Send, op_facts, plain_value

if TYPE_CHECKING:
    from shardprop.torch._symbols import Symbols


def _decline_symbols(_: object) -> None:
    raise Declined("the size depends on values")


# All that the C extension knows of PyTorch, in the order of native/specs.h.
VOCABULARY = (
    DTensorSpec,
    TensorMeta,
    torch.Size,
    DTYPES,
    DTYPE_NAMES,
    known_layouts,
    learn_layout,
    layout_named,
    with_originals,
    known_meshes,
    learn_mesh,
    Declined,
    plain_value,
    _decline_symbols,
)


def ask_sharding(
    strategies: Strategies, schema: OpSchema, send: Send, symbols: "Symbols | None" = None
) -> OutputSharding:
    (name, _, _, norm_order_at), release, requirement, decomposed = strategies.check(schema.op)
    vocabulary: tuple[Any, ...] = VOCABULARY
    more_keys = strategies.request_keys
    if symbols:
        vocabulary = (*vocabulary[:-2], symbols.write, symbols.read)
        more_keys = more_keys | {"symbols": symbols.declared}
    request, specs, layouts, meshes, has_originals = pack_question(
        vocabulary,
        name,
        release,
        schema.args_schema,
        schema.kwargs_schema,
        torch.get_default_dtype(),
        more_keys,
    )
    if requirement and any(mesh.device == "cpu" for mesh in meshes):
        requirement()
    if not strategies.coverage.planner_agrees and any(map(_needs_planner, specs, layouts)):
        raise Declined("this build plans strided shards differently")
    originals: Originals = {}
    if has_originals:
        note_inputs(originals, name, layouts, decomposed)
    if norm_order_at is not None:
        note_norm_order(originals, schema.args_schema[norm_order_at : norm_order_at + 1])
    if chooses_by_coordinate(name):
        require_known_coordinate()
    reply = send(request)
    try:
        outputs, inputs, local_call, is_corrected = unpack_answer(
            vocabulary, reply, specs, layouts, meshes, originals
        )
    except Declined:
        if strategies.coverage.release and _has_symbols(unpack(reply)) and not _are_we_tracing():
            raise Unplaceable(f"the size of the result of {name} depends on values") from None
        raise
    if local_call and symbols:
        args = symbols.read(local_call["args"])
        local_call["args"] = [symbols.read(arg) if type(arg) is tuple else arg for arg in args]
    sharding = sharding_of(schema, specs, outputs, inputs, local_call)
    if is_corrected:
        correction = Correction.of_reply(unpack(reply))
        _admit(correction, strategies, schema, outputs)
        sharding = Corrected(**vars(sharding), correction=correction)
    if symbols:
        symbols.install(unpack(reply)["guards"])
    return sharding


def sharding_of(
    schema: OpSchema,
    specs: list[DTensorSpec],
    outputs: tuple[Any, ...],
    inputs: list[DTensorSpec] | None,
    local_call: dict[str, Any] | None,
) -> OutputSharding:
    name, returns, by_element, _ = op_facts(schema.op)
    suggestion = None
    if inputs and _any_moves(inputs, specs):
        suggestion = with_inputs(schema, inputs, by_element)
    if local_call:
        require_known_coordinate()
        suggestion = with_local_call(suggestion or schema, name, local_call)
    output = outputs[0] if returns == "tensor" else None if returns == "nothing" else outputs
    return OutputSharding(output, suggestion, suggestion is not None, local_call is not None)


def _has_symbols(reply: dict[str, Any]) -> bool:
    return any(type(size) is dict for out in reply["outputs"] if out for size in out["size"])


def _admit(
    correction: Correction, strategies: Strategies, schema: OpSchema, outputs: tuple[Any, ...]
) -> None:
    if correction.kind in ("refusal", "replicated") and not strategies.coverage.release:
        raise Declined("DTensor has no answer, and this build is only checked")
    if not _are_we_tracing():
        return
    # The local tensors are fake, and so have FakeTensor's layouts.
    if correction.kind == "layout":
        raise Declined("FakeTensor's layout may differ from the kernel's")
    metas = strategies.propagator._propagate_tensor_meta_non_cached(schema)
    for spec, meta in zip(
        outputs, [metas] if type(metas) is TensorMeta else metas or (), strict=False
    ):
        if spec and meta:
            spec.tensor_meta = meta


def _needs_planner(spec: DTensorSpec, layout: Layout) -> bool:
    return layout.strided and len(layout.texts) > 1 and not spec.use_strided_shard_as_shard_order


def _any_moves(wanted: list[DTensorSpec], specs: list[DTensorSpec]) -> bool:
    """Texts can differ where placements are equal: _NormP(2) and _NormP(2.0)."""
    return any(new.placements != old.placements for new, old in zip(wanted, specs, strict=False))
