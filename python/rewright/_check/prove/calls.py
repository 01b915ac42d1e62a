"""A call of an op in a proof: its overload, its meaning, and what the engine makes of it."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from rewright._check.common.description import NO_DEFAULT, Parameter

from . import dtypes, terms
from .cases import Bounds, Invalid
from .declarations import Clause, Declaration, Declarations, conjuncts, shipped
from .dtypes import Diagram
from .operators import gap_in
from .primitives import missing
from .terms import Condition, Unsupported
from .values import (
    OPAQUE,
    UNKNOWN,
    Extent,
    Gap,
    Input,
    Number,
    Open,
    Rejected,
    Results,
    Tensor,
    Unexplained,
    is_integer,
    is_number,
    parts_of,
    read,
    read_all,
    term_of,
)

if TYPE_CHECKING:
    from .interpreter import Interpreter

OPTIONAL_FLOAT = ("float", False, True, 0)  # as `signature_of` gives it
_SYNONYMS = {"input": "self", "axis": "dim", "keepdims": "keepdim"}
_UNFOLLOWED = ("device", "layout", "memory_format", "object")
_RANKS_OF_FORMATS = {torch.channels_last: 4, torch.channels_last_3d: 5}
_DEEPEST = 40  # meanings within meanings


def signature_of(parameter: Parameter) -> tuple[Any, ...]:
    return parameter.kind, parameter.is_list, parameter.optional, parameter.length


class Calls:
    """`uses` counts the readers of each tensor. `overwritten` has those written in place."""

    def __init__(self, interpreter: "Interpreter", own: Declarations) -> None:
        self._interpreter = interpreter
        self._cases = interpreter.cases
        self._primitives = interpreter.primitives
        self._own = own
        self.uses: Counter[Tensor] = Counter()
        self.overwritten: list[Tensor] = []

    def declaration(self, name: str) -> Declaration:
        meant = shipped().ops.get(name)
        own = self._own.ops.get(name)
        if meant is not None and (
            own is None or meant.clauses["means"] or not own.clauses["means"]
        ):
            return meant
        assert own is not None
        return own

    # ---- Binding. See eval/bind.c. ----

    def call(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if name == "meaning::for_each":
            return self._for_each(arguments[0], read(arguments[1]))
        if name == "meaning::float_or":
            return self._float_or(arguments[0], read(arguments[1]))
        if name.startswith("meaning::"):
            return self._primitive(name, [*map(read_all, arguments)])
        given = parts_of([*arguments, *keywords.values()])
        if UNKNOWN in [each for each in given if type(each) is Gap]:
            return UNKNOWN
        if rejected := [each for each in given if isinstance(each, Rejected)]:
            return max(rejected, key=lambda each: each.is_refused)
        is_guard = self._interpreter.in_guard and not self._primitives.depth
        try:
            for overload in shipped().overloads(name) or self._own.overloads(name):
                op = self.declaration(overload.name)
                if (operands := self._bound(op, arguments, keywords)) is not None:
                    return self.apply(op, operands)
            # A bool is no float and a float no int, so the engine finds no overload for those.
            plain = [1 if is_number(read(each)) else each for each in arguments]
            for overload in shipped().overloads(name) or self._own.overloads(name):
                if (
                    not self._primitives.depth
                    and self._bound(overload, plain, keywords) is not None
                ):
                    return UNKNOWN
            title = name.replace("::", ".")
            self._refuse_unexplained(given)
            raise Unsupported(f"the arguments of {title} are not all of kinds that it follows")
        except Unsupported:
            if is_guard:
                return self._interpreter.shortcut()
            raise

    def _primitive(self, name: str, arguments: list[Any]) -> Any:
        if gap := gap_in(parts_of(arguments)):
            return gap
        if name == "meaning::needs_rank":
            self._cases.reach(Bounds(arguments[0], 0))
            return True
        if name == "meaning::indexed":
            return self._indexed(*arguments)
        (op,) = shipped().overloads(name)
        arguments += [parameter.default for parameter in op.parameters[len(arguments) :]]
        return getattr(self._primitives, op.family.partition("::")[2])(*arguments)

    def _float_or(self, value: Any, fallback: Any) -> Any:
        """One case serves for None and for a number, until something else reads the argument."""
        if type(value) is not Open or value.is_read or value.kind != OPTIONAL_FLOAT:
            return fallback if read(value) is None else read(value)
        is_none, number = value.as_float
        return Number(terms.if_else(is_none, term_of(fallback), number), torch.float32)

    def _for_each(self, items: Any, count: int) -> Any:
        if type(items) is Open and not items.is_read and not items.has_name:
            # How long it is does not matter here. If it is read after all, the proof only loses
            # the link between the two.
            spread = [terms.variable((items.number, count, i), "int") for i in range(count)]
            self._cases.note("spread", (items.number, spread))
            return spread
        self._cases.lengths = sorted({1, count}) if self._cases.is_matching else None
        try:
            items = read_all(items)
        finally:
            self._cases.lengths = None
        self._cases.require(len(items) in (1, count))
        return items * (count // len(items))

    def _indexed(self, x: Tensor, index: Any) -> Any:
        """A view for each item of the index, from the last to the first."""
        items = [*map(read, index)] if isinstance(index, list) else [index]
        taken = sum(item is not None and item is not Ellipsis for item in items)
        if sum(item is Ellipsis for item in items) > 1:
            raise Unsupported("an index has `...` twice")
        self._cases.require(taken <= len(x.shape))
        dim = len(x.shape) if any(item is Ellipsis for item in items) else taken
        result: Any = x
        for item in reversed(items):
            dim -= len(x.shape) - taken if item is Ellipsis else item is not None
            if item is None:
                result = self.call("aten::unsqueeze", [result, dim], {})
            elif isinstance(item, slice):
                step = 1 if item.step is None else item.step
                result = self.call("aten::slice", [result, dim, item.start, item.stop, step], {})
            elif is_integer(item):
                result = self.call("aten::select", [result, dim, item], {})
            elif item is not Ellipsis:
                raise Unsupported("an index has an item that is no integer, slice, None or `...`")
        return result

    def _bound(
        self, op: Declaration, arguments: list[Any], keywords: dict[str, Any]
    ) -> list[Any] | None:
        parameters = op.parameters
        positional = [each for each in parameters if not each.keyword_only]
        last = len(positional) - 1
        if 0 <= last < len(arguments) and last <= (parameters[0].kind == "Tensor"):
            is_sizes = positional[last].is_list and positional[last].kind == "int"
            if is_sizes and is_number(read(arguments[last])):  # as in `view(x, 2, 3)`
                arguments = [*arguments[:last], arguments[last:]]
        if len(arguments) > len(positional):
            return None
        given = {each.name: value for each, value in zip(positional, arguments, strict=False)}
        names = {each.name for each in parameters}
        for keyword, value in keywords.items():
            name = keyword if keyword in names else _SYNONYMS.get(keyword, "")
            if name not in names or name in given:
                return None
            given[name] = value
        if any(each.name not in given and each.default is NO_DEFAULT for each in parameters):
            return None
        operands = []
        for parameter in parameters:
            value = given.get(parameter.name, parameter.default)
            if parameter.name in given and not self.accepts(op, parameter, value):
                return None
            operands.append(self.normalized(parameter, value))
        return operands

    def accepts(self, op: Declaration, parameter: Parameter, value: Any) -> bool:
        if (
            type(value) is Open
            and value.kind == signature_of(parameter)
            and parameter.kind != "Tensor"
        ):
            return True
        value = read(value)
        if parameter.kind == "any" or (value is None and parameter.optional):
            return True
        if not parameter.is_list:
            is_wrapped = op.wraps_numbers and parameter.kind == "Tensor" and not parameter.written
            return (is_wrapped and is_number(value)) or self._accepts_item(parameter.kind, value)
        if isinstance(value, list):
            return all(self._accepts_item(parameter.kind, read(item)) for item in value)
        return (
            value is OPAQUE and parameter.name == "stride" and op.name.startswith("prims::")
        ) or (bool(parameter.length) and self._accepts_item(parameter.kind, value))

    def _accepts_item(self, kind: str, value: Any) -> bool:
        if kind in _UNFOLLOWED:
            return value is OPAQUE or isinstance(
                value, torch.device | torch.layout | torch.memory_format | str
            )
        if kind == "Tensor":
            return isinstance(value, Tensor)
        words = {"Scalar": ["int", "float", "bool"], "float": ["int", "float"]}.get(kind, [kind])
        answer = self._interpreter.operators.has_kind(value, words)
        return not isinstance(answer, Gap) and self._cases.decide(answer)

    def normalized(self, parameter: Parameter, value: Any) -> Any:
        if type(value) is Extent:
            value = int(value)
        elif type(value) is Condition or (type(value) is Diagram and parameter.kind != "dtype"):
            value = (
                self._cases.decide(value) if type(value) is Condition else self._cases.pick(value)
            )
        elif isinstance(value, list):
            value = [
                self.normalized(replace(parameter, is_list=False), read(item)) for item in value
            ]
        if parameter.kind != "int" or value is None or type(value) in (Open, Gap):
            return value
        if isinstance(value, Number):
            value = self._interpreter.operators.whole(value)
        if parameter.is_list and not isinstance(value, list):
            value = [value]
        is_short = parameter.is_list and len(value) == 1 and parameter.length > 1
        return value * parameter.length if is_short else value

    # ---- Meanings ----

    def apply(self, op: Declaration, operands: list[Any]) -> Any:
        """A call that the rule itself names is a node; one within a meaning is only a value."""
        if self._primitives.depth:
            return self._meant(op, operands)
        if not self.has_meaning(op):
            if self._interpreter.in_guard:
                return self._interpreter.shortcut()
            return Unexplained(op, operands)
        self._refuse_unexplained(parts_of(operands))
        self._primitives.title = op.title
        try:
            if not self._cases.is_matching:
                self._check_formats(op, operands)
            result = self._cases.step(lambda: _detached(self._meant(op, operands)))
        except Invalid:
            if self._interpreter.in_guard:
                return self._interpreter.shortcut()
            result = self._raising(op, operands)
        return self._as_nodes(op, operands, result)

    def has_meaning(self, op: Declaration) -> bool:
        if op.clauses["means"] or op.owner is not shipped():
            return bool(op.clauses["means"])
        is_second_name = any(clause.condition is None for clause in op.clauses["matches"])
        return is_second_name or self._pure_form(op) is not None

    def _pure_form(self, op: Declaration) -> Declaration | None:
        """`add` for `add_`."""
        if op.is_custom or not op.family.endswith("_") or op.family.endswith("__"):
            return None
        pure = shipped().ops.get(op.name.replace("_.", "."))
        is_alike = pure and [p.name for p in pure.parameters] == [p.name for p in op.parameters]
        return pure if pure and is_alike and pure.clauses["means"] else None

    def _refuse_unexplained(self, values: list[Any]) -> None:
        for value in values:
            if isinstance(value, Unexplained):
                raise Unsupported(f"{value.op.title} has no meaning")

    def _check_formats(self, op: Declaration, operands: list[Any]) -> None:
        for parameter, operand in zip(op.parameters, operands, strict=True):
            if parameter.kind == "memory_format" and read(operand) in _RANKS_OF_FORMATS:
                first = read(operands[0])
                rank = len(first.shape if isinstance(first, Tensor) else first)
                self._cases.require(rank == _RANKS_OF_FORMATS[read(operand)])

    def _meant(self, op: Declaration, operands: list[Any]) -> Any:
        if not self.has_meaning(op):
            raise Unsupported(f"{op.title} has no meaning")
        if self._primitives.depth > _DEEPEST:
            raise Unsupported(f"the meaning of {op.title} refers to itself")
        if not op.clauses["means"] and (pure := self._pure_form(op)):
            return self._in_place(read(operands[0]), self._meant(pure, operands))
        self._primitives.depth += 1
        try:
            if op.is_custom:
                return self._of_kernel(op, operands)
            clauses = op.clauses["means"] or [c for c in op.clauses["matches"] if not c.condition]
            frame = dict(enumerate(operands))
            chosen = self._first_that_holds(clauses[:-1], frame)
            if chosen is None:
                chosen = clauses[-1]
                for part in conjuncts(chosen.condition) if chosen.condition else ():
                    self._cases.require(self._holds(part, frame))
            values = self._items(op, chosen, frame)
            return values[0] if len(op.results) == 1 else values
        finally:
            self._primitives.depth -= 1

    def _holds(self, condition: Any, frame: dict[int, Any]) -> terms.Truth:
        truth = self._interpreter.operators.truth(self._interpreter.evaluate(condition, frame))
        if truth is OPAQUE:
            return self._cases.choose((True, False))
        return False if isinstance(truth, Gap) else truth

    def _first_that_holds(self, clauses: list[Clause], frame: dict[int, Any]) -> Clause | None:
        """The frame is left with the `let`s of that clause alone."""
        operands = dict(frame)
        for clause in clauses:
            if clause.condition is None or self._cases.decide(self._holds(clause.condition, frame)):
                return clause
            frame.clear()
            frame.update(operands)
        return None

    def _items(self, op: Declaration, clause: Clause, frame: dict[int, Any]) -> list[Any]:
        values = [read_all(self._interpreter.evaluate(item, frame)) for item in clause.items]
        gap = gap_in(parts_of(values))
        if gap is OPAQUE:
            raise Unsupported(f"the meaning of {op.title} depends on what proofs do not follow")
        self._cases.require(gap is None)
        return values

    def _in_place(self, old: Tensor, new: Tensor) -> Tensor:
        self._cases.require(self._has_shape(new, old))
        self._cases.require(dtypes.lift(_can_cast, new.dtype, old.dtype))
        return self._primitives.cast(new, old.dtype)

    def _has_shape(self, a: Tensor, b: Tensor) -> terms.Truth:
        return len(a.shape) == len(b.shape) and terms.all_of(map(terms.equal, a.shape, b.shape))

    # ---- Custom kernels ----

    def _of_kernel(self, op: Declaration, operands: list[Any]) -> Any:
        """Its `returns` clause has the last word on types, and a buffer keeps its own."""
        names = [each.name for each in op.parameters if each.written and op.needs_wrapper]
        if not op.needs_wrapper and any(each.written for each in op.parameters):
            raise Unsupported(f"{op.title} returns an argument that it writes")
        buffers = [
            read(value) for p, value in zip(op.parameters, operands, strict=True) if p.name in names
        ]
        declared = self.declared(op, operands) if op.results else []
        self._cases.require(declared is not UNKNOWN)
        types = [*(declared if isinstance(declared, list) else [None] * len(op.results)), *buffers]
        frame = dict(enumerate(operands))
        if clause := self._first_that_holds(op.clauses["means"], frame):
            values = [*map(self._as_declared, self._items(op, clause, frame), types)]
        else:
            why = f"no `means` clause of {op.title} covers all the calls that the rule has"
            if not all(isinstance(each, Tensor) for each in types[: len(op.results)]):
                raise Unsupported(why)
            self._cases.note("uncovered" if self._cases.is_matching else "newly uncovered", why)
            values = [each and Tensor(each.shape, each.dtype, missing(why)) for each in types]
        if not op.needs_wrapper:
            return values[0] if len(op.results) == 1 else values
        results = Results(values[: len(op.results)])
        results.written = dict(zip(names, values[len(op.results) :], strict=True))
        return results

    def _as_declared(self, value: Any, declared: Any) -> Any:
        if isinstance(value, list):
            types = declared if isinstance(declared, list) else [None] * len(value)
            self._cases.require(len(types) == len(value))
            return [*map(self._as_declared, value, types)]
        if not isinstance(value, Tensor):
            return value
        if isinstance(declared, Tensor):
            self._cases.require(self._has_shape(value, declared))
            value = self._primitives.cast(value, declared.dtype)
        return Tensor(value.shape, value.dtype, lambda r, index: r.blurred(r.at(value, index)))

    # ---- What the engine does with a new call ----

    def declared(self, op: Declaration, operands: list[Any]) -> list[Any] | Gap:
        """The types that its `returns` clauses give. OPAQUE if it is for the host to say."""
        if not op.clauses["returns"]:
            return OPAQUE
        frame = dict(enumerate(operands))
        self._primitives.depth += 1
        try:
            with self._cases.matching(False):
                clause = self._first_that_holds(op.clauses["returns"], frame)
                types = (
                    [self._interpreter.evaluate(item, frame) for item in clause.items]
                    if clause
                    else [UNKNOWN]
                )
        finally:
            self._primitives.depth -= 1
        if len(types) == 1 and len(op.results) > 1 and isinstance(types[0], list):
            types = types[0]
        return gap_in(parts_of(types)) or types

    def _fails(self, op: Declaration, operands: list[Any]) -> bool:
        self._primitives.depth += 1
        try:
            for clause in op.clauses["fails"]:
                truth = clause.condition is None or self._interpreter.operators.truth(
                    self._interpreter.evaluate(clause.condition, dict(enumerate(operands)))
                )
                if not isinstance(truth, Gap) and self._cases.decide(truth):
                    return True
            return False
        finally:
            self._primitives.depth -= 1

    def _raising(self, op: Declaration, operands: list[Any]) -> Any:
        if self._fails(op, operands):
            return Rejected(op.title, is_refused=True)
        types = self.declared(op, operands) if op.results else []
        if types is UNKNOWN:
            return Rejected(op.title, is_refused=False)
        if isinstance(types, Gap) or not all(isinstance(each, Tensor) for each in parts_of(types)):
            raise Raises(op.title)

        def faulty(value: Any) -> Any:
            if isinstance(value, list):
                return [*map(faulty, value)]
            return value and Tensor(
                value.shape, value.dtype, missing(f"{op.title} may raise"), fault=op.title
            )

        if not op.needs_wrapper:
            return faulty(types[0] if len(op.results) == 1 else types)
        results = Results(faulty(types))
        pairs = zip(op.parameters, operands, strict=True)
        results.written = {p.name: faulty(read(value)) for p, value in pairs if p.written}
        return results

    def _as_nodes(self, op: Declaration, operands: list[Any], result: Any) -> Any:
        tensors = [each for each in parts_of(operands) if isinstance(each, Tensor)]
        inputs = frozenset().union(*(each.inputs for each in tensors))
        fault = next((each.fault for each in tensors if each.fault), "")
        base = tensors[0] if tensors and any("(" in each for each in op.results) else None
        if not self._interpreter.in_guard:
            self.uses.update(tensors)
            if tensors and self._pure_form(op):
                self.overwritten.append(tensors[0])

        def node(value: Any) -> Any:
            if isinstance(value, Tensor):
                return Tensor(
                    value.shape,
                    value.dtype,
                    value.element,
                    inputs,
                    None,
                    base,
                    value.fault or fault,
                )
            if not isinstance(value, list):
                return value
            made = Results(map(node, value))
            made.written = {
                name: node(each) for name, each in getattr(value, "written", {}).items()
            }
            return made

        return node(result)


class Raises(Exception):
    """A new call of the op in the message raises, and nothing tells that the engine refuses it."""


def _detached(value: Any) -> Any:
    """With no Input in it, as each run of a case has its own."""
    if isinstance(value, Input):
        return Tensor(value.shape, value.dtype, value.element)
    if isinstance(value, list):
        value[:] = map(_detached, value)
    return value


def _can_cast(source: torch.dtype | None, target: torch.dtype | None) -> bool:
    return source is not None and target is not None and torch.can_cast(source, target)
