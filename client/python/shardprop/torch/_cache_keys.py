"""Completes DTensor's cache keys. Many leave out an argument that the answer depends on, such as
`k` of topk or a mask given by keyword, so that a second call would get the first one's answer."""

from contextlib import ExitStack
from typing import Any

from torch._ops import OpOverload
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

from shardprop.torch._values import parameters_of

# Numbers such as a learning rate stay out, or every step would miss.
_UNKEYED = ("number", "float", "Generator")


class CacheKeys:
    def __init__(self, propagator: Any, changes: ExitStack) -> None:
        self._propagator = propagator
        self._replaced: dict[OpOverload, RuntimeSchemaInfo | None] = {}
        changes.callback(self._restore)

    def widen(self, op: OpOverload) -> bool:
        """Returns whether the op's key has changed."""
        if op.namespace != "aten":
            return False
        infos, decompositions = self._propagator.op_to_schema_info, self._propagator.decomp_strategy
        before = infos.get(op)
        old = before or self._propagator.op_to_schema_info_for_single_dim_strategy.get(op)
        registries = (
            self._propagator.op_single_dim_strategy_funcs,
            self._propagator.op_strategy_funcs,
        )
        if decompositions.has_decomp(op) and not any(op in registry for registry in registries):
            decompositions.ensure_schema_info(op)
        info = infos.get(op) or old or RuntimeSchemaInfo()

        arguments = parameters_of(op)
        keyed = [a.name for a in arguments if not any(name in a.type for name in _UNKEYED)]
        positions = [
            i
            for i, a in enumerate(arguments)
            if a.name in keyed and not a.kwarg_only and "Tensor" not in a.type
        ]
        keywords = list(info.static_kwargkey or ())
        keywords += [
            a.name for a in arguments if a.kwarg_only and a.name in keyed and a.name not in keywords
        ]
        takes_list = any(a.type == "List[Tensor]" and not a.kwarg_only for a in arguments)
        new = RuntimeSchemaInfo(
            min([info.static_argnum, *positions]), keywords or None, info.needs_pytree or takes_list
        )
        if new == (old or RuntimeSchemaInfo()):
            return False
        self._replaced[op], infos[op] = before, new
        return True

    def _restore(self) -> None:
        for op, info in self._replaced.items():
            self._propagator.op_to_schema_info.pop(op, None)
            if info:
                self._propagator.op_to_schema_info[op] = info
