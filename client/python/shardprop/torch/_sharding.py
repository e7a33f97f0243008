"""A question about placements: DTensor's OpSchema in, its OutputSharding out."""

import torch
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema, OutputSharding
from torch.distributed.tensor.placement_types import Placement, _MaskPartial

from shardprop import _native
from shardprop.torch._meshes import known_meshes, learn_mesh
from shardprop.torch._placements import Layout, known_layouts, layout_named, learn_layout, parse
from shardprop.torch._suggestion import with_inputs, with_local_call
from shardprop.torch._values import DTYPE_NAMES, DTYPES, Declined, op_facts, plain_value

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
    known_meshes,
    learn_mesh,
    plain_value,
    Declined,
)

# Their strategies make a MaskP with a new buffer, which no text can tell from an input's.
_MASK_MAKERS = ("aten.embedding.default", "aten.gather.default")


class ShardingQuestion:
    def __init__(self, schema: OpSchema, decomposed: bool) -> None:
        self._schema = schema
        self._facts = op_facts(schema.op)
        self._decomposed = decomposed
        self._masks: dict[str, Placement] = {}
        self.request, self._specs, self._layouts, self._meshes = _native.pack_question(
            _VOCABULARY,
            self._facts.name,
            schema.args_schema,
            schema.kwargs_schema,
            torch.get_default_dtype(),
        )
        for layout in self._layouts:
            if layout.masked:
                self._note_masks(layout)

    def _note_masks(self, layout: Layout) -> None:
        for text, placement in zip(layout.texts, layout.placements, strict=True):
            if type(placement) is _MaskPartial and (
                self._masks.setdefault(text, placement) != placement
                or self._facts.name in _MASK_MAKERS
                or self._decomposed
            ):
                raise Declined("masks that differ only in their buffers")

    def rebuild(self, reply: bytes) -> OutputSharding:
        outputs, inputs, local_call = _native.unpack_answer(
            _VOCABULARY, reply, self._specs, self._layouts, self._meshes, self._with_buffers
        )
        suggestion = None
        if inputs and self._any_moves(inputs):
            suggestion = with_inputs(self._schema, inputs, self._facts.by_element)
        if local_call:
            suggestion = with_local_call(suggestion or self._schema, local_call)
        returns = self._facts.returns
        output = outputs[0] if returns == "tensor" else None if returns == "nothing" else outputs
        return OutputSharding(output, suggestion, suggestion is not None, local_call is not None)

    def _any_moves(self, inputs: list[DTensorSpec]) -> bool:
        """Texts can differ where placements are equal: _NormP(2) and _NormP(2.0)."""
        pairs = zip(inputs, self._specs, strict=False)
        return any(new.placements != old.placements for new, old in pairs)

    def _with_buffers(self, layout: Layout) -> tuple[Placement, ...]:
        return tuple(map(self._with_buffer, layout.texts, layout.placements))

    def _with_buffer(self, text: str, placement: Placement) -> Placement:
        """Equal MaskPs of a call share a buffer: moving an input fills it, for the output's use."""
        if type(placement) is not _MaskPartial:
            return placement
        if text not in self._masks:
            if self._decomposed:
                raise Declined("a mask inside a decomposition")
            self._masks[text] = parse(text)
        return self._masks[text]
