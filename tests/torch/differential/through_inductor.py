"""The second route: a program goes through Inductor's passes with the rules in its hooks.

Eager mode says what is right. Where the result is wrong, the program is compiled again without
rules, and what is wrong then too is counted apart.
"""

import functools
from collections import Counter
from dataclasses import dataclass, field, replace
from unittest import mock

import torch
from torch._inductor import compile_fx
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.fx_passes import post_grad

import rewright

from . import capture, last_graph, observe, rule_sets, zones
from .report import Report

# Rules in an early stage leave little for the later ones, so some programs go without those.
FIRST_STAGES = ("pre_grad", "pre_grad", "joint", "post_grad")
_STAGES = ("pre_grad", "joint", "post_grad")
_LATE_HOOKS = ("joint_custom_post_pass", "post_grad_custom_post_pass")
# Without `fallback_random`, Inductor draws other numbers than eager mode.
_SETTINGS = {"fallback_random": True, "fx_graph_cache": False}


@functools.cache
def _options(rules, mutation, hooks):
    return rewright.options(rules.files, mutation=mutation, hooks=hooks, **rules.keywords())


def options_for(program):
    mutation = program.choose("mutation", (None, None, "precise"))
    hooks = program.choose("hooks", ((), (), (), _LATE_HOOKS))
    stages = _STAGES[_STAGES.index(program.choose("stage", FIRST_STAGES)) :]
    options = _options(rule_sets.rules_for(program), mutation, hooks)
    return {hook: each for hook, each in options.items() if hook.startswith(stages)}


@dataclass
class Outcome:
    eager: dict | None = None  # what each call shows, unless it raises
    compiled: dict | None = None
    wrong: dict = field(default_factory=dict)  # a text for each key that differs
    fired: Counter = field(default_factory=Counter)


@dataclass(eq=False)
class _Watched(CustomGraphPass):
    """A pass, with its rewrites counted and its zones compared."""

    hook: str
    graph_pass: CustomGraphPass
    outcome: Outcome
    report: Report

    def __call__(self, graph):
        each = self.graph_pass
        fired, refused = Counter(each.fired), Counter(each.refused)
        before = zones.Zones(graph)
        each(graph)
        fired, refused = Counter(each.fired) - fired, Counter(each.refused) - refused
        self.report.note_rewrites(self.hook, fired, refused)
        self.outcome.fired += fired
        if found := fired and before.difference():
            self.outcome.wrong["zones"] = f"in {self.hook}, {found}"

    def uuid(self):
        """With one, a pre-grad pass runs where it does for users. No cache is on."""
        return self.hook

    def __deepcopy__(self, memo):
        return self


class ThroughInductor:
    """With `builds`, Inductor builds its kernels, to tell its faults from last_graph.py's."""

    def __init__(self, report, builds=False, options=options_for):
        self.report, self.options = report, options
        self.inner_compile = compile_fx.compile_fx_inner if builds else last_graph.inner_compile

    def run(self, program):
        if program.setting == "streams":  # AOTAutograd needs Triton to plan their backward pass
            inputs = tuple(replace(each, needs_grad=False) for each in program.inputs)
            program = replace(program, inputs=inputs)
        outcome = self.outcome(program, self.options(program))
        if outcome.eager is None:
            return
        counts = self.report.counts
        counts[f"captured, {program.setting}"] += 1
        counts["rewritten"] += bool(outcome.fired)
        counts["with gradients"] += bool(outcome.compiled and outcome.compiled["gradients"])
        if rule_sets.MAY_CHANGE_STRIDES.intersection(outcome.fired):
            outcome.wrong.pop("layouts", None)
        if not outcome.wrong:
            counts["right"] += 1
            return
        stock = self.outcome(program, {})
        if stock.wrong:
            self.report.note_wrong_without_rules(program, stock.wrong)
        if stock.compiled is None:
            return
        others = outcome.compiled and observe.differences(program, stock.compiled, outcome.compiled)
        if others and others.keys() & outcome.wrong.keys() & stock.wrong.keys():
            counts["wrong without rules, and in another way with them"] += 1
        if "shared storage" in stock.wrong:  # a wrong view may as well be the tensor itself
            outcome.wrong.pop("identities", None)
        if outcome.wrong.keys() <= stock.wrong.keys():
            return
        # An op that writes what it reads may give eager's values only if it runs in place.
        with mock.patch.object(post_grad, "reinplace_inplaceable_ops"):
            functional = self.outcome(program, {}).wrong.keys() & observe.VALUES
        for key, found in outcome.wrong.items():
            if key not in stock.wrong and key not in functional:
                self.report.note_difference(program, "Inductor", outcome.fired, found)

    def outcome(self, program, options):
        outcome = Outcome()
        shared = program.choose("shares", (program.sharing, "", "", "", "", ""))
        watched = {
            hook: _Watched(hook, each, outcome, self.report) for hook, each in options.items()
        }

        def compile_graph(module, inputs, names):
            eager = capture.function_of(capture.text_of(module.graph, types=False), module)
            try:
                made = compile_fx.compile_fx(module, inputs, self.inner_compile)
            except Exception as error:
                made = error
            return names, eager, made

        def call(function):
            tensors = program.arguments(shared)
            return observe.call(function, [tensors[name] for name in names], program.seed)

        with (
            torch._inductor.config.patch(_SETTINGS | watched),
            torch._functorch.config.patch(enable_autograd_cache=False),
        ):
            captured = capture.within_dynamo(program, compile_graph, shared)
            observe.leave_modes()
            if captured is None:
                return outcome
            names, eager, compiled = captured
            try:
                outcome.eager = call(eager)
            except observe.INVALID:
                return outcome
            try:
                if isinstance(compiled, Exception):
                    raise compiled
                outcome.compiled = call(compiled)
            except Exception as error:
                outcome.wrong["raises"] = f"it raises {error!r}"
                return outcome
        outcome.wrong |= observe.differences(program, outcome.eager, outcome.compiled)
        return outcome
