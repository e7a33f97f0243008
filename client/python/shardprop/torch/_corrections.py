"""The answers that are not DTensor's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch.distributed.tensor._op_schema import OutputSharding

USUAL_GATHER_LIMIT = 256 << 20
WAY_OUT = (
    "Redistribute the inputs yourself, register a strategy, or raise the limit with "
    "`shardprop run --gather-limit` or `install(gather_limit=...)`."
)


class Correction(NamedTuple):
    kind: str  # the protocol's `correction`
    why: str
    gathered_bytes: int = 0

    @classmethod
    def of_reply(cls, reply: dict[str, Any]) -> "Correction":
        return cls(reply["correction"], reply["corrected"], reply.get("gathered_bytes", 0))

    def dtensor_hangs(self) -> bool:
        return "never finish" in self.why


@dataclass
class Corrected(OutputSharding):
    correction: Correction = Correction("", "")


class NoTrueAnswer(RuntimeError):
    """DTensor would go on and be wrong."""


class Unplaceable(NotImplementedError):
    """No placements describe the call, but the dispatcher can still run it on gathered tensors:
    only the result tells its size, or an argument that DTensor cannot move would have to."""

    def __init__(self, why: str, ask_stock: Callable[[], object] | None = None) -> None:
        super().__init__(why)
        self._ask_stock = ask_stock

    def dtensors_error(self) -> Exception:
        try:
            if self._ask_stock:
                self._ask_stock()
        except Exception as error:
            return error
        return self


def explain_limit(refusal: Exception, detail: str) -> None:
    """Adds the way out to DTensor's own error."""
    if WAY_OUT not in str(refusal):
        refusal.args = (f"{refusal}\nshardprop: {detail}. {WAY_OUT}",)
