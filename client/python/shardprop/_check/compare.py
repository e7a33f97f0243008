"""Compares one op in the installed DTensor with each release's rules."""

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import OpSchema, OutputSharding

from shardprop import Client, _native
from shardprop._check import stock
from shardprop._check.draw import Call, Draw, read_calls, spec_of
from shardprop._check.stock import Answer, Candidate
from shardprop._connections import Connections, Error
from shardprop.torch._corrections import Corrected, Unplaceable
from shardprop.torch._coverage import Coverage
from shardprop.torch._placements import parse
from shardprop.torch._report import request_json
from shardprop.torch._sharding import ask_sharding
from shardprop.torch._strategies import Strategies
from shardprop.torch._values import Declined, op_facts
from shardprop.torch._verify import essence

with Client(embedded=True) as _client:
    HELLO = _client.call("hello")

DECOMPOSED_CALLS = 16  # tracing a decomposition takes long
PLANNER_CALLS = 40


class Difference(Enum):
    REFUSAL = "only one of them refuses a call"
    CANDIDATES = "other candidates"
    ANSWER = "other outputs or placements"
    # Between equal candidates, these two lie in code that all ops share.
    COSTS = "other costs of redistribution"
    CHOICE = "another choice among the same candidates"
    CRASH = "PyTorch crashed, or did not finish"


@dataclass
class Verdict:
    """On one op and one release."""

    answered: int = 0  # calls that both answer alike
    difference: Difference | None = None
    request: str = ""  # that shows it


def _choice(schema: OpSchema, sharding: OutputSharding) -> list[list[str]]:
    moved = sharding.redistribute_schema if sharding.needs_redistribute else None
    return list(map(stock.texts_of, Call((moved or schema).args_schema, {}).specs()))


def _fields(sharding: OutputSharding) -> list[set[str]]:
    """The adapter makes specs without their constructor, so it would miss a new field."""
    outputs = sharding.output_spec
    specs = outputs if isinstance(outputs, list | tuple) else [outputs]
    return [set(vars(spec)) for spec in specs if spec]


def _are_alike(ours: Candidate, theirs: Candidate) -> bool:
    """Either side may place an output that the op does not return."""
    outputs = zip(ours.outputs, theirs.outputs, strict=False)
    return ours.inputs == theirs.inputs and all(a == b for a, b in outputs if a and b)


def _difference(schema: OpSchema, ours: Answer, theirs: Answer) -> Difference | None:
    if not ours.sharding or not theirs.sharding:
        return Difference.REFUSAL if ours.sharding or theirs.sharding else None
    if ours.candidates and theirs.candidates and stock.lists_every_candidate(schema.op):
        pairs = list(itertools.zip_longest(ours.candidates, theirs.candidates))
        if any(not a or not b or not _are_alike(a, b) for a, b in pairs):
            return Difference.CANDIDATES
        if not all(math.isclose(a.cost, b.cost, rel_tol=1e-12) for a, b in pairs):
            return Difference.COSTS
        is_listed_whole = not op_facts(schema.op).by_element and not schema.kwargs_schema
        if is_listed_whole and _choice(schema, ours.sharding) != _choice(schema, theirs.sharding):
            return Difference.CHOICE
    alike = essence(ours.sharding) == essence(theirs.sharding)
    return (
        None if alike and _fields(ours.sharding) == _fields(theirs.sharding) else Difference.ANSWER
    )


def _moved_to(call: Call, candidate: Candidate) -> Call | None:
    specs, wanted = Call(call.args, {}).specs(), iter(candidate.inputs)
    if len(specs) != len(candidate.inputs) or stock.FOREIGN in candidate.inputs:
        return None
    as_order = any(spec.use_strided_shard_as_shard_order for spec in specs)

    def move(spec: Any) -> DTensorSpec:
        return spec_of(spec.tensor_meta, spec.mesh, tuple(map(parse, next(wanted))), as_order)

    return Call(Call(call.args, {}).map(DTensorSpec, move).args, call.kwargs)


class Comparer:
    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._stock = stock.Stock()
        self._rules = Connections(None, True, None)
        self._lister = _native.connect(None, True)
        self._strategies = {
            release: Strategies(stock.PROPAGATOR, Coverage(release))
            for release in HELLO["releases"]
        }
        self._request = b""
        self._verdicts: dict[str, Verdict] = {}

    def compare_op(self, name: str, stored_calls: str) -> dict[str, Verdict]:
        return self._compare(name, stored_calls, self._op_draws)

    def compare_planner(self, name: str, stored_calls: str) -> dict[str, Verdict]:
        """On moves beside strided shards, for which DTensor searches a shortest path."""
        return self._compare(name, stored_calls, self._planner_draws)

    def _compare(self, name: str, stored_calls: str, draws: Any) -> dict[str, Verdict]:
        self._verdicts = {release: Verdict() for release in self._strategies}
        try:
            op = operator.attrgetter(name)(torch.ops)
        except AttributeError:
            return self._verdicts
        draw = Draw(f"{self._seed} {name}")
        for call in draws(draw, op, read_calls(stored_calls)):
            candidates = self._compare_call(op, call)
            # Where lists cannot be compared, a candidate that one side lacks shows as a move.
            if candidates and not stock.lists_every_candidate(op):
                moved = _moved_to(call, draw.choice(candidates))
                if moved:
                    self._compare_call(op, moved)
            if all(verdict.difference for verdict in self._verdicts.values()):
                break
        return self._verdicts

    def _op_draws(self, draw: Draw, op: OpOverload, calls: list[Call]) -> Iterator[Call]:
        is_listed = stock.lists_every_candidate(op)
        if stock.is_decomposed(op):
            calls = calls[:DECOMPOSED_CALLS]
        for number, call in enumerate(calls + list(map(draw.reordered, calls))):
            device = draw.choice(("cpu", "cuda"))
            # A list grows by a power of the mesh's dimensions, and one tells nearly all.
            ndims = (1, 1 + (number % 8 == 0)) if is_listed else (1, 1, 2, 2 + (number % 4 == 0))
            for ndim in ndims[: 2 if number < len(calls) else 1] if is_listed else ndims:
                as_order = draw.random() < 0.5 or (ndim > 1 and self._may_search(op))
                yield draw.placed(call, draw.mesh(device, ndim), draw.choice((0, 0, 0.5)), as_order)

    def _may_search(self, op: OpOverload) -> bool:
        return stock.lists_every_candidate(op) or stock.is_decomposed(op)

    def _planner_draws(self, draw: Draw, _: OpOverload, calls: list[Call]) -> Iterator[Call]:
        for call in calls[:PLANNER_CALLS]:
            yield draw.placed(call, draw.mesh("cpu", 2), 0.5, as_order=False)

    def _send(self, request: bytes) -> bytes:
        self._request = request
        return self._rules.call_packed("propagate", request)

    def _ask_rules(self, release: str, schema: OpSchema) -> Answer | None:
        """Through the adapter's code, which another build may break too. None if it declines,
        or does not claim to be DTensor's answer."""
        try:
            sharding = ask_sharding(self._strategies[release], schema, self._send)
        except (Declined, Unplaceable):
            return None
        except Error as error:
            refuses = error.code in ("op_error", "no_sharding") and not error.corrected
            return Answer(None, None) if refuses else None
        if type(sharding) is Corrected:
            return None
        listed = _native.unpack(_native.candidates(self._lister, self._request))
        return Answer(sharding, listed and list(itertools.starmap(Candidate, listed)))

    def _compare_call(self, op: OpOverload, call: Call) -> list[Candidate]:
        """Returns the candidates that either side had."""
        schema = self._stock.schema(op, call)
        theirs, candidates = None, []
        for release, verdict in self._verdicts.items():
            ours = None if verdict.difference else self._ask_rules(release, schema)
            theirs = theirs or (ours and self._stock.ask(schema))
            if not ours or not theirs:
                continue
            candidates = (ours.candidates or []) + (theirs.candidates or [])
            verdict.difference = _difference(schema, ours, theirs)
            if verdict.difference:
                verdict.request = request_json(self._request)
            else:
                verdict.answered += ours.sharding is not None
        return candidates
