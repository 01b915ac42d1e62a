"""Elements as the very bits that a kernel gives: IEEE floats and wrapping integers.

Only what every kernel computes alike is followed: moving data, casts, comparisons, and one
addition, subtraction, multiplication or division at a time. All else is Inexact.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

import torch

from . import dtypes
from .cases import Cases
from .dtypes import Diagram, Dtype
from .reader import Reader
from .terms import Poly, Term, Truth
from .values import Index, Number, Tensor, kind_of, term_of

Tree = tuple[Any, ...]  # a kind, a dtype, and then what the kind needs

_STEPS = 600_000  # for one question
_MOST_QUESTIONS, _MOST_UNANSWERED = 40, 2
_MOST_ASSIGNMENTS = 1500
_FORMATS = {
    torch.float16: "5 11",
    torch.bfloat16: "8 8",
    torch.float32: "8 24",
    torch.float64: "11 53",
}
_ARITHMETIC = ("add", "sub", "mul", "div", "neg", "abs", "and", "or", "xor", "not")
_MOVES = {"leaf", "literal", "cast", "where"}
_COMPARISONS = ("eq", "ne", "lt", "le")


class Inexact(Exception):
    """The bits of this element are the kernel's to choose."""


class Bits(Reader):
    """Gives trees. An input's elements are numbered as they are met, so no index is in a tree."""

    def __init__(self, cases: Cases) -> None:
        super().__init__(cases)
        self.leaves: dict[Any, int] = {}  # an input's name and an index, or a number's term

    def input(self, name: int, dtype: Dtype, index: Index) -> Tree:
        key = (name, self.place(name, index))
        return ("leaf", dtype, self.leaves.setdefault(key, len(self.leaves)))

    def number(self, number: Any, dtype: Dtype) -> Tree:
        literal = number.literal if isinstance(number, Number) else number
        if literal is None or isinstance(literal, Poly):
            key = self.simplest(term_of(number))
            return ("number", dtype, kind_of(number), self.leaves.setdefault(key, len(self.leaves)))
        return ("literal", dtype, repr(literal if isinstance(literal, float) else int(literal)))

    def cast(
        self,
        value: Tree,
        source: Dtype,
        target: Dtype,
        is_promotion: bool = False,
        is_weak: bool = False,
    ) -> Tree:
        if self.cases.holds(dtypes.same(source, target)):
            return value
        return ("cast", target, source, is_promotion, is_weak, value)

    def map(self, name: str, values: list[Tree], dtype: Dtype, is_literal: bool) -> Tree:
        if not is_literal or name not in (*_ARITHMETIC, *_COMPARISONS, "where"):
            raise Inexact
        return (name, dtype, *values)

    def reduce(self, name: str, sizes: Sequence[Term], body: Callable[[Index], Any]) -> NoReturn:
        raise Inexact

    def marked(self, condition: Truth) -> NoReturn:
        raise Inexact

    def position(self, tensor: Tensor, index: Index) -> NoReturn:
        raise Inexact

    def random(self, turn: int, shape: Sequence[Term], chance: Any, index: Index) -> NoReturn:
        raise Inexact

    def blurred(self, value: Any) -> NoReturn:
        raise Inexact


class Difference(NamedTuple):
    allowed: Any  # the dtypes for which it shows
    values: dict[int, Any]  # of the leaves


class Judge:
    """Compares trees for each assignment of dtypes. It serves all the cases of one rule."""

    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self._answers: dict[str, tuple[str, list[Any]]] = {}
        self._judged: set[Any] = set()
        self.is_exact = True  # so far
        self.has_arithmetic = False

    def differences(self, old: Tree, new: Tree) -> Iterator[Difference]:
        """Once the rule is known not to be exact, only integers are looked at: they are quick."""
        key = (old, new, self._cases.allowed)
        if key in self._judged or (old == new and set(_kinds(old)) <= _MOVES):
            return
        self._judged.add(key)
        self.has_arithmetic |= not {*_kinds(old), *_kinds(new)}.isdisjoint(_ARITHMETIC[:4])
        open_dtypes = list(dict.fromkeys([*_diagrams(old), *_diagrams(new)]))
        for turn, (allowed, chosen) in enumerate(
            self._assignments(self._cases.allowed, open_dtypes)
        ):
            if turn == _MOST_ASSIGNMENTS or self._is_spent():
                self.is_exact = False
                return
            script = _Script(chosen)
            try:
                texts = script.text(old), script.text(new)
            except Inexact:
                self.is_exact = False
                continue
            if texts[0] == texts[1] or (script.has_floats and not self.is_exact):
                continue
            answer, values = self._ask(script, *texts)
            self.is_exact &= answer == "unsat"
            if answer == "sat":
                pairs = zip(script.leaves.items(), values, strict=True)
                yield Difference(allowed, {n: _decoded(bits, d) for (n, d), bits in pairs})

    def _is_spent(self) -> bool:
        unanswered = sum(answer == "unknown" for answer, _ in self._answers.values())
        return len(self._answers) > _MOST_QUESTIONS or unanswered > _MOST_UNANSWERED

    def _assignments(
        self, allowed: Any, rest: list[Diagram]
    ) -> Iterator[tuple[Any, dict[Any, Any]]]:
        if not rest:
            yield allowed, {}
            return
        for dtype in sorted(dtypes.options(allowed, rest[0]), key=_difficulty):
            narrower = dtypes.both(allowed, dtypes.same(rest[0], dtype))
            for last, chosen in self._assignments(narrower, rest[1:]):
                yield last, {**chosen, rest[0]: dtype}

    def _ask(self, script: "_Script", old: str, new: str) -> tuple[str, list[Any]]:
        question = "".join([*script.declarations, f"(assert (not (= {old} {new})))"])
        if question not in self._answers:
            wanted = [f"b{number}" for number in script.leaves]
            self._answers[question] = self._cases.solver.check(question, _STEPS, wanted, "qffp")
        return self._answers[question]


def _difficulty(dtype: torch.dtype) -> tuple[bool, int]:
    return dtype.is_floating_point, dtype.itemsize * (1 if dtype.is_floating_point else -1)


def _kinds(tree: Tree) -> Iterator[str]:
    yield tree[0]
    for part in tree:
        if type(part) is tuple:
            yield from _kinds(part)


def _diagrams(tree: Tree) -> Iterator[Diagram]:
    for part in tree:
        if type(part) is tuple:
            yield from _diagrams(part)
        elif type(part) is Diagram:
            yield part


def _width(dtype: torch.dtype) -> int:
    return 1 if dtype is torch.bool else 8 * dtype.itemsize


def _sort(dtype: torch.dtype) -> str:
    if dtype in _FORMATS:
        return f"(_ FloatingPoint {_FORMATS[dtype]})"
    return f"(_ BitVec {_width(dtype)})"


def _decoded(bits: str, dtype: torch.dtype) -> Any:
    data = int(f"0{bits[1:]}", 0).to_bytes(dtype.itemsize, "little")
    return torch.frombuffer(bytearray(data), dtype=dtype).item()


class _Script:
    """Writes trees for one assignment of dtypes. What is plainly the same gets the same text."""

    def __init__(self, chosen: dict[Any, torch.dtype]) -> None:
        self._chosen = chosen
        self.declarations: dict[str, None] = {}
        self.leaves: dict[int, torch.dtype] = {}
        self.has_floats = False

    def _dtype(self, dtype: Any) -> torch.dtype:
        return self._chosen.get(dtype, dtype)

    def text(self, tree: Tree) -> str:
        kind, dtype = tree[0], self._dtype(tree[1])
        self.has_floats |= dtype.is_floating_point
        if kind == "leaf":
            self.leaves[tree[2]] = dtype
            self.declarations[f"(declare-const b{tree[2]} (_ BitVec {_width(dtype)}))"] = None
            return (
                f"((_ to_fp {_FORMATS[dtype]}) b{tree[2]})" if dtype in _FORMATS else f"b{tree[2]}"
            )
        if kind == "cast":
            return self._cast(self.text(tree[-1]), self._dtype(tree[2]), dtype)
        if dtype.is_floating_point and dtype not in _FORMATS:
            raise Inexact
        if kind == "number":
            name = f"|{tree[3]} {self._dtype(tree[2])} {dtype}|"
            self.declarations[f"(declare-const {name} {_sort(dtype)})"] = None
            return name
        if kind == "literal":
            return _literal(tree[2], dtype)
        if kind == "where":
            return "(ite (= {} #b1) {} {})".format(*map(self.text, tree[2:]))
        for place, operand in enumerate(tree[2:]):
            if not self._is_rounded_alike(operand, dtype, is_divisor=kind == "div" and place == 1):
                raise Inexact
        operands = [self.text(operand) for operand in tree[2:]]
        if kind in _COMPARISONS:
            return _comparison(kind, dtype, *operands)
        return (_on_floats if dtype.is_floating_point else _on_integers)(kind, dtype, *operands)

    def _is_rounded_alike(self, operand: Tree, dtype: torch.dtype, is_divisor: bool) -> bool:
        """Some kernels keep a lone operand wider than the rest, or multiply by its reciprocal."""
        is_wide = dtype in (torch.float32, torch.float64)
        if operand[0] == "literal":
            number = float(operand[2])
            if is_divisor:
                return abs(math.frexp(number)[0]) == 0.5 and 2**-14 <= abs(number) <= 2**14
            return is_wide or not dtype.is_floating_point or _rounded(number, dtype) == number
        if operand[0] == "number":
            return is_wide and not is_divisor
        if operand[0] == "cast" and operand[3]:
            is_whole = dtypes.holds_all_of(dtype, self._dtype(operand[2]))
            return is_whole or (is_wide and not (is_divisor and operand[4]))
        return True

    def _cast(self, value: str, source: torch.dtype, target: torch.dtype) -> str:
        if source is target:
            return value
        if any(each.is_floating_point and each not in _FORMATS for each in (source, target)):
            raise Inexact
        if target is torch.bool:
            return _comparison("ne", source, value, _literal("0", source))
        if target.is_floating_point:
            if target.itemsize == 2 and source is not torch.float32:  # it goes by way of float32
                return self._cast(self._cast(value, source, torch.float32), torch.float32, target)
            is_signed = source.is_floating_point or source.is_signed
            return f"((_ to_fp{'' if is_signed else '_unsigned'} {_FORMATS[target]}) RNE {value})"
        if source.is_floating_point:  # out of range, its result is undefined in z3 too
            return f"((_ fp.to_{'s' if target.is_signed else 'u'}bv {_width(target)}) RTZ {value})"
        more = _width(target) - _width(source)
        if more <= 0:
            return f"((_ extract {_width(target) - 1} 0) {value})"
        return f"((_ {'sign' if source.is_signed else 'zero'}_extend {more}) {value})"


def _rounded(number: float, dtype: torch.dtype) -> float:
    return float(torch.tensor(number, dtype=torch.float64).to(dtype))


def _literal(text: str, dtype: torch.dtype) -> str:
    number = float(text)
    if dtype.is_floating_point:
        if abs(number) > 2**53 and text.lstrip("-").isdigit():
            raise Inexact
        data = torch.tensor([number], dtype=torch.float64).to(dtype).view(torch.uint8).tolist()
        return f"((_ to_fp {_FORMATS[dtype]}) #x{bytes(reversed(data)).hex()})"
    if dtype is torch.bool:
        return "#b1" if number else "#b0"
    if not math.isfinite(number):
        raise Inexact
    whole = int(Fraction(text))
    if not torch.iinfo(dtype).min <= whole <= torch.iinfo(dtype).max:
        raise Inexact
    return f"(_ bv{whole % 2 ** _width(dtype)} {_width(dtype)})"


def _comparison(name: str, dtype: torch.dtype, a: str, b: str) -> str:
    if dtype.is_floating_point:
        word = {"lt": "fp.lt", "le": "fp.leq"}.get(name, "fp.eq")
    else:
        word = f"bv{'s' if dtype.is_signed else 'u'}{name}" if name in ("lt", "le") else "="
    return f"(ite ({word} {a} {b}) {'#b0 #b1' if name == 'ne' else '#b1 #b0'})"


def _on_floats(name: str, dtype: torch.dtype, a: str, b: str = "") -> str:
    """Half precision goes by way of float32, which for these operations gives the same bits."""
    one = _literal("1", dtype)
    if name == "neg":
        return a.removeprefix("(fp.neg ")[:-1] if a.startswith("(fp.neg ") else f"(fp.neg {a})"
    if name == "abs":
        return f"(fp.abs {a})"
    if name == "sub":
        return _on_floats("add", dtype, a, _on_floats("neg", dtype, b))
    if name in ("mul", "div") and b == one:
        return a
    if name == "mul" and a == one:
        return b
    return f"(fp.{name} RNE {' '.join([a, b] if name == 'div' else sorted([a, b]))})"


def _on_integers(name: str, dtype: torch.dtype, a: str, b: str = "") -> str:
    if name == "abs":
        is_negative = f"(bvslt {a} {_literal('0', dtype)})"
        return f"(ite {is_negative} (bvneg {a}) {a})" if dtype.is_signed else a
    if name == "add" and dtype is torch.bool:
        name = "or"
    return f"(bv{name} {a} {b})"
