"""Serves one cache miss: from the C rules if they can, else from the function that was hooked."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.distributed.tensor._op_schema import OpSchema

from shardprop._connections import Error
from shardprop.torch._corrections import (
    Corrected,
    NoTrueAnswer,
    Unplaceable,
    explain_limit,
)
from shardprop.torch._link import Link
from shardprop.torch._report import Counts, Recorder, request_json, warn
from shardprop.torch._values import Declined, Send
from shardprop.torch._verify import essence

Stock = Callable[[OpSchema], Any]
Ask = Callable[[OpSchema, Send], Any]
ServeSymbolic = Callable[[Any, Stock, OpSchema], Any]  # takes the ShapeEnv first

_REFUSALS = ("op_error", "no_sharding")
_REFUSED = "a refusal"


def _with_way_out(detail: str, stock: Stock, schema: OpSchema) -> Any:
    try:
        return stock(schema)
    except Exception as refusal:
        explain_limit(refusal, detail)
        raise


@dataclass
class Server:
    link: Link
    counts: Counts
    recorder: Recorder | None
    verify: bool
    runs_unplaceable: bool = False
    after_served: Callable[[], None] = lambda: None
    serve_symbolic: ServeSymbolic | None = None

    def serve(self, ask: Ask, stock: Stock, schema: OpSchema, send: Send | None = None) -> Any:
        """DTensor acts on the types of exceptions, so a refusal that it shares is its own."""
        watched = _Watched(self) if self.verify or self.recorder else None
        refused, shape_env = False, None
        try:
            answer = ask(schema, watched.send if watched else send or self.link.propagate)
        except Declined as declined:
            reason, shape_env = str(declined), getattr(declined, "shape_env", None)
        except Unplaceable:
            if self.counts.stock.depth:
                return stock(schema)
            self.counts.served += 1
            raise
        except Error as error:
            if error.corrected and not self.counts.stock.depth:
                raise self._no_true_answer(schema, error) from None
            if (
                self.runs_unplaceable
                and "to Replicate first" in error.message
                and not self.counts.stock.depth
            ):
                self.counts.served += 1
                raise Unplaceable(
                    error.message, functools.partial(self.run_stock, stock, schema)
                ) from None
            if "gather_limit" in error.message:
                stock = functools.partial(_with_way_out, error.message, stock)
            reason, refused = error.code, error.code in _REFUSALS
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            reason = f"{type(error).__name__} in the adapter"
        else:
            self.counts.served += not self.counts.stock.depth
            if type(answer) is Corrected:
                if self.counts.stock.depth:  # DTensor is tracing a decomposition of its own.
                    return answer if answer.correction.dtensor_hangs() else stock(schema)
                self.counts.note_correction(schema.op, *answer.correction)
            elif watched and self.verify:
                return watched.verified(essence(answer), stock, schema)
            self.after_served()
            return answer
        if self.serve_symbolic and shape_env is not None and not self.counts.stock.depth:
            return self.serve_symbolic(shape_env, stock, schema)
        if refused and watched and self.verify:
            stock = functools.partial(watched.verified, _REFUSED, stock)
        return self.leave(reason, stock, schema)

    def _no_true_answer(self, schema: OpSchema, error: Error) -> NoTrueAnswer:
        self.counts.served += 1
        self.counts.note_correction(schema.op, "fault", str(error.corrected))
        return NoTrueAnswer(f"shardprop: {error.message}. In stock DTensor, {error.corrected}.")

    def leave(self, reason: str, stock: Stock, schema: OpSchema) -> Any:
        if self.counts.stock.depth:
            return stock(schema)
        self.counts.left[str(schema.op), reason] += 1
        start = time.perf_counter()
        try:
            return self.run_stock(stock, schema)
        finally:
            self.counts.left_seconds += time.perf_counter() - start

    def run_stock(self, stock: Stock, schema: OpSchema) -> Any:
        self.counts.stock.depth += 1
        self.counts.calls_in_stock += 1
        try:
            return stock(schema)
        finally:
            self.counts.stock.depth -= 1
            self.counts.calls_in_stock -= 1


@dataclass
class _Watched:
    """A miss whose request is recorded, or whose answer is compared with DTensor's."""

    server: Server
    request: bytes = b""

    def send(self, request: bytes) -> bytes:
        self.request = request
        if self.server.recorder:
            self.server.recorder.record(request)
        return self.server.link.propagate(request)

    def verified(self, ours: Any, stock: Stock, schema: OpSchema) -> Any:
        try:
            answer = self.server.run_stock(stock, schema)
        except Exception:
            self._compare(ours, _REFUSED)
            raise
        self._compare(ours, essence(answer))
        return answer

    def _compare(self, ours: Any, theirs: Any) -> None:
        if ours != theirs:
            self.server.counts.differences += 1
            warn(
                f"an answer differs from DTensor's. Its request, for `shardprop query`:\n"
                f"{request_json(self.request)}\n  shardprop: {ours}\n  DTensor:   {theirs}"
            )
