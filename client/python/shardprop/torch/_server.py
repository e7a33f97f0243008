"""Serves one cache miss: from the C rules if they can, else from the function that was hooked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.distributed.tensor._op_schema import OpSchema

from shardprop._connections import Error
from shardprop.torch._link import Link
from shardprop.torch._report import Counts, Recorder, request_json, warn
from shardprop.torch._values import Declined, Question
from shardprop.torch._verify import essence

Stock = Callable[[OpSchema], Any]

_REFUSALS = ("op_error", "no_sharding")
_REFUSED = "a refusal"


@dataclass
class Server:
    link: Link
    counts: Counts
    recorder: Recorder | None
    verify: bool
    after_served: Callable[[], None] = lambda: None

    def serve(self, ask: Callable[[OpSchema], Question], stock: Stock, schema: OpSchema) -> Any:
        """Raises only what `stock` raises: DTensor acts on the types of exceptions."""
        refused = False
        try:
            question = ask(schema)
            if self.recorder:
                self.recorder.record(question.request)
            answer = question.rebuild(self.link.propagate(question.request))
        except Declined as declined:
            reason = str(declined)
        except Error as error:
            reason, refused = error.code, error.code in _REFUSALS
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            reason = f"{type(error).__name__} in the adapter"
        else:
            self.counts.served["native"] += 1
            if self.verify:
                return self._verified(question, essence(answer), stock, schema)
            self.after_served()
            return answer
        self.counts.left[str(schema.op), reason] += 1
        if refused and self.verify:
            return self._verified(question, _REFUSED, stock, schema)
        return stock(schema)

    def _verified(self, question: Question, ours: Any, stock: Stock, schema: OpSchema) -> Any:
        try:
            answer = stock(schema)
        except Exception:
            self._compare(question, ours, _REFUSED)
            raise
        self._compare(question, ours, essence(answer))
        return answer

    def _compare(self, question: Question, ours: Any, theirs: Any) -> None:
        if ours != theirs:
            self.counts.differences += 1
            warn(
                f"an answer differs from DTensor's. Its request, for `shardprop query`:\n"
                f"{request_json(question.request)}\n  shardprop: {ours}\n  DTensor:   {theirs}"
            )
