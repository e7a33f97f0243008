"""Where the adapter enters DTensor. Every change is an attribute, and is undone on exit."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch._subclasses import fake_impls, fake_tensor
from torch.distributed.tensor import DTensor, _redistribute
from torch.distributed.tensor._op_schema import OpSchema

from shardprop.torch._coverage import Coverage, find_coverage
from shardprop.torch._dynamo import hide_from_dynamo
from shardprop.torch._fallback import Fallback
from shardprop.torch._link import Link
from shardprop.torch._report import Counts, Recorder
from shardprop.torch._server import Server, Stock
from shardprop.torch._values import Declined, Send, Symbolic

Serve = Callable[[Stock, OpSchema, Send | None], Any]

# DTensor answers these without any work.
_ITEM = torch.ops.aten._local_scalar_dense.default
_ASSERT = torch.ops.aten._assert_async.msg


def hook(
    link: Link, counts: Counts, recorder: Recorder | None, verify: bool, gather_limit: int | None
) -> ExitStack:
    """Returns what undoes it. If it raises, nothing has changed."""
    propagator = DTensor._op_dispatcher.sharding_propagator
    server = Server(link, counts, recorder, verify)
    coverage = find_coverage(link.rules)
    fallback = Fallback(link, counts, coverage.release, propagator)
    with ExitStack() as changes:
        _hook_fallback(changes, propagator, fallback)
        if coverage.serves_nothing():
            reason = "this build of PyTorch is not recognised"
            _hook_sharding(
                changes,
                propagator,
                fallback,
                lambda stock, call, _: server.leave(reason, stock, call),
            )
        else:
            _hook_rules(changes, propagator, fallback, server, coverage, gather_limit)
        return changes.pop_all()


def _replace(changes: ExitStack, owner: object, name: str, value: object) -> None:
    original = getattr(owner, name)
    if name in vars(owner):
        changes.callback(setattr, owner, name, original)
    else:
        changes.callback(delattr, owner, name)
    setattr(owner, name, value)


def _hook_fallback(changes: ExitStack, propagator: Any, fallback: Fallback) -> None:
    for module in (fake_tensor, fake_impls):
        name = "run_fallback_kernel"
        _replace(changes, module, name, fallback.in_place_of(getattr(module, name)))
    name = "_propagate_tensor_meta_non_cached"
    _replace(
        changes, propagator, name, hide_from_dynamo(fallback.guarded(getattr(propagator, name)))
    )


def _hook_rules(
    changes: ExitStack,
    propagator: Any,
    fallback: Fallback,
    server: Server,
    coverage: Coverage,
    gather_limit: int | None,
) -> None:
    # These name internals that only a recognised or checked build is known to have.
    from shardprop.torch._meshes import forget_meshes
    from shardprop.torch._sharding import ask_sharding
    from shardprop.torch._strategies import Strategies

    changes.callback(forget_meshes)
    strategies = Strategies(propagator, coverage, gather_limit)
    ask = functools.partial(ask_sharding, strategies)
    general = _hook_sharding(changes, propagator, fallback, functools.partial(server.serve, ask))
    if not coverage.release:
        return
    _hook_dispatch(changes, strategies, server.counts)
    server.runs_unplaceable = True
    server.serve_symbolic = functools.partial(_serve_symbolic, server, ask)
    _hook_direct_metadata(changes, propagator, server, coverage.release)
    bound = _bound_caches(changes, propagator)
    server.after_served = bound.count_misses
    if coverage.planner_agrees and not server.verify and not server.recorder:
        from shardprop.torch._shortcut import with_shortcut  # names more than a check can see

        shortcut = with_shortcut(general, server, strategies, bound)
        _replace(changes, propagator, "propagate_op_sharding_non_cached", shortcut)


def _serve_symbolic(
    server: Server, ask: Callable[..., Any], shape_env: Any, stock: Stock, schema: OpSchema
) -> Any:
    # They import sympy, which a job that compiles nothing has no need of.
    from shardprop.torch._symbolic_cache import remembered
    from shardprop.torch._symbols import Symbols

    def ask_symbolic(schema: OpSchema, send: Send) -> Any:
        try:
            return ask(schema, send, Symbols(shape_env))
        except Symbolic as still:
            raise Declined(str(still)) from None

    return remembered(shape_env, schema, lambda: server.serve(ask_symbolic, stock, schema))


def _hook_dispatch(changes: ExitStack, strategies: Any, counts: Counts) -> None:
    """Relies on how DTensor's C++ calls its Python, which no check can see."""
    from torch.distributed.tensor import _dispatch, _nonlinear_redux

    from shardprop.torch._cache_keys import CacheKeys
    from shardprop.torch._corrections import USUAL_GATHER_LIMIT
    from shardprop.torch._dispatch import Dispatch
    from shardprop.torch._handlers import Handlers, in_index_order
    from shardprop.torch._op_info import unwrapper
    from shardprop.torch._replicated import Replicator

    dispatcher, limit = DTensor._op_dispatcher, strategies.gather_limit
    replicator = Replicator(counts, USUAL_GATHER_LIMIT if limit is None else limit)
    keys = CacheKeys(strategies.propagator, changes)
    handlers, added = Handlers(strategies, replicator, counts), changes.enter_context(ExitStack())

    def add_handler(op: Any, handler: Any) -> None:
        """Others hold this very dictionary, and add handlers of their own to it."""
        table = dispatcher._custom_op_handlers
        added.callback(_restore_handler, table, op, handler, table.get(op))
        table[op] = handler

    def resolve_conjugates() -> None:
        """Collectives refuse a conjugate view, on those ranks that need not pad it."""
        move = _dispatch.redistribute_local_tensor  # type: ignore[attr-defined]

        def move_resolved(local: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            return move(local.resolve_conj(), *args, **kwargs)

        _replace(added, _dispatch, "redistribute_local_tensor", move_resolved)

    for op, handler in handlers.table().items():
        add_handler(op, handler)
    name = "_propagate_op_sharding_dispatch_slow_path"
    dispatch = Dispatch(
        getattr(dispatcher, name),
        strategies,
        keys,
        replicator,
        counts,
        lambda: add_handler(*handlers.view_handler()),
        resolve_conjugates,
    )
    _replace(changes, dispatcher, name, hide_from_dynamo(dispatch.on_miss))
    _replace(changes, dispatcher, "unwrap_to_op_info", unwrapper(dispatcher))
    name = "_gather_tensors"
    _replace(changes, _nonlinear_redux, name, in_index_order(getattr(_nonlinear_redux, name)))


def _restore_handler(table: dict[Any, Any], op: object, ours: object, stock: object) -> None:
    if table.get(op) is ours:
        del table[op]
        if stock:
            table[op] = stock


def _hook_sharding(
    changes: ExitStack, propagator: Any, fallback: Fallback, serve: Serve
) -> Callable[..., Any]:
    stock = fallback.guarded(propagator.propagate_op_sharding_non_cached)

    @hide_from_dynamo
    def propagate_sharding(op_schema: OpSchema, send: Send | None = None) -> Any:
        op = op_schema.op
        return stock(op_schema) if op is _ITEM or op is _ASSERT else serve(stock, op_schema, send)

    _replace(changes, propagator, "propagate_op_sharding_non_cached", propagate_sharding)
    # The Python cache captured the stock method when it was made.
    python_cache = type(propagator.propagate_op_sharding)(propagate_sharding)
    _replace(changes, propagator, "propagate_op_sharding", python_cache)
    return propagate_sharding


def _hook_direct_metadata(
    changes: ExitStack, propagator: Any, server: Server, release: str
) -> None:
    """Serves loss parallel. A sharding miss that is left to DTensor keeps FakeTensor's layouts."""
    from shardprop.torch._metadata import ask_metadata

    ask = functools.partial(ask_metadata, release)
    stock = propagator._propagate_tensor_meta_non_cached

    @hide_from_dynamo
    def propagate_metadata(op_schema: OpSchema) -> Any:
        return server.serve(ask, stock, op_schema)

    cached = functools.lru_cache(propagate_metadata)
    _replace(changes, propagator, "_propagate_tensor_meta_cached", cached)


def _bound_caches(changes: ExitStack, propagator: Any) -> Any:
    """Relies on how DTensor's C++ holds its cache, which no check can see."""
    from shardprop.torch._caches import CacheBound, Planners, clear_fast_path

    _replace(changes, _redistribute, "_planner_cache", Planners())
    clear_fast_path()  # of answers that may be untrue
    changes.callback(clear_fast_path)
    return CacheBound(propagator)
