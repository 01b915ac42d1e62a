"""The passes in a user's options, and the same options with fewer rules."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rewright._error import Error
from rewright._options import HOOK_STAGES, as_hook, passes_in
from rewright._pass import Pass
from rewright._rules import RuleSet

Options = Mapping[str, Any]


def checked(options: object) -> dict[str, Any]:
    if not isinstance(options, Mapping):
        raise Error(
            f"options must be those of torch.compile, such as rewright.options(), not {options!r}"
        )
    return {str(key).replace("-", "_"): value for key, value in options.items()}


def fresh(graph_pass: Pass, rules: RuleSet | None = None) -> Pass:
    """A copy with counts of its own, and perhaps other rules. A subclass keeps its attributes."""
    made = object.__new__(type(graph_pass))
    vars(made).update(vars(graph_pass))
    old, *settings = Pass.__getstate__(graph_pass)
    Pass.__setstate__(made, (rules or old, *settings))
    return made


def rule_sets(options: Options) -> Iterator[RuleSet]:
    for hook in HOOK_STAGES:
        yield from (each._rules for each in passes_in(options.get(hook)) if isinstance(each, Pass))


def rule_names(rules: RuleSet) -> set[str]:
    """Those that are not turned off."""
    return {rule["name"] for rule in json.loads(rules.compiled.describe())["rules"]}


def without(options: Options, names: Collection[str]) -> dict[str, Any]:
    """As if the names had been in `disable`. A pass that has none of them stays the same object."""
    smaller = {rules: _disabling(rules, names) for rules in set(rule_sets(options))}

    def changed(each: Any) -> Any:
        if isinstance(each, Pass) and smaller[each._rules] is not each._rules:
            return fresh(each, smaller[each._rules])
        return each

    result = dict(options)
    for hook in HOOK_STAGES:
        passes = passes_in(options.get(hook))
        if (made := list(map(changed, passes))) != passes:
            result[hook] = as_hook(made)
    return result


def _disabling(rules: RuleSet, names: Collection[str]) -> RuleSet:
    own = rule_names(rules).intersection(names)
    if not own:
        return rules
    sources = rules._files, rules._include, rules._params, rules.externs
    if RuleSet(*sources, rules._disabled).compiled.digest() != rules.compiled.digest():
        raise Error("the rule files have changed since the options were made: make them again")
    return RuleSet(*sources, {*rules._disabled, *own})
