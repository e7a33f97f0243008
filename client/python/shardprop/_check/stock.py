"""Asks the installed DTensor, and watches the candidates among which it chooses."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from torch._ops import OpOverload
from torch.distributed.device_mesh import _mesh_resources
from torch.distributed.tensor import DTensor, _redistribute, _sharding_prop
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import OpSchema, OutputSharding

from shardprop._check.draw import Call, devices_per_host
from shardprop.torch._placements import placement_text
from shardprop.torch._values import Declined

PROPAGATOR: Any = DTensor._op_dispatcher.sharding_propagator
FOREIGN = ["a placement that the rules lack"]
NEEDS_A_GPU = re.compile("not linked with support for|not compiled with|ATen_cuda|NVIDIA driver")


class Candidate(NamedTuple):
    inputs: list[list[str]]
    outputs: list[list[str]]
    cost: float


class Answer(NamedTuple):
    sharding: OutputSharding | None  # None is a refusal
    candidates: list[Candidate] | None  # for a list op, those of its first element


def texts_of(spec: Any) -> list[str]:
    try:
        return list(map(placement_text, spec.placements)) if spec else []
    except Declined:
        return FOREIGN


def _texts(specs: Any) -> list[list[str]]:
    listed = specs if isinstance(specs, list | tuple) else [specs]
    return [texts_of(spec) for spec in listed]


def _candidate(option: Any, keyword_count: int) -> Candidate:
    """DTensor never moves a keyword argument."""
    positional = slice(-keyword_count or None)
    cost = sum(map(sum, (option.redistribute_cost or ())[positional]))
    return Candidate(_texts(option.input_specs)[positional], _texts(option.output_specs), cost)


def lists_every_candidate(op: OpOverload) -> bool:
    """Other kinds of strategy make only the candidates that suit the inputs as they lie."""
    return op in PROPAGATOR.op_single_dim_strategy_funcs


def is_decomposed(op: OpOverload) -> bool:
    return not lists_every_candidate(op) and op not in PROPAGATOR.op_strategy_funcs


class Stock:
    """Takes over this process's DTensor for good."""

    def __init__(self) -> None:
        self._strategies: list[Any] = []
        self._devices_per_host = 0
        self._last_metadata: tuple[str, Any] = ("", None)
        _sharding_prop._select_min_cost_strategy = self._watched(
            _sharding_prop._select_min_cost_strategy
        )
        PROPAGATOR._propagate_tensor_meta_non_cached = self._remembered(
            PROPAGATOR._propagate_tensor_meta_non_cached
        )
        resources: Any = _mesh_resources
        resources.num_devices_per_host = lambda _: self._devices_per_host

    def _watched(self, select: Callable[..., Any]) -> Callable[..., Any]:
        def watched_select(strategy: Any, *args: Any, **kwargs: Any) -> Any:
            self._strategies.append(strategy)
            return select(strategy, *args, **kwargs)

        return watched_select

    def _remembered(self, propagate: Callable[[OpSchema], Any]) -> Callable[[OpSchema], Any]:
        """FakeTensor is slow, and sees no placements: one call is put on several meshes."""

        def remembered_propagate(schema: OpSchema) -> Any:
            call = Call(schema.args_schema, schema.kwargs_schema)
            plain = call.map(DTensorSpec, lambda s: (s.tensor_meta, s.mesh.device_type))
            key = f"{schema.op} {plain}"
            if key != self._last_metadata[0]:
                self._last_metadata = key, propagate(schema)
            return self._last_metadata[1]

        return remembered_propagate

    def schema(self, op: OpOverload, call: Call) -> OpSchema:
        """Until the next one, hosts have as many devices as this call's mesh says."""
        self._devices_per_host = devices_per_host(call.specs()[0].mesh)
        info = PROPAGATOR.op_to_schema_info.get(op)
        info = info or PROPAGATOR.op_to_schema_info_for_single_dim_strategy.get(op)
        return OpSchema(op, call.args, call.kwargs, schema_info=info)

    def ask(self, schema: OpSchema) -> Answer | None:
        """None if only a machine with a GPU could tell."""
        # The planner keeps the strided shards that it has seen, which can change its answer.
        _redistribute.clear_redistribute_planner_cache()
        _redistribute._gen_transform_infos.cache_clear()
        self._strategies.clear()
        try:
            sharding = PROPAGATOR.propagate_op_sharding_non_cached(schema)
        except Exception as error:
            return None if NEEDS_A_GPU.search(str(error)) else Answer(None, None)
        if not self._strategies:
            return Answer(sharding, None)
        own = self._strategies[-1 if is_decomposed(schema.op) else 0]
        keyword_count = len(Call((), schema.kwargs_schema).specs())
        return Answer(sharding, [_candidate(each, keyword_count) for each in own.strategies])
