"""Sets up native/shortcut.c, which answers the usual miss without running Python."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import _redistribute
from torch.distributed.tensor._op_schema import OpSchema, OutputSharding

from shardprop import _native
from shardprop._connections import Outcome
from shardprop.torch._caches import CacheBound
from shardprop.torch._host import compiles_on_one_rank
from shardprop.torch._op_info import SCHEMA_MAKER
from shardprop.torch._server import Server
from shardprop.torch._sharding import VOCABULARY, sharding_of
from shardprop.torch._strategies import Strategies
from shardprop.torch._values import Send


class Parts(NamedTuple):
    """native/shortcut.c has the same fields."""

    vocabulary: tuple[Any, ...]
    usual_ops: dict[int, Any]
    single_dim_strategies: dict[Any, Any]
    mesh_strategies: dict[Any, Any]
    planner_globals: object
    get_default_dtype: Callable[[], object]
    more_keys: dict[str, Any]
    idle_connections: list[Any]
    timeout: float
    sharding_class: type
    sharding_of: Callable[..., OutputSharding]
    schema_maker: tuple[Any, ...]
    compiles_on_one_rank: Callable[[], bool]
    counts_address: int  # `general` keeps them alive
    is_embedded: bool
    count_misses: Callable[[int], None]
    general: Callable[[OpSchema, Outcome | None], Any]


def with_shortcut(
    general: Callable[[OpSchema, Send | None], Any],
    server: Server,
    strategies: Strategies,
    bound: CacheBound,
) -> Callable[[OpSchema], Any]:
    link = server.link

    def go_on(schema: OpSchema, outcome: Outcome | None) -> Any:
        send = None if outcome is None else functools.partial(link.propagate, outcome=outcome)
        return general(schema, send)

    parts = Parts(
        VOCABULARY,
        strategies.usual,
        strategies.propagator.op_single_dim_strategy_funcs,
        strategies.propagator.op_strategy_funcs,
        _redistribute,
        torch.get_default_dtype,
        strategies.request_keys,
        link.usual.idle,
        link.usual.seconds,
        OutputSharding,
        sharding_of,
        SCHEMA_MAKER,
        compiles_on_one_rank,
        ctypes.addressof(server.counts),
        not link.uses_daemon,
        bound.count_misses,
        go_on,
    )
    return _native.shortcut(parts)
