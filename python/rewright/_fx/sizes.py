"""Symbolic sizes as the engine's text, and back."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch

from rewright._torch import FloorDiv, Max, Min, Mod, PythonMod

Size = int | torch.SymInt

_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_FORMS: list[tuple[Any, str, str]] = [
    (sympy.Add, "", " + "),
    (sympy.Mul, "", "*"),
    (FloorDiv, "", "//"),
    ((Mod, PythonMod, sympy.Mod), "Mod", ", "),
    ((Max, sympy.Max), "Max", ", "),
    ((Min, sympy.Min), "Min", ", "),
]
_OPERATORS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    "Mod": operator.mod,
    "Max": torch.sym_max,
    "Min": torch.sym_min,
}


class Sizes:
    """Writes symbolic sizes as text for the engine, and evaluates the text that comes back.

    A subexpression that the engine has no arithmetic for becomes a symbol of its own. The range of
    each symbol is reported to `bound`.
    """

    def __init__(self, bound: Callable[[str, int, int], None]) -> None:
        self._bound = bound
        self._texts: dict[sympy.Expr, str] = {}
        self._symbols: dict[str, Size] = {}
        self.environment: Any = None

    def write(self, size: Size) -> str:
        if isinstance(size, int):
            return str(size)
        self.environment = size.node.shape_env
        return self._write(size.node.expr)

    def read(self, text: str) -> list[Size]:
        """Sizes with commas between them. Only arithmetic on known symbols is evaluated."""
        listed = ast.parse(f"[{text}]", mode="eval").body
        assert isinstance(listed, ast.List)
        return [self._evaluate(item) for item in listed.elts]

    def _write(self, expression: sympy.Expr) -> str:
        if expression not in self._texts:
            self._texts[expression] = self._spell(expression)
        return self._texts[expression]

    def _spell(self, expression: sympy.Expr) -> str:
        parts = expression.args
        if expression.is_Integer:
            return str(expression)
        if all(part.is_integer for part in parts):
            if expression.is_Pow and parts[1].is_Integer and parts[1] > 0:
                return f"({self._write(parts[0])}**{parts[1]})"
            for kind, function, separator in _FORMS:
                if isinstance(expression, kind):
                    return f"{function}({separator.join(map(self._write, parts))})"
        return self._add_symbol(expression)

    def _add_symbol(self, expression: sympy.Expr) -> str:
        name = expression.name if expression.is_Symbol else f"size{len(self._symbols)}"
        self._symbols[name] = self.environment.create_symintnode(expression, hint=None)
        limits = self.environment.bound_sympy(expression)
        self._bound(name, _limit(limits.lower, _LOWEST), _limit(limits.upper, _HIGHEST))
        return str(name)

    def _evaluate(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(value=int(value)):
                return value
            case ast.Name(id=name):
                return self._symbols[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._evaluate(operand)
            case ast.BinOp(left=base, op=ast.Pow(), right=ast.Constant(value=int(power))):
                return functools.reduce(operator.mul, [self._evaluate(base)] * power)
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)](self._evaluate(left), self._evaluate(right))
            case ast.Call(func=ast.Name(id=name), args=args):
                return _OPERATORS[name](*map(self._evaluate, args))
        raise ValueError(f"not a size: {ast.unparse(tree)}")


def _limit(bound: sympy.Expr, unbounded: int) -> int:
    return int(bound) if bound.is_Integer and _LOWEST < bound < _HIGHEST else unbounded
