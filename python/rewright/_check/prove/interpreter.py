"""Evaluates guards, replacements and clauses in one case of a proof. See eval/eval.c."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from rewright._check.common.description import Expression, OpName

from . import dtypes, terms
from .builtins import Builtins
from .calls import Calls
from .cases import Cases
from .declarations import Declarations, within
from .dtypes import Diagram
from .memory import remembered
from .operators import Operators, gap_in
from .primitives import Primitives
from .terms import Condition, Unsupported
from .values import (
    OPAQUE,
    UNKNOWN,
    Gap,
    Input,
    Number,
    Open,
    Rejected,
    Results,
    Tensor,
    Unexplained,
    extent,
    is_integer,
    is_number,
    parts_of,
    read,
    read_all,
    term_of,
)

Frame = dict[int, Any]

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "is", "is_not", "in", "not_in")
_TESTS_OF_RANKS = {name: getattr(operator, name) for name in _COMPARISONS[:6]} | {"in": operator.eq}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_OPS_OF_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "pow", "matmul", "neg", *_MIRRORED)},
    **{"truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "pos": "positive"},
    **{"and_": "bitwise_and", "or_": "bitwise_or", "xor": "bitwise_xor", "invert": "bitwise_not"},
    **{"lshift": "__lshift__", "rshift": "__rshift__"},
}
_OF_DTYPES: dict[str, Callable[[Any], Any]] = {
    "is_float": lambda dtype: dtype is not None and dtypes.is_float(dtype),
    "is_integer": lambda dtype: dtype is not None and dtypes.is_integer(dtype),
    "is_bool": dtypes.is_bool,
    "is_complex": lambda dtype: dtype is not None and dtype.is_complex,
    "itemsize": lambda dtype: 0 if dtype is None else dtype.itemsize,
}


@remembered
def _calls_ops(expression: Expression) -> bool:
    return any(part.kind == "apply" for part in within(expression, into_defs=True))


class _Unlisted(NamedTuple):
    """In the place of an item of a comprehension, when the whole list is not known."""

    gap: Gap


class Interpreter:
    """A condition on unknowns stays a Truth for as long as it can, and forks where it cannot."""

    def __init__(
        self,
        primitives: Primitives,
        own: Declarations,
        stage: Open | str = "pre_grad",
        notice: Callable[[str, int, int], None] | None = None,
    ) -> None:
        self.cases: Cases = primitives.cases
        self.primitives = primitives
        self.operators = Operators(self.cases, self.notice)
        self.calls = Calls(self, own)
        self.builtins = Builtins(self)
        self.in_guard = False  # where what is not understood may simply be taken to hold
        self.shortcuts = 0  # how often that has been done
        self._stage = stage
        self._notice = notice

    def notice(self, what: str, constant: int, margin: int) -> None:
        """Only the rule's own text is heard: meanings hold at every rank."""
        if self._notice and not self.primitives.depth:
            self._notice(what, constant, margin)

    def evaluate(self, expression: Expression, frame: Frame) -> Any:
        if expression.kind == "slot":  # as half of all are
            value = frame.get(expression.slot)
            return value.read() if type(value) is Open else value
        method = _METHODS.get(expression.kind)
        if method is None:
            raise Unsupported(f"it has an expression of the kind '{expression.kind}'")
        return method(self, expression, frame)

    def shortcut(self) -> Gap:
        self.shortcuts += 1
        return OPAQUE

    def _constant(self, expression: Expression, frame: Frame) -> Any:
        value = expression.value
        if type(value) is tuple:
            return list(value)
        return UNKNOWN if expression.is_unknown else value

    def _lazy(self, expression: Expression, frame: Frame) -> Any:
        if expression.slot in frame:
            return frame[expression.slot]
        shortcuts = self.shortcuts
        value = self.evaluate(expression.children[0], frame)
        if shortcuts == self.shortcuts:
            frame[expression.slot] = value
        return value

    def _unread(self, expression: Expression, frame: Frame) -> Any:
        """What is open stays so while it is only passed on."""
        return (
            frame.get(expression.slot)
            if expression.kind == "slot"
            else self.evaluate(expression, frame)
        )

    def _def(self, expression: Expression, frame: Frame) -> Any:
        assert expression.body is not None
        inner = {i: self._unread(child, frame) for i, child in enumerate(expression.children)}
        return self.evaluate(expression.body, inner)

    def _stage_name(self, expression: Expression, frame: Frame) -> Any:
        return read(self._stage)

    def _opaque(self, expression: Expression, frame: Frame) -> Any:
        return OPAQUE

    def _extern(self, expression: Expression, frame: Frame) -> Any:
        """Its answer may be anything, so a proof holds for all."""
        if expression.gives == "float":
            return Number(terms.variable(self.cases.name(), "real"), dtypes.NUMBER_KINDS["float"])
        return OPAQUE

    def _builtin(self, expression: Expression, frame: Frame) -> Any:
        if expression.name in ("all", "any") and expression.children[0].kind == "each":
            return self._all_or_any(expression.children[0], frame, expression.name == "any")
        arguments = self.gathered(expression.children, frame)
        if isinstance(arguments, Gap):
            return arguments
        return self.builtins.call(expression, [*map(read_all, arguments)])

    def _all_or_any(self, each: Expression, frame: Frame, is_any: bool) -> Any:
        """It stops at an item that decides it, so later ones split the proof no further."""
        answers = []
        for item in self._loop(each, 1, frame):
            if type(item) is _Unlisted:
                return item.gap
            answers.append(self.operators.truth(read(item)))
            if answers[-1] is is_any:
                return is_any
        return self.operators.any_of(answers) if is_any else self.operators.all_of(answers)

    # ---- Lists ----

    def sequence(self, value: Any) -> list[Any] | Gap:
        if isinstance(value, list):
            return [read(item) for item in value]
        if isinstance(value, dict):
            return list(value)
        return UNKNOWN if value is UNKNOWN or value is None else OPAQUE

    def gathered(self, children: list[Expression], frame: Frame) -> list[Any] | Gap:
        """Items that are open stay so."""
        items: list[Any] = []
        for child in children:
            if child.kind != "star":
                items.append(self._unread(child, frame))
                continue
            more = self._items(self.evaluate(child.children[0], frame))
            if isinstance(more, Gap):
                return more
            items += more
        return items

    def _items(self, value: Any) -> list[Any] | Gap:
        if isinstance(value, str):  # the engine does not loop over its letters
            return UNKNOWN
        return value if isinstance(value, list) else self.sequence(value)

    def _list(self, expression: Expression, frame: Frame) -> Any:
        items = self.gathered(expression.children, frame)
        if expression.arity and isinstance(items, list):
            return [item for item in items if read(item) is not None]
        return items

    def _unpack(self, expression: Expression, frame: Frame) -> Any:
        whole = self.sequence(self.evaluate(expression.children[0], frame))
        if isinstance(whole, Gap):
            return whole
        self._notice_list(whole, expression.arity)
        return whole[expression.slot] if len(whole) == expression.arity else UNKNOWN

    def _notice_list(self, items: list[Any], constant: int, margin: int = 0) -> None:
        has_tensors = any(isinstance(item, Tensor) for item in parts_of(items))
        self.notice("length" if has_tensors else "rank", constant, margin)

    def _each(self, expression: Expression, frame: Frame) -> Any:
        items = []
        for item in self._loop(expression, 1, frame):
            if type(item) is _Unlisted:
                return item.gap
            items.append(item)
        return items

    def _loop(self, each: Expression, level: int, frame: Frame) -> Iterator[Any]:
        if level == len(each.children):
            more = self.gathered(each.children[:1], frame)
            yield from [_Unlisted(more)] if isinstance(more, Gap) else more
            return
        loop = each.children[level]
        items = self._items(self.evaluate(loop.children[0], frame))
        if isinstance(items, Gap):
            yield _Unlisted(items)
            return
        for item in items:
            values = [item] if loop.arity == 1 else self._items(read(item))
            if isinstance(values, Gap) or len(values) != loop.arity:
                yield _Unlisted(OPAQUE)
                return
            frame.update(enumerate(values, loop.slot))
            tests = [self.operators.truth(self.evaluate(test, frame)) for test in loop.children[1:]]
            keep = self.operators.all_of(tests) if tests else True
            if isinstance(keep, Gap):
                yield _Unlisted(keep)
            elif self.cases.decide(keep):
                yield from self._loop(each, level + 1, frame)

    def _slice(self, expression: Expression, frame: Frame) -> Any:
        return slice(*(self.evaluate(child, frame) for child in expression.children))

    def _index(self, expression: Expression, frame: Frame) -> Any:
        whole, index = (self.evaluate(child, frame) for child in expression.children)
        if gap := gap_in((whole, index)):
            return gap
        if isinstance(whole, Tensor):
            items = read_all(index) if expression.has_commas else [index]
            if any(isinstance(item, list | Tensor) for item in items):
                raise Unsupported("it indexes a tensor by a list or a tensor")
            return self.calls.call("python::index", [whole, items], {})
        if isinstance(whole, Rejected):
            return whole
        if isinstance(whole, Unexplained) and not self.in_guard:
            raise Unsupported(f"{whole.op.title} has no meaning")
        if isinstance(whole, dict):
            return read(whole.get(index, UNKNOWN))
        if not isinstance(whole, list):
            return UNKNOWN if whole is None else OPAQUE
        if isinstance(index, slice):
            return self._part(whole, index)
        if type(index) is int:
            self._notice_list(whole, index, index >= 0)
        place = self.operators.position(index, len(whole))
        return place if isinstance(place, Gap) else read(whole[place])

    def _part(self, whole: list[Any], index: slice) -> Any:
        bounds = [self.operators.integer(each) for each in (index.start, index.stop, index.step)]
        if gap := gap_in(bounds):
            return gap
        for place, bound in enumerate(bounds):
            if type(bound) is int:
                self._notice_list(
                    whole, bound, 2 if place == 0 and bound > 1 else 1
                )  # a tail of two has an order
            elif isinstance(bound, terms.Poly) and place < 2:
                reach = len(whole) + 1  # and all bounds beyond it are alike
                tests = [terms.equal(bound, value) for value in range(1 - reach, reach)]
                tests = [terms.at_most(bound, -reach), *tests, terms.at_most(reach, bound)]
                bounds[place] = self.cases.pick_among(tests) - reach
            elif not isinstance(bound, int | None):
                return OPAQUE
        return UNKNOWN if bounds[2] == 0 else whole[slice(*bounds)]

    # ---- Attributes ----

    def _attribute(self, expression: Expression, frame: Frame) -> Any:
        owner, name = self.evaluate(expression.children[0], frame), expression.name
        if isinstance(owner, Gap):
            return owner
        if name in ("is_constant", "is_input", "is_static"):
            if isinstance(owner, Tensor) and owner.name is not None:
                return terms.flag((name, owner.name))
            return OPAQUE  # a number too may be a node
        if isinstance(owner, Tensor):
            return self._of_tensor(owner, name)
        if name in _OF_DTYPES and isinstance(owner, Diagram | torch.dtype):
            return dtypes.lift(_OF_DTYPES[name], owner)
        if isinstance(owner, slice) and name in ("start", "stop", "step"):
            return getattr(owner, name)
        return UNKNOWN if owner is None or (is_number(owner) and name != "users") else OPAQUE

    def _of_tensor(self, tensor: Tensor, name: str) -> Any:
        if name == "shape":
            return list(tensor.shape)
        if name == "rank":
            return len(tensor.shape) if self.primitives.depth else extent(len(tensor.shape), "rank")
        if name == "numel":
            return terms.product(tensor.shape)
        return tensor.dtype if name == "dtype" else OPAQUE

    def _written(self, expression: Expression, frame: Frame) -> Any:
        call = self.evaluate(expression.children[0], frame)
        if isinstance(call, Unexplained):
            raise Unsupported(f"{call.op.title} has no meaning")
        if isinstance(call, Results):
            return call.written.get(expression.name, OPAQUE)
        return call if isinstance(call, Rejected | Gap) else OPAQUE

    def _is_kind(self, expression: Expression, frame: Frame) -> Any:
        return self.operators.has_kind(
            self.evaluate(expression.children[0], frame), expression.kinds
        )

    # ---- Operators ----

    def _operator(self, expression: Expression, frame: Frame) -> Any:
        name = expression.name
        if name in ("and", "or"):
            return self._logic(expression, frame)
        if name in _TESTS_OF_RANKS and (answer := self._by_rank(expression, frame)) is not None:
            return answer
        operands = [self.evaluate(child, frame) for child in expression.children]
        if name == "not":
            return self.operators.negation(self.operators.truth(operands[0]))
        if name in _OPS_OF_OPERATORS and any(
            isinstance(each, Tensor | Rejected | Unexplained) for each in operands
        ):
            if name in _MIRRORED and not isinstance(operands[0], Tensor):
                name, operands = _MIRRORED[name], operands[::-1]
            return self.calls.call(f"aten::{_OPS_OF_OPERATORS[name]}", operands, {})
        if name in _COMPARISONS:
            for child, other in zip(expression.children, reversed(operands), strict=True):
                written = child.children if child.kind == "list" else child.value
                if name in ("eq", "ne") and isinstance(written, list) and isinstance(other, list):
                    self._notice_list(other, len(written))
            return self.operators.compare(name, *operands)
        if name == "invert":
            return self.operators.arithmetic("sub", -1, operands[0])
        if name in ("neg", "pos"):
            return self.operators.arithmetic("mul", operands[0], -1 if name == "neg" else 1)
        return self.operators.arithmetic(name, *operands)

    def _by_rank(self, comparison: Expression, frame: Frame) -> Any:
        """`x.rank == 4` and its like, if `x` has no rank yet: that need not fork on each rank."""
        left, right = comparison.children
        if left.kind != "attribute" or left.children[0].kind != "slot" or _calls_ops(right):
            return None
        tensor = self.evaluate(left.children[0], frame)
        if (
            left.name not in ("rank", "shape")
            or not isinstance(tensor, Input)
            or tensor.sizes.is_read
        ):
            return None
        other = self.evaluate(right, frame)
        if left.name == "shape":
            if comparison.name != "eq" or not isinstance(other, list):
                return None
            self.notice("rank", len(other) * (right.kind in ("list", "constant")), 0)
            return None if self.cases.decide(dtypes.same(tensor.rank, len(other))) else False
        values = other if comparison.name == "in" and isinstance(other, list) else [other]
        if not all(isinstance(value, int) for value in values):
            return None
        for value in values:
            self.operators.compare("eq", extent(0, "rank"), value)  # for the bounds
        test = _TESTS_OF_RANKS[comparison.name]
        return terms.any_of(dtypes.lift(test, tensor.rank, int(value)) for value in values)

    def _logic(self, expression: Expression, frame: Frame) -> Any:
        """`and` and `or` give an operand, so that `gamma or 1` works for a tensor or None."""
        operators, is_or = self.operators, expression.name == "or"
        left, right = expression.children
        first = self.evaluate(left, frame)
        is_present = is_or and isinstance(first, Tensor | Rejected | Unexplained)
        truth = is_present or operators.truth(first)
        if not isinstance(truth, bool | Gap) and (first is not truth or _calls_ops(right)):
            truth = self.cases.decide(truth)
        if isinstance(truth, bool):
            return first if truth == is_or else self.evaluate(right, frame)
        second = self.evaluate(right, frame)
        if operators.truth(second) is second or truth is UNKNOWN:
            pair = [truth, operators.truth(second)]
            return operators.any_of(pair) if is_or else operators.all_of(pair)
        if isinstance(truth, Gap):
            return OPAQUE
        return is_or if self.cases.decide(truth) == is_or else second

    def _if(self, expression: Expression, frame: Frame) -> Any:
        yes, test, no = expression.children
        truth = self.operators.truth(self.evaluate(test, frame))
        if truth is OPAQUE and self.in_guard and not self.primitives.depth:
            return self.shortcut()
        if truth is UNKNOWN:  # it has a value all the same if its branches agree
            values = [self.evaluate(each, frame) for each in (yes, no) if not _calls_ops(each)]
            is_same = len(values) == 2 and self.operators.identical(*values) is not False
            return (
                OPAQUE
                if is_same and UNKNOWN not in values and not self.primitives.depth
                else UNKNOWN
            )
        if isinstance(truth, Gap):
            truth = self.cases.choose((True, False))
        is_open = isinstance(truth, Condition) and truth.diagram is None
        if is_open and self.primitives.depth and not _calls_ops(expression):
            a, b = self.evaluate(yes, frame), self.evaluate(no, frame)
            if is_integer(a) and is_integer(b):
                return self.cases.if_else(truth, term_of(a), term_of(b))
            return a if self.cases.decide(truth) else b
        if isinstance(truth, Diagram) and not _calls_ops(expression):
            a, b = self.evaluate(yes, frame), self.evaluate(no, frame)
            if all(isinstance(each, Diagram | torch.dtype | bool) for each in (a, b)):
                return dtypes.lift(_chosen, truth, a, b)
            return a if self.cases.decide(truth) else b
        return self.evaluate(yes if self.cases.decide(truth) else no, frame)

    # ---- Calls ----

    def _apply(self, expression: Expression, frame: Frame) -> Any:
        callee = self.evaluate(expression.children[0], frame)
        if not isinstance(callee, OpName):
            return UNKNOWN if callee is UNKNOWN or callee is None else OPAQUE
        children = expression.children[1:]
        positional = [child for child in children if child.kind not in ("keyword", "rest")]
        arguments = self.gathered(positional, frame)
        if isinstance(arguments, Gap):
            return arguments
        keywords: dict[str, Any] = {}
        for child in children:
            if child.kind == "keyword":
                keywords[child.name] = self._unread(child.children[0], frame)
            elif child.kind == "rest":
                rest = self.evaluate(child.children[0], frame)
                if not isinstance(rest, dict | None):
                    return OPAQUE
                keywords |= rest or {}
        return self.calls.call(callee.name, arguments, keywords)


def _chosen(condition: bool, a: Any, b: Any) -> Any:
    return a if condition else b


_METHODS: dict[str, Callable[[Interpreter, Expression, Frame], Any]] = {
    "constant": Interpreter._constant,
    "lazy": Interpreter._lazy,
    "unpack": Interpreter._unpack,
    "list": Interpreter._list,
    "slice": Interpreter._slice,
    "each": Interpreter._each,
    "attribute": Interpreter._attribute,
    "written": Interpreter._written,
    "meta": Interpreter._opaque,
    "has_tag": Interpreter._opaque,
    "is_kind": Interpreter._is_kind,
    "index": Interpreter._index,
    "operator": Interpreter._operator,
    "if": Interpreter._if,
    "stage": Interpreter._stage_name,
    "builtin": Interpreter._builtin,
    "def": Interpreter._def,
    "extern": Interpreter._extern,
    "apply": Interpreter._apply,
}
