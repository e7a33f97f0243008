"""SymInts to the protocol's expressions and back, and a reply's guards into their ShapeEnv."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch
import torch.fx.experimental._config as symbolic_config
from torch.fx.experimental.sym_node import SymNode
from torch.utils._sympy.functions import FloorDiv, Mod

from shardprop.torch._values import Declined, plain_value

REMEMBERED = 4096

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.USub: operator.neg,
    ast.FloorDiv: FloorDiv,
    ast.Mod: Mod,
    ast.Eq: sympy.Eq,
    ast.GtE: sympy.Ge,
    ast.LtE: sympy.Le,
}

_printed = functools.lru_cache(REMEMBERED)(str)


@functools.lru_cache(REMEMBERED)
def _parsed(text: str, symbols: tuple[Any, ...]) -> Any:
    def build(node: Any) -> Any:
        if isinstance(node, ast.Constant):
            return sympy.Integer(node.value)
        if isinstance(node, ast.Name):
            return {symbol.name: symbol for symbol in symbols}[node.id]
        if isinstance(node, ast.UnaryOp):
            return _OPERATORS[type(node.op)](build(node.operand))
        if isinstance(node, ast.Compare):
            return _OPERATORS[type(node.ops[0])](build(node.left), build(node.comparators[0]))
        return _OPERATORS[type(node.op)](build(node.left), build(node.right))

    return build(ast.parse(text, mode="eval").body)


class Symbols:
    """Those of one call."""

    def __init__(self, shape_env: Any) -> None:
        # The first asks for no guard against sizes of 1, and the second for a proof of each guard.
        if symbolic_config.backed_size_oblivious or shape_env._translation_validation_enabled:
            raise Declined("symbolic value")
        self._env = shape_env
        self._symbols: list[Any] = []
        self._sizes: dict[Any, Any] = {}  # by expression
        self.declared: dict[str, dict[str, int]] = {}

    def write(self, value: Any) -> object:
        if not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            return plain_value(value)
        node = value.node
        if not isinstance(value, torch.SymInt) or type(node) is not SymNode:
            raise Declined("symbolic value")
        expression = node.expr
        if expression.is_Integer:
            return int(expression)
        if node.shape_env is not self._env:
            raise Declined("symbolic value")
        self._sizes.setdefault(expression, value)
        for symbol in sorted(expression.free_symbols, key=_printed):
            if symbol.name not in self.declared:
                self._declare(symbol)
        return {"symbol": _printed(expression)}

    def _declare(self, symbol: Any) -> None:
        bounds, hint = self._env.var_to_range[symbol], self._env.backed_var_to_val.get(symbol)
        if not symbol.is_integer or bounds.lower < 0 or not (hint is None or hint.is_Integer):
            raise Declined("symbolic value")
        facts = {"min": bounds.lower, "max": bounds.upper, "hint": hint}
        self._symbols.append(symbol)
        self.declared[symbol.name] = {
            key: int(fact) for key, fact in facts.items() if isinstance(fact, sympy.Integer)
        }

    def read(self, extents: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(self._read_one(n) if type(n) is dict else n for n in extents)

    def _read_one(self, extent: dict[str, Any]) -> Any:
        expression = _parsed(extent["symbol"], tuple(self._symbols))
        if expression not in self._sizes:
            self._sizes[expression] = self._env.create_symintnode(
                expression, hint=extent.get("hint")
            )
        return self._sizes[expression]

    def install(self, guards: list[str]) -> None:
        for guard in guards:
            if not self._env.evaluate_expr(_parsed(guard, tuple(self._symbols))):
                raise Declined("a guard is false")
