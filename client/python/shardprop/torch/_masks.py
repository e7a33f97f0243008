"""MaskP placements, whose buffers are shared objects that no request can name."""

from torch.distributed.tensor.placement_types import Placement, _MaskPartial

from shardprop.torch._placements import Layout, parse
from shardprop.torch._values import Declined

# A call's MaskPs by their text. None if DTensor decomposes the op, and so may use a mask unseen.
Masks = dict[str, Placement] | None

# Their strategies make a MaskP with a new buffer, which no text can tell from an input's.
_MASK_MAKERS = ("aten.embedding.default", "aten.gather.default")


def note_masks(masks: Masks, op_name: str, inputs: list[Layout]) -> None:
    for layout in inputs:
        for text, placement in zip(layout.texts, layout.placements, strict=True):
            if type(placement) is _MaskPartial and (
                masks is None
                or masks.setdefault(text, placement) != placement
                or op_name in _MASK_MAKERS
            ):
                raise Declined("masks that differ only in their buffers")


def with_buffers(masks: Masks, layout: Layout) -> tuple[Placement, ...]:
    """Equal MaskPs of a call share a buffer: moving an input fills it, for the output's use."""
    if masks is None:
        raise Declined("a mask inside a decomposition")
    return tuple(
        masks.setdefault(text, parse(text)) if type(placement) is _MaskPartial else placement
        for text, placement in zip(layout.texts, layout.placements, strict=True)
    )
