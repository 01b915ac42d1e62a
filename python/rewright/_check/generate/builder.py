"""Makes the example that a rule's pattern and a set of choices stand for."""

from dataclasses import replace
from typing import Any

import torch

from rewright._check.common.choices import Choices, Term, constant_term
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
from rewright._check.common.example import Call, Node, Unavailable, find_op

from .arguments import RESHAPES, Arguments
from .attributes import has_kind
from .draft import Frame, Misfit, Obligation
from .leaves import TENSOR, Leaves, Spot
from .shapes import Site, Want, tensor_of

_CAST = "prims::convert_element_type.default"


class Builder(Leaves):
    """For one example. With a `focus`, it takes the branches that lead to that alternative."""

    def __init__(
        self, rule: Rule, arguments: Arguments, choices: Choices, focus: Alternative | None
    ) -> None:
        super().__init__(rule, arguments, choices)
        self._focus = focus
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
            spot = Spot(f"root{pattern.number}")
            if pattern.kind == "each":
                spot = spot._replace(parameter=replace(TENSOR, is_list=True))
            roots.append(self._make(pattern, spot))
        self.is_whole = True
        self.expose(roots)

    def _leads_to_focus(self, pattern: Pattern) -> bool:
        return self._focus is not None and self._focus.pattern in pattern.beneath

    def _make(self, pattern: Pattern, spot: Spot) -> Term:
        if pattern.kind in ("variable", "named", "let"):
            return self._bind(pattern, spot)
        match pattern.kind:
            case "constant":
                return self._constant(pattern, spot)
            case "call":
                return self._call(pattern, spot)
            case "either":
                return self._either(pattern, spot)
            case "kinded":
                term = self._make(pattern.children[0], spot._replace(kinds=pattern.kinds))
                if not has_kind(term.value, pattern.kinds):
                    raise Misfit("a value is of the wrong kind", term)
                return term
            case "guarded":
                term = self._make(pattern.children[0], spot)
                self._oblige(pattern.guards)
                return term
            case "shared" | "splice":
                return self._make(pattern.children[0], spot)
            case "result":
                return self._result(pattern, spot)
            case "results":
                whole = self._make(pattern.children[0], spot.item(0))
                return Term(self.results(whole), [whole])
            case "list":
                return self._list(pattern, spot)
            case "each":
                return self._each(pattern, spot)
        return self._fresh(spot)

    def _oblige(self, guards: list[Expression]) -> None:
        self.obligations += [Obligation(guard, list(self._locals)) for guard in guards]

    def _bind(self, pattern: Pattern, spot: Spot) -> Term:
        assert pattern.slot is not None
        if pattern.slot not in self.frame:
            if pattern.slot in self._names:
                spot = spot._replace(name=self._names[pattern.slot])
            if pattern.children:
                self.frame[pattern.slot] = self._make(pattern.children[0], spot)
            else:
                key = f"${pattern.slot}{self._item}"
                self.frame[pattern.slot] = self._fresh(spot._replace(key=key))
        return self.frame[pattern.slot]

    def _constant(self, pattern: Pattern, spot: Spot) -> Term:
        value, parameter = pattern.value, spot.parameter
        is_number = parameter.kind in ("Scalar", "Tensor") and type(value) in (int, float)
        if is_number and value != parameter.default and abs(value) < 1e9 and value == int(value):
            twin = float(value) if isinstance(value, int) else int(value)
            return Term(self.choices.pick(spot.key, (value, twin), 0.15, 0.5), [spot.key])
        if parameter.kind == "int" and isinstance(value, float) and value.is_integer():
            value = int(value)
        return constant_term([value] if parameter.is_list and type(value) is int else value)

    def _either(self, pattern: Pattern, spot: Spot) -> Term:
        key = f"{pattern.number if pattern.slot is None else -pattern.slot - 1}.branch{self._item}"
        leading = [i for i, child in enumerate(pattern.children) if self._leads_to_focus(child)]
        if self._focus and self._focus.pattern is pattern:
            self.choices.pin(key, self._focus.branch)
        elif len(leading) == 1:
            self.choices.pin(key, leading[0])
        smaller_first = sorted((0, 1), key=lambda i: pattern.children[i].fewest_calls)
        branch = self.choices.pick(key, smaller_first, odds=0.4, worth=2)
        self.example.alternatives.add(Alternative(pattern, branch))
        self.branches[key] = branch
        try:
            term = self._make(pattern.children[branch], spot)
        except Misfit as misfit:
            if misfit.call not in pattern.unavoidable:
                misfit.blame = Term(None, [misfit.blame, key])
            raise
        return Term(term.value, [term, key], term.setter)

    def _result(self, pattern: Pattern, spot: Spot) -> Term:
        whole = self._make(pattern.children[0], spot._replace(kinds=()))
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

    def _list(self, pattern: Pattern, spot: Spot) -> Term:
        made: dict[int, list[Term]] = {}
        for i, child in sorted(enumerate(pattern.children), key=lambda item: -item[1].calls):
            if child.kind == "splice":
                made[i] = _items(
                    self._make(child, spot._replace(key=f"{spot.key}*", kinds=["splice"]))
                )
            else:
                made[i] = [self._make(child, spot.item(i))]
            spot = _like(spot, made[i])
        items = [item for i in sorted(made) for item in made[i]]
        return Term(items, items)

    def _each(self, pattern: Pattern, spot: Spot) -> Term:
        given = {
            target: _items(self._make(collection, spot))
            for target, collection in zip(pattern.targets, pattern.collections, strict=True)
            if collection.calls or collection.slot in self.frame
        }
        key = f"{pattern.number}.count{self._item}"
        count = min(map(len, given.values())) if given else self._count(key, spot)
        outer, items, frames = self._item, [], []
        for i in range(count):
            own: Frame = {}
            self._locals.append(own)
            self._item = f"{outer}#{i}"
            self.frame.update({target: values[i] for target, values in given.items()})
            items.append(self._make(pattern.children[0], spot.item(i)))
            own.update({s: self.frame.pop(s) for s in pattern.locals if s in self.frame})
            frames.append(self._locals.pop())
            spot = _like(spot, items) if spot.site else spot
        self._item = outer
        for target, collection in zip(pattern.targets, pattern.collections, strict=True):
            if target not in given and collection.slot is not None:
                values = [frame.get(target, Term(None)) for frame in frames]
                self.frame[collection.slot] = self._counted(key, values)
        return self._counted(key, items)

    def _call(self, pattern: Pattern, spot: Spot) -> Term:
        key = f"{pattern.number}{self._item}"
        variant = self._variant(pattern, key)
        keys = [f"{key}.op", f"{key}.overload"]
        site = Site(variant.op, key, spot.want, keys=keys, earlier=self.example.nodes)
        wants: dict[str, Want] = {}
        for parameter in sorted(variant.op.parameters, key=lambda p: self._turn(variant, p)):
            name, operand = parameter.name, variant.operands.get(parameter.name)
            if parameter.kind == "Tensor":
                wants[name] = self._theme.operand(site, parameter)
            place = Spot(f"{key}.{name}", site, parameter, wants.get(name, Want()))
            place = place._replace(name=spot.name if name == "self" else name)
            site.given[name] = self._make(operand, place) if operand else self._fresh(place)
        term = Term(None, [*reversed(site.given.values()), *site.keys])
        try:
            term.value = self._add(variant.op, {n: t.bare() for n, t in site.given.items()})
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
            raise Misfit(f"{variant.op.title}: {cause}", term, pattern, guesses, own) from None
        term.value.terms = site.given
        self.calls.add(pattern)
        if RESHAPES.fullmatch(variant.op.word):
            nearest = (key for given in site.given.values() for key in given.keys()[:1])
            shape = list(term.value.value.shape)
            self.reshapes |= {key: shape for key in nearest if key in self.arguments}
        return term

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

    def _turn(self, variant: Variant, parameter: Parameter) -> tuple[int, int]:
        """What is more constrained comes first, so that the rest can be made to fit it."""
        operand = variant.operands.get(parameter.name)
        if operand and all(part.kind in ("constant", "list") for part in operand.beneath):
            return 0, 0
        if parameter.kind not in ("Tensor", "any"):
            return 3, not parameter.is_dim
        if operand and operand.slot in self.frame and operand.kind != "either":
            return 1, 0
        if parameter.written and parameter.name.startswith(("result", "out")):
            return 2, 1  # a buffer tells nothing of the inputs
        return 2, -operand.calls if operand else 0

    def _add(self, op: Op, values: dict[str, Any]) -> Call:
        if op.wraps_numbers and not any(isinstance(value, Node) for value in values.values()):
            raise ValueError("no operand is a tensor")
        target = find_op(op.name)
        if op.name == _CAST and self.example.stage == "pre_grad":
            target = torch.ops.aten.to.dtype  # autograd does not run through a prim
        if op.needs_wrapper:
            return self.add_wrapped(op, target, values)
        return self.example.add_call(target, *_spell(op, values))


def _takes_its_numbers(variant: Variant) -> bool:
    """False if the pattern has a number where this overload needs a tensor."""
    tensors = (variant.operands.get(p.name) for p in variant.op.parameters if p.kind == "Tensor")
    constants = [operand.value for operand in tensors if operand and operand.kind == "constant"]
    return variant.op.wraps_numbers or not any(type(value) in (int, float) for value in constants)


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


def _like(spot: Spot, items: list[Term]) -> Spot:
    """The next items of a list are like its first."""
    first = tensor_of(Term(items))
    return spot if first is None else spot._replace(want=Want(list(first.shape), first.dtype))
