"""Makes the inputs and arguments that a pattern leaves open."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rewright._check.common.choices import Choices, Term, listed
from rewright._check.common.description import NO_DEFAULT, Parameter, Rule
from rewright._check.common.example import LAYOUTS, Input, blank

from .arguments import Arguments, Proposal, is_outgrown
from .draft import Draft, Misfit, Open
from .shapes import DTYPES, Site, Theme, Want, is_index, vary_shape

TENSOR = Parameter("x", "Tensor", 0, False, False, False, False, False)


class Spot(NamedTuple):
    """Where a value goes."""

    key: str
    site: Site | None = None
    parameter: Parameter = TENSOR
    want: Want = Want()
    kinds: Sequence[str] = ()  # empty for any
    name: str = "x"

    def item(self, index: int) -> "Spot":
        parameter = replace(self.parameter, is_list=False, optional=False, default=NO_DEFAULT)
        return self._replace(key=f"{self.key}[{index}]", parameter=parameter, kinds=())


class Leaves(Draft):
    def __init__(self, rule: Rule, arguments: Arguments, choices: Choices) -> None:
        super().__init__(rule, choices)
        self._arguments = arguments
        self._theme = Theme(choices)

    def _count(self, key: str, spot: Spot) -> int:
        options = (1, 0, 2, 2) if "splice" in spot.kinds else (2, 1, 3, 3, 4)
        return min(self.choices.pick(key, options, odds=0.5, worth=2), 16)

    def _counted(self, key: str, items: list[Term]) -> Term:
        return Term(items, [key, *items], lambda wanted: self.choices.pin(key, len(wanted)))

    def _fresh(self, spot: Spot) -> Term:
        parameter, kinds = spot.parameter, [kind for kind in spot.kinds if kind != "splice"]
        if parameter.kind != "Tensor" and not (parameter.kind == "any" and kinds == ["Tensor"]):
            return self._argument(spot, kinds)
        if parameter.is_list:
            key = f"{spot.key}.count"
            items = [self._tensor(spot.item(i)) for i in range(self._count(key, spot))]
            return self._counted(key, items)
        key = f"{spot.key}.sort"
        sorts = ["Tensor"]
        if parameter.optional and not kinds:
            sorts.append("None")
        if spot.site and spot.site.op.wraps_numbers and not kinds:
            sorts.append("number")
        if kinds and "Tensor" not in kinds:
            sorts = ["number"]
        sort = self.choices.pick(key, sorts, odds=0.5 if parameter.optional else 0.25, worth=2)
        if sort == "None":
            return Term(None, [key])
        if sort == "number":
            value = self._decide(spot.key, self._arguments.number(kinds or ("int", "float")), 4)
            return self.choices.term(spot.key, value, [key])
        term = self._tensor(spot)
        return Term(term.value, [term, key]) if len(sorts) > 1 else term

    def _argument(self, spot: Spot, kinds: list[str]) -> Term:
        assert spot.site is not None
        parameter = spot.parameter
        if parameter.kind in ("Scalar", "any") and {"int", "float", "bool"}.issuperset(
            kinds or [""]
        ):
            proposal = self._arguments.number(kinds)
        else:
            needed = bool(spot.kinds)
            proposal = self._arguments.propose(spot.site, parameter, self._theme, needed)
        worth = {"bool": 2, "device": 0.1, "layout": 0.1, "object": 0.1}.get(parameter.kind, 4)
        if is_outgrown(spot.site, self.choices.pins.get(spot.key)):
            self.choices.make_plain(spot.key)
        if parameter.kind == "dtype":
            self.dtype_arguments.append(spot.key)
        return _argument_term(self.choices, spot.key, self._decide(spot.key, proposal, worth))

    def _decide(self, key: str, proposal: Proposal, worth: float) -> Any:
        value = self.choices.decide(key, *proposal, worth)
        if worth >= 1 and key not in self.dtype_arguments:
            self.arguments[key] = Open(value, proposal.vary)
        return value

    def _tensor(self, spot: Spot) -> Term:
        key, choices, theme = spot.key, self.choices, self._theme
        inputs = [node for node in self.example.nodes if isinstance(node, Input)]
        is_twin = choices.pick(f"{key}.twin", (False, bool(inputs)), odds=0.04, worth=0.4)
        if is_twin:
            twin = inputs[-1]
            return Term(twin, [f"{key}.twin", *twin.terms.values()])
        guess = theme.shape if spot.want.shape is None else spot.want.shape
        others = [theme.shape, *(list(node.value.shape) for node in inputs)]
        shape = choices.decide(
            f"{key}.shape", guess, lambda r: vary_shape(r, guess, others), 0.3, 4
        )
        dtype = choices.pick(f"{key}.dtype", (spot.want.dtype or theme.dtype, *DTYPES), 0.2, 3)
        layout = choices.pick(f"{key}.layout", LAYOUTS, odds=0.25)
        terms = {
            "shape": choices.term(f"{key}.shape", shape),
            "dtype": choices.term(f"{key}.dtype", dtype),
            "layout": choices.term(f"{key}.layout", layout),
        }
        if spot.want.shape is None and choices.is_plain(f"{key}.shape"):
            terms["rank"] = choices.term("theme.rank", theme.rank)
        if spot.want.dtype in (None, theme.dtype) and choices.is_plain(f"{key}.dtype"):
            terms["theme"] = choices.term("theme.dtype", theme.dtype)
        bound = _bound(spot)
        try:
            value = blank(shape, dtype, layout, int(bound is None))
        except (RuntimeError, ValueError, TypeError) as cause:
            raise Misfit(str(cause), Term(None, terms.values())) from None
        node = self.add_input(key, spot.name, value, bound=bound, terms=terms)
        return Term(node, [*terms.values(), f"{key}.twin", *theme.keys])


def _argument_term(choices: Choices, key: str, value: Any) -> Term:
    return (
        listed(value, choices.term(key, value))
        if isinstance(value, list)
        else choices.term(key, value)
    )


def _bound(spot: Spot) -> int | None:
    if spot.site is None or not is_index(spot.site.op, spot.parameter):
        return None
    lead = spot.site.lead()
    return max(min(() if lead is None else lead.shape, default=2), 1)
