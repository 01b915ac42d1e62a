"""Runs a rule's pattern backwards, to the most general graph that it matches in one case.

Wherever the pattern leaves a choice, a proof must have every option. So where this is unsure, it
takes too many graphs and never too few. Two sub-patterns are two nodes here: a graph in which they
are one has the values of a graph in which they are equal.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from rewright._check.common.description import (
    NO_DEFAULT,
    Expression,
    OpName,
    Parameter,
    Pattern,
    Rule,
    Variant,
)

from . import dtypes, outline, terms
from .calls import OPTIONAL_FLOAT, signature_of
from .cases import Impossible
from .declarations import Declaration
from .dtypes import NUMBER_KINDS
from .interpreter import Frame, Interpreter
from .primitives import missing
from .terms import Unsupported
from .values import (
    OPAQUE,
    Gap,
    Input,
    Number,
    Open,
    Results,
    Tensor,
    Unexplained,
    is_number,
    read,
    term_of,
)

_ROOT = Parameter("x", "Tensor", 0, False, False, False, False, False)
_WORDS = {
    "approximate": ("none", "tanh"),
    "rounding_mode": ("floor", "trunc"),
    "padding": ("valid", "same"),
}
_FORMATS = (
    torch.contiguous_format,
    torch.preserve_format,
    torch.channels_last,
    torch.channels_last_3d,
)
_PLAIN = {"int": 1, "float": 0.1, "Scalar": 1, "bool": False}
_NUMBERS = tuple(NUMBER_KINDS)


class Site(NamedTuple):
    """The argument, list item or root that a value is being made for."""

    parameter: Parameter = _ROOT
    op: Declaration | None = None
    kinds: Sequence[str] = ()  # empty for any
    is_named: bool = False  # whether the rule can see how the value is written
    is_item: bool = False

    def item(self) -> "Site":
        parameter = replace(self.parameter, is_list=False, optional=False, default=NO_DEFAULT)
        return self._replace(parameter=parameter, kinds=(), is_item=True)


class Step(NamedTuple):
    op: Declaration
    operands: list[Any]
    result: Any


class _Obligation(NamedTuple):
    guard: Expression
    items: list[Frame]  # the locals of the comprehensions that it lies within


class Match:
    """After `build`, `frame` has the rule's variables, and the guards are among the facts."""

    def __init__(self, rule: Rule, interpreter: Interpreter) -> None:
        self._rule = rule
        self._interpreter = interpreter
        self._cases = interpreter.cases
        self._calls = interpreter.calls
        self._names = {slot: name for name, slot in rule.variables.items()}
        self._waiting = [_Obligation(part, []) for part in outline.guards_of(tuple(rule.guards))]
        self._items: list[Frame] = []
        self._taken: tuple[tuple[Pattern, int], ...] = ()  # branches
        self.frame: Frame = {}
        self.roots: list[Any] = []  # None for an optional one that is absent
        self.inputs: list[Input] = []
        self.labels: dict[Any, str] = {}  # the rule's names for open arguments
        self.steps: list[Step] = []

    def build(self) -> None:
        for pattern, is_optional in self._rule.roots:
            if is_optional and self._cases.choose((False, True)):
                self.roots.append(None)
            elif pattern.kind == "each":
                self.roots.append(self._each(pattern, Site(), least=1))
            else:
                self.roots.append(self._make(pattern, Site()))
        self._discharge(is_last=True)

    # ---- Guards ----

    def _discharge(self, is_last: bool = False) -> None:
        """Assumes each guard as soon as its variables are bound, which spares most cases."""
        bindable = outline.bindable(self._rule, self._taken)
        for obligation in list(self._waiting):
            guard, items = obligation
            frame = (
                self.frame
                if not items
                else {k: v for f in (self.frame, *items) for k, v in f.items()}
            )
            if is_last or all(
                slot in frame or slot not in bindable for slot in outline.slots_read(guard)
            ):
                self._waiting = [each for each in self._waiting if each is not obligation]
                self._assume(guard, frame)

    def _assume(self, guard: Expression, frame: Frame) -> None:
        interpreter = self._interpreter
        interpreter.in_guard = True
        try:
            with self._cases.matching(False):
                truth = interpreter.operators.truth(interpreter.evaluate(guard, frame))
        except Unsupported:  # without it, the proof is only of more graphs
            return
        finally:
            interpreter.in_guard = False
        if truth is not OPAQUE:
            self._cases.assume(not isinstance(truth, Gap) and truth)

    # ---- Patterns ----

    def _make(self, pattern: Pattern, site: Site) -> Any:
        match pattern.kind:
            case "any":
                return self._open(site)
            case "variable" | "named" | "let":
                return self._bind(pattern, site)
            case "constant":
                return self._constant(pattern.value, site)
            case "call":
                return self._operand(self._call(pattern), site)
            case "either":
                branch = self._branch(pattern, site)
                if not self._items:
                    self._taken += ((pattern, branch),)
                return self._make(pattern.children[branch], site)
            case "kinded":
                return self._kinded(pattern, site)
            case "guarded":
                value = self._make(pattern.children[0], site)
                parts = outline.guards_of(tuple(pattern.guards))
                self._waiting += [_Obligation(part, list(self._items)) for part in parts]
                self._discharge()
                return value
            case "shared" | "splice":
                return self._make(pattern.children[0], site)
            case "result":
                return self._operand(self._result(pattern), site)
            case "results":
                return self._results(pattern)
            case "list":
                return self._list(pattern, site)
            case "each":
                return self._each(pattern, site)
        raise Unsupported(f"it has a pattern of the kind '{pattern.kind}'")

    def _branch(self, pattern: Pattern, site: Site) -> int:
        if pattern.slot is None:
            is_tensor = signature_of(site.parameter) == signature_of(_ROOT)
            is_tensor &= site.op is None or not site.op.wraps_numbers
            return self._cases.choose(
                outline.branches(self._rule, pattern) if is_tensor else (0, 1)
            )
        if pattern.slot not in self.frame:
            self.frame[pattern.slot] = self._cases.choose((0, 1))
        return int(self.frame[pattern.slot])

    def _bind(self, pattern: Pattern, site: Site) -> Any:
        assert pattern.slot is not None
        if pattern.slot in self.frame:
            if pattern.kind == "named":
                raise Unsupported("it gives one name to two patterns")
            return self._again(self.frame[pattern.slot], site)
        site = site._replace(is_named=True)
        value = self._make(pattern.children[0], site) if pattern.children else self._open(site)
        if pattern.slot in self.frame:
            raise Unsupported("it gives one name to two patterns")
        self.frame[pattern.slot] = value
        if type(value) is Open:
            value.has_name = True
        if type(value) is Open and pattern.slot in self._names:
            self.labels.setdefault(value, self._names[pattern.slot])
        if site.parameter.kind in (
            "Tensor",
            "any",
        ):  # what an op requires of other arguments prunes sooner
            self._discharge()
        return value

    def _again(self, value: Any, site: Site) -> Any:
        """A name that is repeated matches an equal value, and 2 is equal to 2.0."""
        parameter = site.parameter
        if (
            type(value) is Open
            and value.kind == signature_of(parameter)
            and parameter.kind not in ("Scalar", "Tensor")
        ):
            return value
        value = read(value)
        if (
            isinstance(value, list)
            and len(value) == 1
            and parameter.kind == "int"
            and not parameter.is_list
        ):
            return value[0]
        if not is_number(value) or isinstance(value, bool):
            return value
        if isinstance(value, Number) and self._cases.decide(dtypes.same(value.kind, torch.bool)):
            return value
        if parameter.kind == "int":
            return self._interpreter.operators.whole(Number(term_of(value), NUMBER_KINDS["float"]))
        if parameter.kind not in ("Scalar", "Tensor"):
            return value
        literal = value.literal if isinstance(value, Number) else None
        return Number(term_of(value), self._kind(("int", "float")), literal)

    def _constant(self, value: Any, site: Site) -> Any:
        parameter = site.parameter
        if isinstance(value, list | tuple):
            self._interpreter.notice("rank", len(value), 0)
            return [self._constant(item, site.item()) for item in value]
        if type(value) not in (int, float):
            return value
        if parameter.is_dim and type(value) is int:
            self._interpreter.notice("rank", value, value >= 0)
        if not float(value).is_integer() or repr(value) == "-0.0":
            return value
        if parameter.kind == "int":
            return int(value)
        if parameter.kind not in ("Scalar", "Tensor") or value == parameter.default:
            return value
        return Number(int(value), self._kind(("int", "float")), value)

    def _kinded(self, pattern: Pattern, site: Site) -> Any:
        kinds = [kind for kind in pattern.kinds if not site.kinds or kind in site.kinds]
        is_tensor = site.op and site.parameter.kind == "Tensor" and not site.parameter.is_list
        if is_tensor and site.op and not site.op.wraps_numbers and "Tensor" not in kinds:
            raise Impossible
        value = self._make(pattern.children[0], site._replace(kinds=kinds or ["nothing"]))
        is_fresh = type(value) is Open and value.kind[-1] == tuple(kinds)
        answer = is_fresh or self._interpreter.operators.has_kind(read(value), pattern.kinds)
        if not isinstance(answer, Gap):
            self._cases.assume(answer)
        return value

    def _list(self, pattern: Pattern, site: Site) -> Any:
        items: list[Any] = []
        if site.parameter.kind != "Tensor":
            self._interpreter.notice("rank", len(pattern.children), 0)
        for child in pattern.children:
            if child.kind == "splice":
                parameter = replace(site.parameter, is_list=True, optional=False, length=0)
                items += self._sequence(
                    self._make(child, site._replace(parameter=parameter, kinds=()))
                )
            else:
                items.append(self._make(child, site.item()))
        return items

    def _sequence(self, value: Any) -> list[Any]:
        value = read(value)
        if isinstance(value, Unexplained):
            raise Unsupported(f"{value.op.title} has no meaning")
        if value is OPAQUE:
            raise Unsupported("it takes a list of values that proofs do not follow")
        if not isinstance(value, list):
            raise Impossible
        return value

    def _each(self, pattern: Pattern, site: Site, least: int = 0) -> Any:
        given = {
            target: self._sequence(self._make(collection, Site(replace(_ROOT, is_list=True))))
            for target, collection in zip(pattern.targets, pattern.collections, strict=True)
            if collection.kind not in ("variable", "any") or collection.slot in self.frame
        }
        lengths = {len(values) for values in given.values()}
        if len(lengths) > 1:
            raise Impossible
        is_tensors = site.parameter.kind == "Tensor"
        count = (
            lengths.pop()
            if lengths
            else (self._cases.choose_length if is_tensors else self._cases.choose_rank)(least)
        )
        made, frames = [], []
        for place in range(count):
            self._items.append({})
            self.frame.update({target: values[place] for target, values in given.items()})
            made.append(self._make(pattern.children[0], site.item()))
            frames.append(self._items.pop())
            for slot in {*pattern.locals, *pattern.targets}:
                value = self.frame.pop(slot, None)
                if slot in outline.bindable(self._rule, ()):
                    frames[-1][slot] = value
            self._discharge()
        for target, collection in zip(pattern.targets, pattern.collections, strict=True):
            if target not in given and collection.slot is not None:
                self.frame[collection.slot] = [frame[target] for frame in frames]
        self._discharge()
        return made

    def _whole_call(self, pattern: Pattern) -> Any:
        return read(self._make(pattern.children[0], Site(replace(_ROOT, kind="any"))))

    def _results(self, pattern: Pattern) -> Any:
        return list(self._sequence(self._whole_call(pattern)))

    def _result(self, pattern: Pattern) -> Any:
        whole = self._whole_call(pattern)
        if pattern.written and isinstance(whole, Tensor):
            return whole  # an op that works in place gives its argument
        results = self._sequence(whole)
        if pattern.written:
            assert isinstance(results, Results)
            return results.written[pattern.written]
        assert pattern.index is not None
        if pattern.index.kind == "constant":
            index = pattern.index.value
            self._interpreter.notice("length", index, index >= 0)
        elif pattern.index.slot in self.frame:
            index = read(self.frame[pattern.index.slot])
        else:
            index = self._cases.choose(range(len(results)))
            if pattern.index.slot is not None:
                self.frame[pattern.index.slot] = index
        place = self._interpreter.operators.position(index, len(results))
        if isinstance(place, Gap):
            raise Impossible
        return results[place]

    def _operand(self, value: Any, site: Site) -> Any:
        """As an operand, a call that writes and has one result stands for that result."""
        is_one = site.parameter.kind == "Tensor" and not site.parameter.is_list and site.op
        if is_one and isinstance(value, Results) and value.written and len(value) == 1:
            return value[0]
        if (
            site.op
            and site.parameter.kind not in ("Tensor", "any")
            and isinstance(value, Unexplained)
        ):
            raise Unsupported(f"{value.op.title} has no meaning")
        return value

    def _call(self, pattern: Pattern) -> Any:
        families = outline.distinct(pattern)
        if pattern.op_slot in self.frame:
            wanted = self.frame[pattern.op_slot].name.partition(".")[0]
            families = [family for family in families if family[0].op.family == wanted]
        variant = self._cases.choose(self._cases.choose(families))
        op = self._calls.declaration(variant.op.name)
        if pattern.op_slot is not None:
            self.frame.setdefault(pattern.op_slot, OpName(op.family))
        given = self._rest(pattern, variant, op)
        for parameter in op.parameters:
            if parameter.name not in given:
                site = Site(parameter, op)
                value = self._make(variant.operands[parameter.name], site)
                if not self._fits(op, parameter, value):
                    raise Impossible
                given[parameter.name] = self._calls.normalized(parameter, value)
        operands = [given[parameter.name] for parameter in op.parameters]
        if op.wraps_numbers and not any(
            isinstance(read(each), Tensor | Unexplained) for each in operands[:2]
        ):
            raise Impossible  # that is arithmetic on sizes
        result = self._calls.apply(op, operands)
        if op.family == "python::index" and isinstance(result, Tensor):
            result = self._perhaps_gathered(*map(read, operands)) or result
        self.steps.append(Step(op, operands, result))
        for number, items in self._cases.noted("spread"):
            if not self._cases.opens[number].is_read:
                self._cases.opens[number].value = items
        self._discharge()
        return result

    def _perhaps_gathered(self, x: Tensor, index: Any) -> Tensor | None:
        """`[i, j]` matches the tuple in `x[i, j]`, and also the list in `x[[i, j]]`."""
        is_ambiguous = isinstance(index, list) and all(is_number(each) for each in index)
        if not is_ambiguous or self._cases.choose((True, False)):
            return None
        return Tensor((len(index), *x.shape[1:]), x.dtype, missing("it may index by a list"))

    def _fits(self, op: Declaration, parameter: Parameter, value: Any) -> bool:
        is_own = type(value) is Open and value.kind[:4] == signature_of(parameter)
        if is_own and parameter.kind != "Tensor":
            return True
        if is_own and not op.wraps_numbers and value.kind[-1] != "may be a number":
            return True
        value = read(value)
        items = [*map(read, value)] if isinstance(value, list) else [value]
        if any(isinstance(each, Unexplained) or each is OPAQUE for each in items):
            return True
        if parameter.is_list and (None in items or (parameter.kind == "int" and is_number(value))):
            return value is not None or parameter.optional
        return self._calls.accepts(op, parameter, value)

    def _rest(self, pattern: Pattern, variant: Variant, op: Declaration) -> dict[str, Any]:
        """The arguments that `...`, `*rest` and `**rest` stand for."""
        left = [each for each in op.parameters if each.name not in variant.operands]
        star, keywords = outline.rest_slots(pattern)
        by_position = [each for each in left if star is not None and not each.keyword_only]
        by_name = [each for each in left if each not in by_position]
        given: dict[str, Any] = {}
        for slot, parameters in ((star, by_position), (keywords, by_name)):
            names = [each.name for each in parameters]
            if slot in self.frame:
                held = self.frame[slot]
                if len(held) != len(names) or (isinstance(held, dict) and list(held) != names):
                    raise Impossible
                values = held.values() if isinstance(held, dict) else held
                given |= {
                    p.name: self._again(v, Site(p, op))
                    for p, v in zip(parameters, values, strict=True)
                }
                continue
            made = {p.name: self._open(Site(p, op, is_named=slot is not None)) for p in parameters}
            given |= made
            if slot is not None:
                self.frame[slot] = list(made.values()) if parameters is by_position else made
        return given

    # ---- What the pattern leaves open ----

    def _open(self, site: Site) -> Open:
        parameter = site.parameter
        plain = parameter.default
        if plain is NO_DEFAULT:
            plain = None if parameter.optional else _PLAIN.get(parameter.kind)
        kind = signature_of(parameter)
        if site.kinds:
            kind = (*kind, tuple(site.kinds))
        if site.op and site.op.wraps_numbers and parameter.kind == "Tensor" and not site.kinds:
            kind = (*kind, "may be a number")
        is_float = kind == OPTIONAL_FLOAT
        made: Open = Open(
            self._cases, lambda: self._float(made) if is_float else self._fresh(site), kind, plain
        )
        return made

    def _float(self, argument: Open) -> Number | None:
        is_none, value = argument.as_float
        if self._cases.choose((True, False)):
            self._cases.assume(is_none)
            return None
        self._cases.assume(terms.negation(is_none))
        return Number(value, self._kind(("float", "int")))

    def _kind(self, words: Sequence[str]) -> Any:
        return self._cases.open_choice(self._cases.name(), [NUMBER_KINDS[word] for word in words])

    def _fresh(self, site: Site) -> Any:
        parameter, cases = site.parameter, self._cases
        if parameter.optional and not site.kinds and cases.choose((True, False)):
            return None
        if parameter.is_list:
            return self._fresh_list(site)
        numbers = [word for word in _NUMBERS if not site.kinds or word in site.kinds]
        if parameter.kind == "Tensor":
            takes_numbers = site.op and site.op.wraps_numbers and not parameter.written
            options = [True] * (not site.kinds or "Tensor" in site.kinds)
            options += [False] * bool(takes_numbers and numbers)
            return self._tensor() if cases.choose(options) else self._number(numbers)
        if parameter.kind == "any" and site.kinds:
            if "Tensor" in site.kinds:
                return self._tensor()
            if numbers:
                return self._number(numbers)
        if site.kinds and parameter.kind in ("Scalar", "float", "int", "bool"):
            allowed = {"Scalar": _NUMBERS, "float": ("int", "float")}.get(
                parameter.kind, [parameter.kind]
            )
            numbers = [word for word in numbers if word in allowed]
            if not numbers:
                raise Impossible
        return self._argument(site, numbers)

    def _argument(self, site: Site, numbers: list[str]) -> Any:
        parameter, cases = site.parameter, self._cases
        match parameter.kind:
            case "Scalar":
                return self._number(numbers)
            case "float":
                return self._number([word for word in numbers if word != "bool"])
            case "int":
                # Where the rule cannot see a -1, the size that it stands for does as well.
                is_size = parameter.name in ("shape", "size") and not site.is_named
                sort = "size" if is_size and site.op and not site.op.is_custom else "int"
                return terms.variable(cases.name(), "dim" if parameter.is_dim else sort)
            case "bool":
                return cases.choose((False, True))
            case "dtype":
                return cases.open_choice(cases.name())
            case "memory_format":
                return cases.choose(_FORMATS)
            case "str" if parameter.name in _WORDS and site.op and not site.op.is_custom:
                return cases.choose(_WORDS[parameter.name])
            case "any" if site.op and site.op.family == "python::index" and site.is_item:
                return self._index_item(site.op)
        return OPAQUE

    def _index_item(self, op: Declaration) -> Any:
        """An item that gathers makes the verdict unknown, unless a guard rules it out."""
        if not self._cases.choose((True, False)):
            other = Unexplained(op, [])
            return self._cases.choose((None, Ellipsis, self._number(["int"]), other))
        bounds = [
            self._cases.choose((None, terms.variable(self._cases.name(), "int"))) for _ in range(3)
        ]
        return slice(*bounds)

    def _fresh_list(self, site: Site) -> Any:
        parameter = site.parameter
        if site.kinds and not {"list", "tuple"}.intersection(site.kinds):
            raise Impossible  # one number for a list has become a list by now
        if parameter.kind == "Tensor":
            return [self._tensor() for _ in range(self._cases.choose_length())]
        if self._cases.lengths:
            count = self._cases.choose(
                self._cases.lengths[-1:] if parameter.length > 1 else self._cases.lengths
            )
        elif parameter.length > 1:  # one item is repeated, and for some ops none means a default
            count = self._cases.choose((parameter.length, 0))
        else:
            count = self._cases.choose_rank()
        item = site.item()
        if parameter.kind == "any":
            return [self._open(item) for _ in range(count)]
        return [self._fresh(item) for _ in range(count)]

    def _number(self, words: Sequence[str]) -> Any:
        if list(words) == ["int"]:
            return terms.variable(self._cases.name(), "int")
        return Number(terms.variable(self._cases.name(), "real"), self._kind(words))

    def _tensor(self) -> Tensor:
        cases = self._cases
        name = cases.name()
        rank = cases.open_choice(name, range(cases.bounds.rank + 1))

        def sizes() -> tuple[terms.Term, ...]:
            dims = range(cases.reaching(cases.pick(rank)))
            return tuple(terms.variable((name, dim), "size") for dim in dims)

        made = Input(name, cases.open_choice(name), rank, Open(cases, sizes, None, ()))
        self.inputs.append(made)
        return made
