"""Makes the example that a rule's pattern and a set of choices stand for."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from rewright._check.common.choices import Choices, Term, constant_term, listed
from rewright._check.common.description import (
    NO_DEFAULT,
    Alternative,
    Expression,
    Op,
    OpName,
    Parameter,
    Pattern,
    Rule,
    Variant,
)
from rewright._check.common.devices import CPU
from rewright._check.common.example import LAYOUTS, Call, Input, Node, Unavailable, blank, find_op

from .arguments import RESHAPES, Arguments, Proposal, is_outgrown
from .attributes import has_kind
from .draft import Draft, Frame, Misfit, Obligation
from .shapes import DTYPES, Site, Theme, Want, is_index, tensor_of, vary_shape

_CAST = "prims::convert_element_type.default"
_DIVISION = "aten::div.Tensor"
TENSOR = Parameter("x", "Tensor", 0, False, False, False, False, False)


class Position(NamedTuple):
    """The argument, list item or root that a value is being made for, and what would fit there."""

    key: str
    site: Site | None = None
    parameter: Parameter = TENSOR
    want: Want = Want()
    kinds: Sequence[str] = ()  # empty for any
    name: str = "x"

    def item(self, index: int) -> "Position":
        parameter = replace(self.parameter, is_list=False, optional=False, default=NO_DEFAULT)
        return self._replace(key=f"{self.key}[{index}]", parameter=parameter, kinds=())


class Builder(Draft):
    """Runs a pattern backwards: it makes one graph that the pattern matches.

    It walks the pattern from the roots, takes each open decision from the Choices, and runs each
    call on real tensors. With a `focus`, it takes the branches that lead to that alternative.
    `wishes` say of some slots whether they are to be bound, and it takes branches that suit them.
    """

    def __init__(
        self,
        rule: Rule,
        arguments: Arguments,
        choices: Choices,
        focus: Alternative | None,
        hardware: torch.device,
        wishes: Mapping[int, bool],
    ) -> None:
        super().__init__(rule, choices, hardware)
        self._arguments = arguments
        self._theme = Theme(choices)
        self._focus = focus
        self._wishes = wishes
        self._names = {slot: name for name, slot in rule.variables.items()}
        self._item = ""  # tells apart the keys of the items of comprehensions
        self._locals: list[Frame] = []

    def build(self) -> None:
        """Raises Misfit. What was made until then stays."""
        roots: list[Term] = []
        for pattern, is_optional in self.rule.roots:
            key = f"{pattern.number}.absent"
            if is_optional and not self._leads_to_focus(pattern) and self.choices.pick(key, (0, 1)):
                continue
            position = Position(f"root{pattern.number}")
            if pattern.kind == "each":
                position = position._replace(parameter=replace(TENSOR, is_list=True))
            roots.append(self._make(pattern, position))
        self.is_whole = True
        self.expose(roots)

    def _leads_to_focus(self, pattern: Pattern) -> bool:
        return self._focus is not None and self._focus.pattern in pattern.beneath

    def _make(self, pattern: Pattern, position: Position) -> Term:
        if pattern.kind in ("variable", "named", "let"):
            return self._bind(pattern, position)
        match pattern.kind:
            case "constant":
                return self._constant(pattern, position)
            case "call":
                return self._call(pattern, position)
            case "either":
                return self._either(pattern, position)
            case "kinded":
                term = self._make(pattern.children[0], position._replace(kinds=pattern.kinds))
                if not has_kind(term.value, pattern.kinds):
                    raise Misfit("a value is of the wrong kind", term)
                return term
            case "guarded":
                term = self._make(pattern.children[0], position)
                self._oblige(pattern.guards)
                return term
            case "shared" | "splice":
                return self._make(pattern.children[0], position)
            case "result":
                return self._result(pattern, position)
            case "results":
                whole = self._make(pattern.children[0], position.item(0))
                return Term(self.results(whole), [whole])
            case "list":
                return self._list(pattern, position)
            case "each":
                return self._each(pattern, position)
        return self._fresh(position)

    def _oblige(self, guards: list[Expression]) -> None:
        self.obligations += [Obligation(guard, list(self._locals)) for guard in guards]

    def _bind(self, pattern: Pattern, position: Position) -> Term:
        assert pattern.slot is not None
        if pattern.slot not in self.frame:
            if pattern.slot in self._names:
                position = position._replace(name=self._names[pattern.slot])
            if pattern.children:
                self.frame[pattern.slot] = self._make(pattern.children[0], position)
            else:
                key = f"${pattern.slot}{self._item}"
                self.frame[pattern.slot] = self._fresh(position._replace(key=key))
        return self.frame[pattern.slot]

    def _constant(self, pattern: Pattern, position: Position) -> Term:
        value, parameter = pattern.value, position.parameter
        is_number = parameter.kind in ("Scalar", "Tensor") and type(value) in (int, float)
        if is_number and value != parameter.default and abs(value) < 1e9 and value == int(value):
            twin = float(value) if isinstance(value, int) else int(value)
            return Term(self.choices.pick(position.key, (value, twin), 0.15, 0.5), [position.key])
        if parameter.kind == "int" and isinstance(value, float) and value.is_integer():
            value = int(value)
        return constant_term([value] if parameter.is_list and type(value) is int else value)

    def _either(self, pattern: Pattern, position: Position) -> Term:
        key = f"{pattern.number if pattern.slot is None else -pattern.slot - 1}.branch{self._item}"
        leading = [i for i, child in enumerate(pattern.children) if self._leads_to_focus(child)]
        if self._focus and self._focus.pattern is pattern:
            self.choices.pin(key, self._focus.branch)
        elif len(leading) == 1:
            self.choices.pin(key, leading[0])
        elif len(suiting := self._suiting_branches(pattern)) == 1:
            self.choices.pin(key, suiting[0])
        smaller_first = sorted((0, 1), key=lambda i: pattern.children[i].fewest_calls)
        branch = self.choices.pick(key, smaller_first, odds=0.4, worth=2)
        self.example.alternatives.add(Alternative(pattern, branch))
        self.branches[key], self.forks[key] = branch, pattern
        try:
            term = self._make(pattern.children[branch], position)
        except Misfit as misfit:
            if misfit.call not in pattern.unavoidable:
                misfit.blame = Term(None, [misfit.blame, key])
            raise
        return Term(term.value, [term, key], term.setter)

    def _suiting_branches(self, fork: Pattern) -> list[int]:
        """An earlier wish outranks a later one."""
        branches = [0, 1]
        for slot, is_wanted in self._wishes.items():
            if slot in fork.slots and slot not in self.frame:
                suiting = [i for i in branches if _may_suit(fork.children[i], slot, is_wanted)]
                branches = suiting or branches
        return branches

    def _result(self, pattern: Pattern, position: Position) -> Term:
        whole = self._make(pattern.children[0], position._replace(kinds=()))
        if pattern.written:
            return self.written(whole, pattern.written)
        count = len(self.results(whole, make=False))
        assert pattern.index is not None
        if pattern.index.kind == "constant":
            index = Term(pattern.index.value)
        elif pattern.index.slot is not None and pattern.index.slot in self.frame:
            index = self.frame[pattern.index.slot]
        else:
            key = f"{pattern.number}.index{self._item}"
            index = self.choices.term(key, self.choices.pick(key, range(max(count, 1)), odds=1))
            if pattern.index.slot is not None:
                self.frame[pattern.index.slot] = index
        if not isinstance(index.value, int) or not -count <= index.value < count:
            raise Misfit("the op has no such result", Term(None, [index, whole]))
        return Term(self.example.result(whole.value, index.value % count), [whole, index])

    def _list(self, pattern: Pattern, position: Position) -> Term:
        made: dict[int, list[Term]] = {}
        for i, child in sorted(enumerate(pattern.children), key=lambda item: -item[1].calls):
            if child.kind == "splice":
                made[i] = _items(
                    self._make(child, position._replace(key=f"{position.key}*", kinds=["splice"]))
                )
            else:
                made[i] = [self._make(child, position.item(i))]
            position = _like(position, made[i])
        items = [item for i in sorted(made) for item in made[i]]
        return Term(items, items)

    def _each(self, pattern: Pattern, position: Position) -> Term:
        given = {
            target: _items(self._make(collection, position))
            for target, collection in zip(pattern.targets, pattern.collections, strict=True)
            if collection.calls or collection.slot in self.frame
        }
        key = f"{pattern.number}.count{self._item}"
        count = min(map(len, given.values())) if given else self._count(key, position)
        outer, items, frames = self._item, [], []
        for i in range(count):
            own: Frame = {}
            self._locals.append(own)
            self._item = f"{outer}#{i}"
            self.frame.update({target: values[i] for target, values in given.items()})
            items.append(self._make(pattern.children[0], position.item(i)))
            own.update({s: self.frame.pop(s) for s in pattern.locals if s in self.frame})
            frames.append(self._locals.pop())
            position = _like(position, items) if position.site else position
        self._item = outer
        for target, collection in zip(pattern.targets, pattern.collections, strict=True):
            if target not in given and collection.slot is not None:
                values = [frame.get(target, Term(None)) for frame in frames]
                self.frame[collection.slot] = self._counted(key, values)
        return self._counted(key, items)

    def _call(self, pattern: Pattern, position: Position) -> Term:
        key = f"{pattern.number}{self._item}"
        variant = self._variant(pattern, key)
        keys = [f"{key}.op", f"{key}.overload"]
        site = Site(variant.op, key, position.want, keys=keys, earlier=self.example.nodes)
        wants: dict[str, Want] = {}
        leader = self.choices.pins.get(f"{key}.leader")
        for parameter in sorted(
            variant.op.parameters, key=lambda p: self._turn(variant, p, leader)
        ):
            name, operand = parameter.name, variant.operands.get(parameter.name)
            if parameter.kind == "Tensor":
                wants[name] = self._theme.operand(site, parameter)
            place = Position(f"{key}.{name}", site, parameter, wants.get(name, Want()))
            place = place._replace(name=position.name if name == "self" else name)
            site.given[name] = self._make(operand, place) if operand else self._fresh(place)
        term = Term(None, [*reversed(site.given.values()), *site.keys])
        values = {name: given.bare() for name, given in site.given.items()}
        try:
            term.value = self._add(_overload_for(pattern, variant.op, values), values)
        except Unavailable:
            raise
        except Exception as cause:
            guesses = [(site.given[name], want) for name, want in wants.items()]
            own = [
                key
                for key in self.choices.pins
                if key.startswith(f"{site.key}.")
                and key.count(".") == 1
                and key.partition(".")[2] in site.given
            ]
            misfit = Misfit(f"{variant.op.title}: {cause}", term, pattern, guesses, own)
            misfit.leaders = [
                (f"{key}.leader", name)
                for name in wants
                if name != leader and self._has_pinned_shape(site.given[name])
            ]
            raise misfit from None
        term.value.terms = site.given
        self.calls.add(pattern)
        if RESHAPES.fullmatch(variant.op.word):
            nearest = (key for given in site.given.values() for key in given.keys()[:1])
            shape = list(term.value.value.shape)
            self.reshapes |= {key: shape for key in nearest if key in self.arguments}
        return term

    def _has_pinned_shape(self, operand: Term) -> bool:
        return any(key.endswith(".shape") and key in self.choices.pins for key in operand.keys())  # noqa: SIM118

    def _variant(self, pattern: Pattern, key: str) -> Variant:
        if self._focus and self._focus.pattern is pattern:
            self.choices.pin(f"{key}.op", self._focus.branch)
        branch = self.choices.pick(f"{key}.op", range(len(pattern.families)), odds=1, worth=2)
        if pattern.op_slot is not None:
            names = [family[0].op.family for family in pattern.families]
            chosen = self.frame.setdefault(
                pattern.op_slot, Term(OpName(names[branch]), [f"{key}.op"])
            )
            branch = names.index(chosen.value.name) if chosen.value.name in names else branch
        self.example.alternatives.add(Alternative(pattern, branch))
        family = pattern.families[branch]
        variants = [variant for variant in family if _takes_its_numbers(variant)] or family
        return self.choices.pick(f"{key}.overload", variants, odds=0.3, worth=2)

    def _turn(self, variant: Variant, parameter: Parameter, leader: str | None) -> tuple[int, int]:
        """What is more constrained comes first, so that the rest can be made to fit it."""
        operand = variant.operands.get(parameter.name)
        if operand and all(part.kind in ("constant", "list") for part in operand.beneath):
            return 0, 0
        if parameter.kind not in ("Tensor", "any"):
            return 3, not parameter.is_dim
        if operand and operand.slot in self.frame and operand.kind != "either":
            return 1, 0
        if parameter.name == leader:
            return 1, 1
        if parameter.written and parameter.name.startswith(("result", "out")):
            return 2, 1  # a buffer tells nothing of the inputs
        return 2, -operand.calls if operand else 0

    def _add(self, op: Op, values: dict[str, Any]) -> Call:
        if op.wraps_numbers and not any(isinstance(value, Node) for value in values.values()):
            raise ValueError("no operand is a tensor")
        target = find_op(op.name)
        if op.name == _CAST and self.example.stage == "pre_grad":
            target = torch.ops.aten.to.dtype  # autograd does not run through a prim
        if op.name == _DIVISION and self.example.stage == "pre_grad" and values["self"] == 1:
            target = operator.truediv  # as Dynamo has it: a product, unlike the op for infinities
        if op.family == "python::index" and isinstance(values["index"], list):
            values = values | {"index": tuple(values["index"])}  # as `x[a, b]` has them
        if op.needs_wrapper:
            return self.add_wrapped(op, target, values)
        return self.example.add_call(target, *_spell(op, values))

    # The leaves: inputs and arguments that the pattern leaves open.

    def _count(self, key: str, position: Position) -> int:
        options = (1, 0, 2, 2) if "splice" in position.kinds else (2, 1, 3, 3, 4)
        return min(self.choices.pick(key, options, odds=0.5, worth=2), 16)

    def _counted(self, key: str, items: list[Term]) -> Term:
        return Term(items, [key, *items], lambda wanted: self.choices.pin(key, len(wanted)))

    def _fresh(self, position: Position) -> Term:
        parameter, kinds = position.parameter, [kind for kind in position.kinds if kind != "splice"]
        if parameter.kind == "any" and "splice" in position.kinds:
            key = f"{position.key}.count"
            keys = [position.item(i).key for i in range(self._count(key, position))]
            item = self._arguments.index_item()
            items = [_argument_term(self.choices, k, self._decide(k, item, 4)) for k in keys]
            return self._counted(key, items)
        if parameter.kind != "Tensor" and not (parameter.kind == "any" and kinds == ["Tensor"]):
            return self._argument(position, kinds)
        if parameter.is_list:
            key = f"{position.key}.count"
            items = [self._tensor(position.item(i)) for i in range(self._count(key, position))]
            return self._counted(key, items)
        key = f"{position.key}.sort"
        sorts = ["Tensor"]
        if parameter.optional and not kinds:
            sorts.append("None")
        if position.site and position.site.op.wraps_numbers and not kinds:
            sorts.append("number")
        if kinds and "Tensor" not in kinds:
            sorts = ["number"]
        sort = self.choices.pick(key, sorts, odds=0.5 if parameter.optional else 0.25, worth=2)
        if sort == "None":
            return Term(None, [key])
        if sort == "number":
            value = self._decide(position.key, self._arguments.number(kinds or ("int", "float")), 4)
            return self.choices.term(position.key, value, [key])
        term = self._tensor(position)
        return Term(term.value, [term, key]) if len(sorts) > 1 else term

    def _argument(self, position: Position, kinds: list[str]) -> Term:
        assert position.site is not None
        parameter = position.parameter
        if parameter.kind in ("Scalar", "any") and {"int", "float", "bool"}.issuperset(
            kinds or [""]
        ):
            proposal = self._arguments.number(kinds)
        else:
            # A new tensor whose device is left out would be on the CPU.
            is_placed = parameter.kind == "device" and self.example.runs_on != CPU
            needed = bool(position.kinds) or is_placed
            proposal = self._arguments.propose(position.site, parameter, self._theme, needed)
        worth = {"bool": 2, "device": 0.1, "layout": 0.1, "object": 0.1}.get(parameter.kind, 4)
        if is_outgrown(position.site, self.choices.pins.get(position.key)):
            self.choices.make_plain(position.key)
        if parameter.kind == "dtype":
            self.dtype_arguments.append(position.key)
        value = self._decide(position.key, proposal, worth)
        return _argument_term(self.choices, position.key, value)

    def _decide(self, key: str, proposal: Proposal, worth: float) -> Any:
        value = self.choices.decide(key, *proposal, worth)
        if worth >= 1 and key not in self.dtype_arguments:
            self.arguments[key] = self.decisions[key]
        return value

    def _tensor(self, position: Position) -> Term:
        key, choices, theme = position.key, self.choices, self._theme
        inputs = [node for node in self.example.nodes if isinstance(node, Input)]
        is_twin = choices.pick(f"{key}.twin", (False, bool(inputs)), odds=0.04, worth=0.4)
        if is_twin:
            twin = self.twins[key] = inputs[-1]
            return Term(twin, [f"{key}.twin", *twin.terms.values()])
        guess = theme.shape if position.want.shape is None else position.want.shape
        others = [theme.shape, *(list(node.value.shape) for node in inputs)]
        shape = choices.decide(
            f"{key}.shape", guess, lambda r: vary_shape(r, guess, others), 0.3, 4
        )
        dtype = choices.pick(f"{key}.dtype", (position.want.dtype or theme.dtype, *DTYPES), 0.2, 3)
        layout = choices.pick(f"{key}.layout", LAYOUTS, odds=0.25)
        terms = {
            "shape": choices.term(f"{key}.shape", shape),
            "dtype": choices.term(f"{key}.dtype", dtype),
            "layout": choices.term(f"{key}.layout", layout),
        }
        if position.want.shape is None and choices.is_plain(f"{key}.shape"):
            terms["rank"] = choices.term("theme.rank", theme.rank)
        if position.want.dtype in (None, theme.dtype) and choices.is_plain(f"{key}.dtype"):
            terms["theme"] = choices.term("theme.dtype", theme.dtype)
        bound = _bound(position)
        try:
            value = blank(shape, dtype, layout, int(bound is None))
        except (RuntimeError, ValueError, TypeError) as cause:
            raise Misfit(str(cause), Term(None, terms.values())) from None
        node = self.add_input(key, position.name, value, bound=bound, terms=terms)
        term = Term(node, [*terms.values(), f"{key}.twin", *theme.keys])
        return self.with_known_elements(key, term) if self.rule.asks_for_elements else term


def _argument_term(choices: Choices, key: str, value: Any) -> Term:
    return (
        listed(value, choices.term(key, value))
        if isinstance(value, list)
        else choices.term(key, value)
    )


def _may_suit(pattern: Pattern, slot: int, is_wanted: bool) -> bool:
    return slot in pattern.slots if is_wanted else slot not in pattern.sure_slots


def _bound(position: Position) -> int | None:
    if position.site is None or not is_index(position.site.op, position.parameter):
        return None
    lead = position.site.lead()
    return max(min(() if lead is None else lead.shape, default=2), 1)


def _takes_its_numbers(variant: Variant) -> bool:
    """False if the pattern has a number where this overload needs a tensor."""
    tensors = (variant.operands.get(p.name) for p in variant.op.parameters if p.kind == "Tensor")
    return variant.op.wraps_numbers or not any(each and _is_number(each) for each in tensors)


def _is_number(operand: Pattern) -> bool:
    if operand.kind == "kinded":
        return "Tensor" not in operand.kinds
    return operand.kind == "constant" and type(operand.value) in (int, float)


def _overload_for(pattern: Pattern, op: Op, values: dict[str, Any]) -> Op:
    """An operand may have come out a number where the chosen overload needs a tensor, or the other
    way round. Then a sibling that takes it stands in."""

    def takes(overload: Op) -> bool:
        tensors = {p.name for p in overload.parameters if p.kind == "Tensor"}
        scalars = {p.name for p in overload.parameters if p.kind == "Scalar"}
        if any(isinstance(values[name], Node) for name in scalars):
            return False
        return overload.wraps_numbers or not any(
            isinstance(values[n], int | float) for n in tensors
        )

    siblings = (
        each.op
        for each in pattern.variants
        if each.op.family == op.family and {p.name for p in each.op.parameters} == values.keys()
    )
    return op if takes(op) else next(filter(takes, siblings), op)


def _spell(op: Op, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Args and kwargs, without those that have their default values."""
    given = [
        p
        for p in op.parameters
        if p.default is NO_DEFAULT or repr(values[p.name]) != repr(p.default)
    ]
    count = max((op.parameters.index(p) + 1 for p in given if not p.keyword_only), default=0)
    args = [values[parameter.name] for parameter in op.parameters[:count]]
    return args, {p.name: values[p.name] for p in given if p.keyword_only}


def _items(term: Term) -> list[Term]:
    if not isinstance(term.value, list):
        raise Misfit("a value is no list", term)
    return [Term(item.value, [item, term], item.setter) for item in term.value]


def _like(position: Position, items: list[Term]) -> Position:
    """The next items of a list are like its first."""
    first = tensor_of(Term(items))
    return (
        position if first is None else position._replace(want=Want(list(first.shape), first.dtype))
    )
