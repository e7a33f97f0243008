"""Tells whether DTensor would decide an op as it ships, which is all that the C rules know."""

from typing import Any, NamedTuple

from torch._ops import OpOverload
from torch.distributed.tensor import _redistribute
from torch.distributed.tensor._sharding_prop import ShardingPropagator

from shardprop.torch._build import with_build_tag
from shardprop.torch._coverage import Coverage
from shardprop.torch._host import Requirement, chooses_by_coordinate, cpu_requirement
from shardprop.torch._values import Declined, OpFacts, op_facts

_OPS_PACKAGE = "torch.distributed.tensor._ops."

_Known = tuple[OpOverload, object, OpFacts, str | None, Requirement]


class UsualOp(NamedTuple):
    """One with a strategy that needs nothing but the request. native/shortcut.c has its fields."""

    strategy: object
    name: str
    release: str
    returns_tensor: bool


def _is_built_in(entry: object) -> bool:
    module = getattr(getattr(entry, "func", entry), "__module__", None) or ""
    # `utils` has the general strategies that users register for ops of their choice.
    return module.startswith(_OPS_PACKAGE) and module != _OPS_PACKAGE + "utils"


class Strategies:
    def __init__(
        self, propagator: ShardingPropagator, coverage: Coverage, gather_limit: int | None = None
    ) -> None:
        self.propagator, self.coverage, self.gather_limit = propagator, coverage, gather_limit
        self.request_keys: dict[str, Any] = {"tiers": ["native"]}
        if gather_limit is not None:
            self.request_keys["gather_limit"] = gather_limit
        self._decompositions = propagator.decomp_strategy
        registries: list[dict[OpOverload, Any]] = [
            propagator.op_single_dim_strategy_funcs,
            propagator.op_strategy_funcs,
            propagator.op_to_rules,
        ]
        self._live = registries
        self._built_in = [
            {op: entry for op, entry in registry.items() if _is_built_in(entry)}
            for registry in registries
        ]
        # By the op's id, because hashing an op runs Python code. Each entry keeps its op alive.
        self._known: dict[int, _Known] = {}
        self.usual: dict[int, UsualOp] = {}

    def check(self, op: OpOverload) -> tuple[OpFacts, str, Requirement, bool]:
        """Raises `Declined` unless it would. Also gives the `torch` whose rules hold for the op,
        what its calls on the CPU require, and whether DTensor would decompose it."""
        if _redistribute._FORCE_MIN_COST_REDISTRIBUTION_PLAN:
            raise Declined("the min-cost planner is on")
        _, built_in, facts, release, requirement = self._known.get(id(op)) or self._learn(op)
        single_dim, whole_mesh, rules = self._live
        strategy = single_dim.get(op) or whole_mesh.get(op)  # DTensor takes the first
        if (strategy or rules.get(op)) is not built_in:
            raise Declined("custom strategy")
        decomposed = not strategy and self._is_decomposed(op, has_rule=built_in is not None)
        if release is None:
            raise Declined("`shardprop check` found no rule that agrees")
        return facts, release, requirement, decomposed

    def registered(self, op: OpOverload) -> object:
        return next((registry[op] for registry in self._live if op in registry), None)

    def is_custom(self, op: OpOverload) -> bool:
        return self.registered(op) is not (self._known.get(id(op)) or self._learn(op))[1]

    def _learn(self, op: OpOverload) -> _Known:
        built_in = next((registry[op] for registry in self._built_in if op in registry), None)
        facts = op_facts(op)
        release, requirement = self.coverage.release_for(facts.name), cpu_requirement(facts.name)
        release = release and with_build_tag(release)
        is_plain = facts.norm_order_at is None and not chooses_by_coordinate(facts.name)
        if built_in and release and is_plain and not requirement:
            self.usual[id(op)] = UsualOp(built_in, facts.name, release, facts.returns == "tensor")
        return self._known.setdefault(id(op), (op, built_in, facts, release, requirement))

    def _is_decomposed(self, op: OpOverload, has_rule: bool) -> bool:
        if not self._decompositions.has_decomp(op):
            if has_rule or (op.namespace == "aten" and self.coverage.release):
                return False
            raise Declined("DTensor has no strategy")
        if self._custom_aten_strategy():
            raise Declined("its decomposition may meet a custom strategy")
        # DTensor does this on its own first miss. Without it, the op's cache key lacks arguments.
        self._decompositions.ensure_schema_info(op)
        return True

    def _custom_aten_strategy(self) -> bool:
        return self._live != self._built_in and any(
            op.namespace in ("aten", "prims") and live.get(op) is not built_in.get(op)
            for live, built_in in zip(self._live, self._built_in, strict=True)
            for op in live.keys() | built_in.keys()
        )
