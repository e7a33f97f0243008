"""A question about placements: DTensor's OpSchema in, its OutputSharding out."""

from typing import Any

import torch
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema, OutputSharding
from torch.distributed.tensor.placement_types import Placement, _MaskPartial

from shardprop import _native
from shardprop.torch._meshes import Meshes
from shardprop.torch._placements import Layout, Texts, layout_named, layout_of, parse
from shardprop.torch._suggestion import with_inputs, with_local_call
from shardprop.torch._values import (
    DTYPE_NAMES,
    NATIVE_ONLY,
    Declined,
    op_facts,
    plain_value,
    tensor_meta,
)

# Their strategies make a MaskP with a new buffer, which no text can tell from an input's.
_MASK_MAKERS = ("aten.embedding.default", "aten.gather.default")


class ShardingQuestion:
    def __init__(self, schema: OpSchema, decomposed: bool) -> None:
        self._schema = schema
        self._facts = op_facts(schema.op)
        self._decomposed = decomposed
        self._meshes = Meshes()
        self._specs: list[DTensorSpec] = []  # depth first, those of `args` before those of `kwargs`
        self._texts: list[Texts] = []
        self._masks: dict[str, Placement] = {}
        request = {
            "op": self._facts.name,
            "args": schema.args_schema,
            "kwargs": schema.kwargs_schema,
            "meshes": self._meshes.described,  # filled while the arguments above are packed
            "default_dtype": DTYPE_NAMES[torch.get_default_dtype()],
            "tiers": NATIVE_ONLY,
        }
        self.request = _native.pack(request, self._convert)

    def _convert(self, spec: Any) -> object:
        if type(spec) is not DTensorSpec or (meta := spec.tensor_meta) is None:
            return plain_value(spec)
        layout = layout_of(spec.placements)
        _, texts, default_order, strided, masked = layout
        tensor: dict[str, object] = {
            "size": meta.shape,
            "stride": meta.stride,
            "dtype": DTYPE_NAMES[meta.dtype],
            "placements": texts,
        }
        if strided and spec.use_strided_shard_as_shard_order:
            default_order = None  # type: ignore[assignment]
        elif strided:
            tensor["strided_as_order"] = False
        if spec.shard_order != default_order:
            raise Declined("non-default shard order")
        if masked:
            self._note_masks(layout)
        if mesh := self._meshes.index(spec.mesh):
            tensor["mesh"] = mesh
        self._specs.append(spec)
        self._texts.append(texts)
        return tensor

    def _note_masks(self, layout: Layout) -> None:
        for text, placement in zip(layout.texts, layout.placements, strict=True):
            if type(placement) is _MaskPartial and (
                self._masks.setdefault(text, placement) != placement
                or self._facts.name in _MASK_MAKERS
                or self._decomposed
            ):
                raise Declined("masks that differ only in their buffers")

    def rebuild(self, reply: dict[str, Any]) -> OutputSharding:
        suggestion = None
        if inputs := self._moved_inputs(reply["inputs"]):
            suggestion = with_inputs(self._schema, inputs, self._facts.by_element)
        local_call = reply.get("local_call")
        if local_call:
            suggestion = with_local_call(suggestion or self._schema, local_call)
        outputs = self._outputs(reply["outputs"])
        return OutputSharding(outputs, suggestion, suggestion is not None, bool(local_call))

    def _moved_inputs(self, wanted: tuple[dict[str, Any], ...]) -> list[DTensorSpec] | None:
        """The spec that each tensor in `args` must have, or None if all have their placements."""
        texts = [tensor["placements"] for tensor in wanted]
        if texts == self._texts[: len(texts)]:
            return None
        pairs = list(zip(wanted, self._specs, strict=False))
        inputs = [self._spec(tensor, spec.tensor_meta) for tensor, spec in pairs]
        # Texts can differ where placements are equal: _NormP(2) and _NormP(2.0).
        for new, old in zip(inputs, self._specs, strict=False):
            if new.placements != old.placements:
                return inputs
        return None

    def _outputs(self, outputs: tuple[Any, ...]) -> Any:
        if self._facts.returns == "nothing":
            return None
        specs = [
            self._spec(output, tensor_meta(output)) if type(output) is dict else None
            for output in outputs
        ]
        return specs[0] if self._facts.returns == "tensor" else tuple(specs)

    def _spec(self, tensor: dict[str, Any], meta: TensorMeta | None) -> DTensorSpec:
        placements, texts, order, strided, masked = layout_named(tensor["placements"])
        if masked:
            placements = tuple(map(self._with_buffer, texts, placements))
        strided_as_order = strided and tensor.get("strided_as_order", True)
        # The constructor would derive and check the shard order again, at twenty times the cost.
        spec = object.__new__(DTensorSpec)
        vars(spec).update(
            mesh=self._meshes.objects[tensor.get("mesh", 0)],
            placements=placements,
            tensor_meta=meta,
            shard_order=None if strided_as_order else order,
            use_strided_shard_as_shard_order=strided_as_order,
            _hash=None,
        )
        return spec

    def _with_buffer(self, text: str, placement: Placement) -> Placement:
        """Equal MaskPs of a call share a buffer: moving an input fills it, for the output's use."""
        if type(placement) is not _MaskPartial:
            return placement
        if text not in self._masks:
            if self._decomposed:
                raise Declined("a mask inside a decomposition")
            self._masks[text] = parse(text)
        return self._masks[text]
