"""Evaluates a rule's expressions on an example, keeping a way to change each outcome.

The engine has the last word on whether a guard holds. This evaluator only steers the search, so
what it cannot work out it leaves to the engine.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import torch

from rewright._check.common.choices import Term, constant_term
from rewright._check.common.description import ELEMENT_QUESTIONS, Expression, OpName
from rewright._check.common.example import Call, Example, Node, find_op, is_pointwise, word_of
from rewright._fx.evaluate import map_leaves

from .attributes import Attributes, has_kind, sized
from .draft import Draft, Frame, Obligation
from .logic import FAILS, UNSURE, Chosen, Logic, Truth, is_known
from .shapes import tensor_of

Externs = Mapping[str, Callable[..., object]]
_MAX_ITEMS = 4096
_MOST_BY_CHANCE = 16
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "in", "not_in", "is", "is_not")
_OF_ANY_VALUES = ("eq", "ne", "is", "is_not", "in", "not_in", "not")
_INVERSES: dict[str, tuple[Callable[[Any, Any], Any], ...]] = {
    # The left operand from the result and the right one, and the other way round.
    "add": (operator.sub, operator.sub),
    "sub": (operator.add, lambda result, left: left - result),
    "mul": (lambda a, b: _quotient(a, b),) * 2,
    "truediv": (operator.mul, lambda result, left: left / result),
    "floordiv": (operator.mul, lambda result, left: left // result),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "range": lambda *bounds: list(range(*bounds)[:_MAX_ITEMS]),
    "sum": sum,
    "accumulate": lambda items: list(accumulate(items)),
    "prod": lambda items, start=1: math.prod(items, start=start),
    "min": min,
    "max": max,
    "round": round,
    **{f"math.{name}": getattr(math, name) for name in ("floor", "ceil", "sqrt", "exp", "log2")},
    "broadcast": lambda shapes: list(torch.broadcast_shapes(*shapes)),
}
_ANSWERS = {"bool": (True, False), "int": (1, 0, 2, 64), "float": (1.0, 0.5), "str": ("name",)}


class Guards:
    """The guards of one draft, evaluated to Terms through which the search can change them.

    Ops are slow and few guards ask about their results, so without `runs_ops` those are UNSURE.
    """

    def __init__(self, draft: Draft, externs: Externs, runs_ops: bool = False) -> None:
        self._draft = draft
        self._externs = externs
        self._choices = draft.choices
        self._frame = dict(draft.frame)  # it gains the values of `let`s
        self.attributes = Attributes(draft.example, draft.choices)
        self.logic = Logic(draft.choices, self.attributes.steer)
        self._calls: dict[tuple[object, ...], Term] = {}  # a def's body and arguments
        self._scratch = Example(draft.example.stage, autocast=draft.example.autocast)
        self._runs_ops = runs_ops

    def verdict(self) -> Truth:
        """Whether all of the guards hold that the draft has come to."""
        obligations, count = self._draft.obligations, len(self._draft.rule.guards)
        return self.logic.all(
            [self._holds(each) for each in obligations[count:] + obligations[:count]]
        )

    def _holds(self, obligation: Obligation) -> Term:
        frame = self._frame
        for own in obligation.frames:
            frame = {**frame, **own}
        return self._evaluate(obligation.guard, frame)

    def _evaluate(self, expression: Expression, frame: Frame) -> Term:
        children = expression.children
        match expression.kind:
            case "constant":
                return _constant(expression)
            case "slot":
                return frame.get(expression.slot) or self._unset(expression.slot)
            case "lazy":
                if expression.slot not in frame:
                    frame[expression.slot] = self._evaluate(children[0], frame)
                return frame[expression.slot]
            case "if":
                return self._choose(expression, frame)
            case "operator" if expression.name in ("and", "or"):
                return self._join(expression, frame)
            case "builtin" if expression.name in ELEMENT_QUESTIONS:
                return self._ask_for_elements(expression, frame)
            case "stage":
                return Term(self._draft.example.stage, ["stage"], self._set_stage)
            case "def":
                assert expression.body is not None
                return self._call(expression.body, [self._evaluate(c, frame) for c in children])
        terms: list[Term] = []
        try:
            if expression.kind == "each":
                terms += self._loop(children[0], children[1:], dict(frame))
            else:
                terms += (term for child in children for term in self._spread(child, frame))
            return self._combine(expression, terms)
        except _Unknown as unknown:
            return unknown.term
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            return Term(FAILS, terms)

    def _join(self, fork: Expression, frame: Frame) -> Term:
        """Both sides tell how far the example is from the other answer. But what is asked only of
        another device can wait until the example is there."""
        left = self._evaluate(fork.children[0], frame)
        if left.value is (fork.name == "or") and left.follows_only("device"):
            return left
        return self.logic.join(fork.name, left, self._evaluate(fork.children[1], frame))

    def _unset(self, slot: int) -> Term:
        """Such a name belongs to an alternative that was not taken."""
        keys = [key for key, pattern in self._draft.forks.items() if slot in pattern.slots]
        return Term(None if self._draft.is_whole else UNSURE, keys[::-1] or self._draft.forks)

    def _call(self, body: Expression, given: list[Term]) -> Term:
        key = (body, *given)
        if key not in self._calls:
            self._calls[key] = self._evaluate(body, dict(enumerate(given)))
        return self._calls[key]

    def _set_stage(self, wanted: object) -> None:
        if wanted in self._draft.rule.stages:
            self._choices.pin("stage", wanted)

    def _choose(self, fork: Expression, frame: Frame) -> Term:
        return self._take(fork, self.logic.truth(self._evaluate(fork.children[1], frame)), frame)

    def _take(self, fork: Expression, condition: Truth, frame: Frame) -> Term:
        if not is_known(condition):
            return condition
        chosen = self._evaluate(fork.children[0 if condition.value else 2], frame)
        return chosen if chosen.setter or isinstance(chosen, Truth) else Chosen(chosen, condition)

    def _spread(self, expression: Expression, frame: Frame) -> list[Term]:
        if expression.kind == "star":
            return self._items(self._evaluate(expression.children[0], frame))
        return [self._evaluate(expression, frame)]

    def _items(self, term: Term) -> list[Term]:
        if not is_known(term):
            raise _Unknown(term)
        if isinstance(term.value, Call) and isinstance(term.value.value, list | tuple):
            return self._draft.results(term)
        if not isinstance(term.value, list | tuple):
            raise _Unknown(Term(FAILS, [term]))
        return [item if isinstance(item, Term) else Term(item, [term]) for item in term.value]

    def _loop(self, element: Expression, loops: list[Expression], frame: Frame) -> Iterator[Term]:
        if not loops:
            yield from self._spread(element, frame)
            return
        iterable, *conditions = loops[0].children
        for item in self._items(self._evaluate(iterable, frame)):
            frame.update(
                enumerate([item] if loops[0].arity == 1 else self._items(item), loops[0].slot)
            )
            keep = self.logic.all([self._evaluate(condition, frame) for condition in conditions])
            if not is_known(keep):
                raise _Unknown(keep)
            if keep.value:
                yield from self._loop(element, loops[1:], frame)

    def _combine(self, expression: Expression, terms: list[Term]) -> Term:
        kind, name = expression.kind, expression.name
        if kind in ("list", "each"):
            items = [term for term in terms if not (expression.arity and term.value is None)]
            return Term(items, items)
        if name == "provable" and kind == "builtin":
            return self.logic.provable(terms[0])
        for term in terms:
            if not is_known(term):
                return Term(term.value, terms)
        if self._runs_ops and (computed := self._computed(expression, terms)):
            return computed
        match kind:
            case "attribute":
                return self.attributes.get(terms[0], name)
            case "operator":
                return self._operate(name, terms)
            case "builtin":
                return self._builtin(name, terms)
            case "index":
                return self._index(*terms)
            case "unpack":
                return self._unpack(terms[0], expression)
            case "slice":
                return Term(slice(*(term.value for term in terms)), terms)
            case "is_kind":
                return Term(has_kind(terms[0].value, expression.kinds), terms)
            case "written":
                return self._draft.written(terms[0], name)
            case "has_tag" if terms[1].value == "pointwise":
                return Term(is_pointwise(getattr(terms[0].value, "target", None)), terms)
            case "meta":
                return self._meta(terms[0].value, terms[1].value)
            case "extern":
                return self._extern(expression, terms)
        return Term(UNSURE, terms)

    def _ask_for_elements(self, question: Expression, frame: Frame) -> Term:
        """What is false of the example's own elements cannot be proved. More only the engine
        knows."""
        outer, self._runs_ops = self._runs_ops, True
        tensor = self._evaluate(question.children[0], frame)
        self._runs_ops = outer
        if tensor.value is FAILS:
            return tensor
        if not outer and self._compute_next_time(tensor):
            return Term(FAILS, [])
        if question.name == "all_true" and _is_tensor(tensor) and not tensor.value.value.all():
            return Term(FAILS, [*_keys_of_elements(tensor), tensor])
        return Term(UNSURE, [tensor])

    def _compute_next_time(self, tensor: Term) -> bool:
        """The elements of an input are unknown, so the next attempt computes the tensor instead."""
        keys = _keys_of_elements(tensor)
        is_unknown = bool(keys) and all(map(self._choices.is_plain, keys))
        if is_unknown:
            self._choices.redraw(keys[0])
        return is_unknown

    def _computed(self, expression: Expression, terms: list[Term]) -> Term | None:
        """None for what is no op."""
        kind, name = expression.kind, expression.name
        if kind == "keyword":
            return Term({name: terms[0].bare()}, terms)
        if kind == "apply" and isinstance(op := terms[0].value, OpName):
            # Another kernel may crash, or need a GPU.
            is_builtin = op.name.startswith(("aten::", "prims::"))
            return self._run(find_op(op.name), terms[1:]) if is_builtin else Term(UNSURE, terms)
        is_arithmetic = kind == "operator" and name not in _OF_ANY_VALUES
        if is_arithmetic and any(map(_is_tensor, terms)):
            return self._run(getattr(operator, name), terms)
        if kind == "index" and _is_tensor(terms[0]):
            return Term(UNSURE, terms)
        return None

    def _run(self, target: Any, operands: list[Term]) -> Term:
        example = self._draft.example
        if word_of(target) == "fused_sdp_choice" and example.device != example.runs_on:
            return Term(FAILS, ["device"])  # there is no device to ask
        keywords = [term.value for term in operands if isinstance(term.value, dict)]
        given = [term for term in operands if not isinstance(term.value, dict)]
        named = {name: value for each in keywords for name, value in each.items()}
        try:
            call = self._scratch.add_call(target, [term.bare() for term in given], named)
        except Exception:  # given a tensor, the engine's way of calling it may still work
            return Term(UNSURE if tensor_of(Term(given)) is not None else FAILS, operands)
        if not isinstance(call.value, torch.Tensor):
            return Term(UNSURE, operands)
        call.terms = {str(place): term for place, term in enumerate(given)}
        return Term(call, operands)

    def _unpack(self, whole: Term, expression: Expression) -> Term:
        items = self._items(whole)
        if len(items) == expression.arity:
            return items[expression.slot]
        return Term(FAILS, [whole])

    def _meta(self, node: Node, name: str) -> Term:
        key = f"meta.{name}.{self._draft.example.nodes.index(node)}"
        value = self._choices.pick(key, (None, True), odds=0.1, worth=0.2)
        if value is not None and name not in ("val", "example_value", "tensor_meta", "desc"):
            node.meta[name] = value
        return self._choices.term(key, value)

    def _extern(self, expression: Expression, terms: list[Term]) -> Term:
        name = expression.name
        if name in self._externs:
            values = map_leaves(
                [t.bare() for t in terms], lambda x: x.value if isinstance(x, Node) else x
            )
            return Term(self._externs[name](*values), terms)
        options = _ANSWERS.get(expression.gives, (None,))
        answer = self._draft.example.answers[name] = self._choices.pick(f"extern.{name}", options)
        return self._choices.term(f"extern.{name}", answer)

    def _index(self, whole: Term, index: Term) -> Term:
        items, where = self._items(whole), index.value
        if not isinstance(where, slice):
            if not -len(items) <= where < len(items):
                return Term(FAILS, [whole, index])
            item = items[where]
            return Term(item.value, [item, index], item.setter) if index.sources else item

        def splice(wanted: list[Any]) -> None:
            values = [item.bare() for item in items]
            start, stop, step = where.indices(len(values))
            self.attributes.steer(
                whole, [*values[:start], *wanted, *values[stop:]] if step == 1 else values
            )

        return Term(items[where], [whole, index], splice if whole.setter else None)

    def _operate(self, name: str, terms: list[Term]) -> Term:
        if name == "not":
            return self.logic.negate(terms[0])
        if name in ("in", "not_in"):
            found = self.logic.any([self.logic.equal(terms[0], i) for i in self._items(terms[1])])
            return found if name == "in" else self.logic.negate(found)
        if name in _COMPARISONS:
            return self.logic.compare(name, *terms)
        values = [term.value for term in terms]
        if any(isinstance(value, Node) for value in values):
            return Term(UNSURE, terms)
        if name in ("pow", "lshift", "mul") and _is_huge(name, values):
            return Term(FAILS, terms)
        result = getattr(operator, name)(*values)
        movable = [i for i, term in enumerate(terms) if term.setter]
        if not movable or isinstance(result, list) or name not in (*_INVERSES, "mod", "neg"):
            return Term(result, terms)

        def solve(wanted: Any) -> None:
            side = self._choices.random.choice(movable)
            if name == "neg":
                self.attributes.steer(terms[0], -wanted)
            elif name == "mod":
                # Sizes of 0 and 1 hide most faults.
                multiple = self._choices.random.choice((1, 2) if wanted in (0, 1) else (0, 0, 1))
                if values[0] > _MOST_BY_CHANCE:  # another guard has asked for so much
                    multiple = -((wanted - values[0]) // values[1])
                self.attributes.steer(terms[0], wanted + multiple * values[1])
            else:
                self.attributes.steer(terms[side], _INVERSES[name][side](wanted, values[1 - side]))

        return Term(result, terms, solve)

    def _builtin(self, name: str, terms: list[Term]) -> Term:
        first, steer = terms[0], self.attributes.steer
        match name:
            case "all" | "any":
                items = self._items(first)
                return self.logic.all(items) if name == "all" else self.logic.any(items)
            case "len" if not isinstance(first.value, str):
                values = [item.bare() for item in self._items(first)]
                return Term(len(values), terms, lambda n: steer(first, _lengthened(values, n)))
            case "zip":
                rows = zip(*map(self._items, terms), strict=False)
                return Term([Term(list(row), row) for row in rows], terms)
            case "enumerate":
                return Term(
                    [Term([Term(i), x], [x]) for i, x in enumerate(self._items(first))], terms
                )
            case "list" | "tuple":
                return Term(self._items(first), terms, first.setter)
            case "reversed":
                return Term(self._items(first)[::-1], terms)
            case "unique":
                return Term(list({id(x.value): x for x in self._items(first)}.values()), terms)
            case "bool":
                return self.logic.truth(first)
            case "sorted":
                return Term(sorted(self._items(first), key=Term.bare), terms)
            case "abs" | "int" | "float":
                function: Any = {"abs": abs, "int": int, "float": float}[name]
                return Term(function(first.value), terms, first.setter)
            case "prod" | "math.prod" if len(terms) == 1:
                sizes = first.bare()
                return Term(math.prod(sizes), terms, lambda n: steer(first, sized(sizes, n)))
            case "broadcasts_to":
                return self.logic.broadcasts(first, terms[1])
            case _ if name in _FUNCTIONS:
                return constant_term(_FUNCTIONS[name](*(term.bare() for term in terms)), terms)
        return Term(UNSURE, terms)


class _Unknown(Exception):
    def __init__(self, term: Term) -> None:
        self.term = term


@cache
def _constant(expression: Expression) -> Term:
    return Term(FAILS) if expression.is_unknown else constant_term(expression.value)


def _is_tensor(term: Term) -> bool:
    return isinstance(term.value, Node) and isinstance(term.value.value, torch.Tensor)


def _keys_of_elements(tensor: Term) -> list[str]:
    return [key for key in tensor.keys() if key.endswith(".elements")]  # noqa: SIM118


def _is_huge(name: str, values: list[Any]) -> bool:
    if name == "mul":
        is_repeat = any(isinstance(value, list | str) for value in values)
        return is_repeat and any(isinstance(v, int) and v > _MAX_ITEMS for v in values)
    return bool(abs(values[1]) > _MAX_ITEMS)


def _quotient(product: Any, factor: Any) -> Any:
    is_whole = isinstance(product, int) and isinstance(factor, int)
    return -(-product // factor) if is_whole else product / factor


def _lengthened(values: Sequence[Any], count: int) -> list[Any]:
    filler = 1 if len(set(map(repr, values))) < len(values) or not values else len(values)
    return [*values, *[filler] * min(count - len(values), 16)][: max(count, 0)]
