"""Asks z3 whether conditions can hold together. Questions are SMT-LIB text, which is quick to make.

Each atom is a constant with axioms. A quick question also makes each product a constant, with a few
linear lemmas, so its "no" is final and its "yes" is not. Every limit counts z3's own steps, never
time, so that answers repeat.
"""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from importlib import import_module
from typing import Any

import torch

from . import terms
from .terms import Atom, Condition, Monomial, Poly, Rational, Term

_QUICK_STEPS, _FULL_STEPS = 200_000, 400_000
_STEPS_A_UNIT = 2_000
_MOST_LEMMA_FACTORS = 5


class Solver:
    """`work` grows with the effort so far, by about 1 for an easy question."""

    def __init__(self) -> None:
        self._encodings = {is_full: _Encoding(is_full) for is_full in (False, True)}
        self._answers: dict[Any, bool] = {}
        self._steps = 0
        self.work = 0.0

    @cached_property
    def _z3(self) -> Any:
        """A test of a kernel knows all sizes, and so asks nothing and needs no z3."""
        return import_module("z3")

    @cached_property
    def _context(self) -> Any:
        return self._z3.Context()

    def may_hold(self, conditions: Sequence[Condition], is_full: bool = False) -> bool:
        """False only if they cannot."""
        key = (frozenset(conditions), is_full)
        if key not in self._answers:
            text, is_linear = self._encodings[is_full].script(conditions)
            if is_full and is_linear:
                self._answers[key] = self.may_hold(conditions)
            else:
                answer, _ = self.check(text, _FULL_STEPS if is_full else _QUICK_STEPS)
                self._answers[key] = answer != "unsat"
        return self._answers[key]

    def model(
        self, conditions: Sequence[Condition], wanted: Sequence[Term]
    ) -> list[Rational] | None:
        """Values of the terms under which the conditions hold, if z3 finds some."""
        encoding = self._encodings[True]
        text, _ = encoding.script(conditions, wanted)
        answer, values = self.check(text, _FULL_STEPS, [encoding.term(term) for term in wanted])
        return [_rational(value) for value in values] if answer == "sat" else None

    def check(
        self, script: str, steps: int, wanted: Sequence[str] = (), tactic: str = ""
    ) -> tuple[str, list[Any]]:
        """The answer, and if that is "sat" the wanted values as trees of words."""
        command = f"(check-sat-using {tactic})" if tactic else "(check-sat)"
        try:
            said = self._run(f"(push){script}(set-option :rlimit {steps}){command}")
        except self._z3.Z3Exception as error:
            if not re.search("canceled|resource limit", str(error)):
                raise
            said = "unknown"
        counted = self._run("(set-option :rlimit 0)(get-info :rlimit)")
        values = []
        if said.strip() == "sat" and wanted:
            question = f"(set-option :pp.decimal false)(get-value ({' '.join(wanted)}))"
            values = [pair[-1] for pair in _tree(self._run(question))]
        self._run("(pop)")
        before, self._steps = self._steps, int(re.sub(r"\D", "", counted))
        self.work += 1 + (self._steps - before) % 2**32 / _STEPS_A_UNIT
        return said.strip(), values

    def _run(self, text: str) -> str:
        return str(self._z3.Z3_eval_smtlib2_string(self._context.ref(), text))


def _tree(text: str) -> Any:
    stack: list[list[Any]] = [[]]
    for word in re.findall(r"[()]|[^\s()]+", text):
        if word == "(":
            stack.append([])
        else:
            item = stack.pop() if word == ")" else word
            stack[-1].append(item)
    return stack[0][0]


def _rational(tree: Any) -> Rational:
    """An irrational value becomes 1: a model is only a guess, which PyTorch then judges."""
    if isinstance(tree, str):
        return terms.plain(Fraction(tree))
    if tree[0] == "-":
        return -_rational(tree[1])
    if tree[0] == "/":
        return terms.plain(Fraction(_rational(tree[1]), _rational(tree[2])))
    return 1


def _number(number: Rational) -> str:
    size = terms.magnitude(number)
    text = str(size) if size.denominator == 1 else f"(/ {size.numerator}.0 {size.denominator}.0)"
    return f"(- {text})" if number < 0 else text


class _Encoding:
    """The text of terms, with the declarations and axioms of the names in that text."""

    def __init__(self, is_full: bool) -> None:
        self._is_full = is_full
        self._texts: dict[Any, tuple[str, dict[str, None]]] = {}
        self._needs: dict[str, None] = {}  # commands, in order, for what is being written
        self._names: dict[Any, str] = {}

    def script(
        self, conditions: Iterable[Condition], more: Iterable[Term] = ()
    ) -> tuple[str, bool]:
        """The commands, and whether they are free of products."""
        self._needs = {}
        asserted = [f"(assert {self._condition(each)})" for each in conditions]
        for term in more:
            self.term(term)
        return "".join([*self._needs, *asserted]), "" not in self._needs

    def _text(self, key: Any, write: Any) -> str:
        if key not in self._texts:
            outer, self._needs = self._needs, {}
            self._texts[key] = (write(key), self._needs)
            self._needs = outer
        text, needs = self._texts[key]
        self._needs.update(needs)
        return text

    def _declare(self, key: Any, is_int: bool, arity: int = 0, of: str = "Real") -> str:
        name = self._names.setdefault(key, f"v{len(self._names)}")
        self._needs[f"(declare-fun {name} ({f'{of} ' * arity}) {'Int' if is_int else 'Real'})"] = (
            None
        )
        return name

    def _assert(self, *axioms: str) -> None:
        self._needs.update(dict.fromkeys(f"(assert {axiom})" for axiom in axioms))

    def _condition(self, condition: Condition) -> str:
        return self._text(condition, self._write_condition)

    def _write_condition(self, condition: Condition) -> str:
        if condition.kind in ("and", "not"):
            return f"({condition.kind} {' '.join(map(self._condition, condition.args))})"
        return f"({'<=' if condition.kind == 'le' else '='} {self.term(condition.args[0])} 0)"

    def term(self, term: Term) -> str:
        return self._text(term, self._write_poly) if isinstance(term, Poly) else _number(term)

    def _real(self, term: Term) -> str:
        return f"(to_real {self.term(term)})" if terms.is_integer(term) else self.term(term)

    def _write_poly(self, poly: Poly) -> str:
        if (alone := terms.atom_of(poly)) is not None:
            return self._write_atom(alone)
        parts = [
            f"(* {_number(c)} {self._monomial(monomial)})" if monomial else _number(c)
            for monomial, c in poly.items
        ]
        return f"(+ 0 {' '.join(parts)})"

    def _monomial(self, monomial: Monomial) -> str:
        if len(monomial) == 1 and monomial[0][1] == 1:
            return self.term(monomial[0][0].term)
        return self._text(monomial, self._write_product)

    def _write_product(self, monomial: Monomial) -> str:
        for place, (each, _) in enumerate(monomial):
            if each.kind == "indicator":
                rest = self._monomial(monomial[:place] + monomial[place + 1 :])
                return f"(ite {self._condition(each.args[0])} {rest} 0)"
        self._needs[""] = None  # marks the script as having a product
        if self._is_full:
            return f"(* 1 {' '.join(self._power(*factor) for factor in monomial)})"
        whole = terms.from_items([(monomial, 1)])
        name = self._declare(monomial, terms.is_integer(whole))
        if terms.is_nonnegative(whole):
            self._assert(f"(>= {name} 0)")
        if terms.is_integer(whole) and len(monomial) <= _MOST_LEMMA_FACTORS:
            self._add_lemmas(name, monomial)
        return name

    def _add_lemmas(self, name: str, monomial: Monomial) -> None:
        for each, _ in monomial:
            one = self.term(each.term)
            rest = self.term(terms.from_factors((*monomial, (each, -1))))
            self._assert(
                f"(= (= {name} 0) (or (= {one} 0) (= {rest} 0)))",
                f"(=> (= {one} 1) (= {name} {rest}))",
                f"(=> (and (> {one} 1) (>= {rest} 0)) (>= {name} (* 2 {rest})))",
                f"(=> (and (< {one} 0) (>= {rest} 0)) (<= {name} (- {rest})))",
            )

    def _power(self, base: Atom, power: Rational) -> str:
        text = self.term(base.term)
        if power.denominator != 1 or not -16 <= power <= 16:  # only `exp` has such powers
            name = self._declare((base, power), False)
            self._assert(f"(> {name} 0)")
            return name
        if power < 0:
            name = self._declare((base, -1), False)
            self._assert(f"(or (= {text} 0) (= (* {text} {name}) 1))")
            text = name
        return " ".join([text] * abs(int(power)))

    def _write_atom(self, atom: Atom) -> str:
        args = atom.args
        match atom.kind:
            case "if":
                return f"(ite {self._condition(args[0])} {self.term(args[1])} {self.term(args[2])})"
            case "indicator":
                return f"(ite {self._condition(args[0])} 1 0)"
            case "group":
                return self.term(args[0])
            case "abs":
                return f"(abs {self.term(args[0])})"
            case "floor":
                return f"(to_int {self._real(args[0])})"
            case "round":
                above = f"(+ {self._real(args[0])} 0.5)"
                return f"(- (to_int {above}) (ite (is_int {above}) (mod (to_int {above}) 2) 0))"
            case "quotient":
                return self._quotient(atom)
            case "element":
                return self._call(args[:2], atom, [self.term(i) for i in args[2:]], "Int")
            case "function":
                operands = [self._real(operand) for operand in (args[0], *args[2:])]
                text = self._call((atom.kind, args[1]), atom, operands)
                if isinstance(args[1], torch.dtype) and terms.is_integer(args[0]):
                    self._rounds_integers(operands[0], text, int(2 / torch.finfo(args[1]).eps))
                return text
            case "exp" | "log" | "root":
                return self._analytic(atom)
        name = self._declare(atom, atom.is_int)
        if atom.is_nonnegative:
            self._assert(f"(>= {name} {2**1024 if atom.kind == 'infinity' else 0})")
        return name

    def _rounds_integers(self, old: str, new: str, most: int) -> None:
        """A cast to a float keeps those up to `most`, and keeps the others beyond it."""
        kept = f"(ite (< {old} (- {most})) (<= {new} (- {most})) (= {new} {old}))"
        self._assert(f"(ite (> {old} {most}) (>= {new} {most}) {kept})")

    def _call(self, key: Any, atom: Atom, operands: list[str], of: str = "Real") -> str:
        name = self._declare((key, len(operands)), atom.is_int, len(operands), of)
        return f"({name} {' '.join(operands)})" if operands else name

    def _analytic(self, atom: Atom) -> str:
        inner = self._real(atom.args[0])
        text = self._call(atom.kind, atom, [inner])
        if atom.kind == "exp":
            self._assert(f"(> {text} 0)")
        elif atom.kind == "root":
            self._needs[""] = None
            self._assert(f"(>= {text} 0)", f"(=> (>= {inner} 0) (= (= {inner} 0) (= {text} 0)))")
            if self._is_full:
                self._assert(f"(=> (>= {inner} 0) (= (* {text} {text}) {inner}))")
        return text

    def _quotient(self, atom: Atom) -> str:
        a, b = atom.args
        if not isinstance(b, Poly):
            return f"(div {self.term(a if b > 0 else -a)} {abs(b)})"
        name = self._declare(atom, True)
        # The remainder mentions the quotient itself.
        self._texts[atom.term] = (name, dict(self._needs))
        if atom.is_nonnegative:
            self._assert(f"(>= {name} 0)")
        rest, divisor = self.term(a - b * atom.term), self.term(b)
        self._assert(
            f"(=> (> {divisor} 0) (and (<= 0 {rest}) (< {rest} {divisor})))",
            f"(=> (< {divisor} 0) (and (>= 0 {rest}) (> {rest} {divisor})))",
        )
        return name
