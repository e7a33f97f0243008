"""Sizes that are symbols: the caller's become SymInts, and SymInts become expressions."""

import ast
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from .failure import Failure

OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Max": torch.sym_max,
    "Min": torch.sym_min,
    "Mod": operator.mod,
}
HIGHEST_POWER = 8


class Symbols:
    def __init__(self) -> None:
        self.env = ShapeEnv(specialize_zero_one=False, duck_shape=False)
        self._by_name: dict[str, Any] = {}
        self._names: dict[sympy.Symbol, sympy.Symbol] = {}

    @property
    def in_use(self) -> bool:
        return bool(self._by_name)

    def read(self, value: Any) -> Any:
        """Takes an integer, the protocol's symbol, or the text that PyTorch prints for a SymInt."""
        if isinstance(value, int):
            return value
        bounds = value if isinstance(value, dict) else {"symbol": value}
        try:
            expression = ast.parse(bounds["symbol"], mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise Failure(
                "bad_request", f"{bounds['symbol']!r} is no name or expression"
            ) from error
        hint = bounds.get("hint") if isinstance(expression, ast.Name) else None
        symbol = self._evaluate(expression, hint)
        torch._check(symbol >= bounds.get("min", 0))
        if "max" in bounds:
            torch._check(symbol <= bounds["max"])
        return symbol

    def declare(self, value: Any) -> None:
        """Reads every plain name first, so that an expression finds it with its hint."""
        if isinstance(value, dict) and str(value.get("symbol", "")).isidentifier():
            self.read(value)
        elif isinstance(value, dict | list):
            for element in value.values() if isinstance(value, dict) else value:
                self.declare(element)

    def _evaluate(self, node: ast.expr, hint: int | None = None) -> Any:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                return self._named(name, hint)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._evaluate(operand)
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))) if power <= HIGHEST_POWER:
                return functools.reduce(operator.mul, [self._evaluate(base)] * power, 1)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return OPERATORS[type(op)](self._evaluate(left), self._evaluate(right))
            case ast.Call(ast.Name(name), [_, *_] as operands) if name in FUNCTIONS:
                return functools.reduce(FUNCTIONS[name], map(self._evaluate, operands))
        raise Failure("bad_request", f"{ast.unparse(node)!r} cannot be part of a size")

    def _named(self, name: str, hint: int | None) -> Any:
        if name not in self._by_name:
            if hint is None:
                with self.env.ignore_fresh_unbacked_symbols():
                    made: Any = self.env.create_unbacked_symint()
            else:
                source = ConstantSource(f"symbol{len(self._by_name)}")
                symbol = self.env.create_symbol(hint, source, DimDynamic.DYNAMIC, positive=None)
                made = self.env.create_symintnode(symbol, hint=hint)
            self._names[made.node.expr] = sympy.Symbol(name, integer=True)
            self._by_name[name] = made
            torch._check(made >= 0)
        return self._by_name[name]

    def write(self, value: Any) -> Any:
        if isinstance(value, int):
            return value
        expression = self.env.simplify(value.node.expr)
        if expression.is_number:
            return int(expression)
        for fresh in sorted(expression.free_symbols - self._names.keys(), key=str):
            taken = set(map(str, self._names.values()))
            name = next(name for n in itertools.count() if (name := f"u{n}") not in taken)
            self._names[fresh] = sympy.Symbol(name, integer=True)
        bounds = self.env.bound_sympy(expression)
        written: dict[str, Any] = {"symbol": str(expression.xreplace(self._names))}
        written["min"] = int(bounds.lower) if bounds.lower > 0 else 0
        if bounds.upper < 2**62:
            written["max"] = int(bounds.upper)
        if value.node.has_hint():
            written["hint"] = int(value.node.hint)
        return written
