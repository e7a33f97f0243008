"""Placements that are more than their text, so that an answer reuses the call's own objects.

A MaskP's buffer is a shared object, and a norm's order is an int or a float.
"""

from typing import Any

from torch.distributed.tensor._ops._math_ops import _NormPartial
from torch.distributed.tensor.placement_types import Placement, _MaskPartial

from shardprop.torch._placements import Layout, parse, placement_text
from shardprop.torch._values import Declined

Originals = dict[str, Placement]  # by their text

_KINDS = (_MaskPartial, _NormPartial)

# Their strategies make a MaskP with a new buffer, which no text can tell from an input's.
_MASK_MAKERS = ("aten.embedding.default", "aten.gather.default")


def note_inputs(originals: Originals, op_name: str, inputs: list[Layout], decomposed: bool) -> None:
    for layout in inputs:
        for text, placement in zip(layout.texts, layout.placements, strict=True):
            if type(placement) is _MaskPartial and (
                decomposed
                or originals.setdefault(text, placement) != placement
                or op_name in _MASK_MAKERS
            ):
                raise Declined("masks that differ only in their buffers")
            if type(placement) is _NormPartial:
                first: Any = originals.setdefault(text, placement)
                if type(first.norm_type) is not type(placement.norm_type):
                    raise Declined("norms that differ only in the type of their order")


def note_norm_order(originals: Originals, given: tuple[object, ...]) -> None:
    """A norm makes its own partial, and passes on none of its input's."""
    order = given[0] if given else 2
    if isinstance(order, int | float):
        made = _NormPartial(order)
        originals[placement_text(made)] = made


def with_originals(originals: Originals, layout: Layout) -> tuple[Placement, ...]:
    """Equal MaskPs of a call share a buffer: moving an input fills it, for the output's use."""
    return tuple(
        originals.get(text) or originals.setdefault(text, parse(text))
        if type(placement) in _KINDS
        else placement
        for text, placement in zip(layout.texts, layout.placements, strict=True)
    )
