"""One run of the engine over an FX graph, and the answers to what it asks meanwhile."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import torch
from torch.fx import Graph, Node

from rewright import _native
from rewright._ops import schemas
from rewright._ops.names import SYMBOLIC, UNKNOWN, Names
from rewright._ops.tracing import Tracer
from rewright._plan import CACHE_USES, MUTATIONS, Plan, Report
from rewright._rules import RuleSet
from rewright._torch import (
    FakeTensorMode,
    TracingContext,
    detect_fake_mode,
    disable_current_modes,
    len_torch_dispatch_stack,
    maybe_get_fake_mode,
)

from .bodies import needing_gradient
from .constants import Constants, elements_of
from .evaluate import Evaluator, TypedCall, map_leaves
from .fakes import Fakes, GuardNeeded, taking_real, tensors_in, without_guards
from .inputs import Inputs
from .meta import (
    MISSING,
    NOT_INHERITED,
    directives_of,
    has_stale_value,
    is_preserved,
    kernel_name,
    module_name,
    placement,
)
from .modes import Modes
from .order import sorted_nodes
from .sizes import Sizes
from .survey import Survey, example_value
from .types import Type, Types

# The targets that may be called to infer a type. A user's function may have side effects, even on
# fake tensors.
_SAFE_TO_CALL = re.compile(r"\w+::|(torch|operator|math)\.|getattr$")


class _Untyped(Exception):
    """An operand has no type that a value can be made from."""


class Host:
    """One FX graph, the engine's copy of it, and the callbacks through which the engine asks.

    The copy, `mirror`, is made without types. The engine knows a node by its number, which is its
    index in `nodes`; a number past the end is a node that a rule made. During a run the engine
    calls `type_of`, `infer`, `meta`, `constant`, `declare` and `call_extern`. The run changes only
    the mirror: apply.py then makes the same edits in the FX graph.
    """

    declare = staticmethod(schemas.declarations)

    def __init__(
        self, graph: Graph, rules: Sequence[RuleSet], stage: str, *, in_full: bool = False
    ) -> None:
        self.stage = stage
        self.names = Names()
        self.mirror = _native.Mirror(self.names, in_full)
        self._rules = rules
        self.params: Mapping[str, object] = {}  # the values of inputs, by name
        self.read(graph)

    def read(self, graph: Graph) -> None:
        """Makes the engine's graph a copy of this one."""
        self.graph = graph
        self._inputs = Inputs(graph, self.stage)
        self.nodes = self.mirror.read(graph, self._inputs, sorted_nodes)
        self._given: dict[int, Type] = {}
        self._valueless: set[int] = set()
        self._zones: dict[object, int] = {(): 0}
        vars(self).pop("_survey", None)

    def run(self, plan: Plan) -> Report:
        with self.outside_dispatch_modes():
            fired, refused, mutation, cache, warnings = self.mirror.run(plan, self)
        return Report(fired, refused, MUTATIONS[mutation], CACHE_USES[cache], warnings)

    @cached_property
    def edits(self) -> dict[int, int]:
        """After a run: the flags of each node that it edited."""
        return self.mirror.edits()

    def has_edited_a_binder(self) -> bool:
        """Whether the run touched a node that binds a symbol."""
        nodes, count = self.nodes, len(self.nodes)
        return any(nodes[n].meta.get("unbacked_bindings") for n in self.edits if n < count)

    def nodes_without_value(self) -> list[Node]:
        """After a run: the nodes, in order, that had no example value when the engine asked."""
        return [self.nodes[number] for number in sorted(self._valueless)]

    @staticmethod
    def outside_dispatch_modes() -> ExitStack:
        """The pass may be called in a fake mode, or while something is being traced."""
        stack = ExitStack()
        if len_torch_dispatch_stack():
            stack.enter_context(disable_current_modes())
        return stack

    # What follows is made when first needed: most runs ask for no type.

    @cached_property
    def value_key(self) -> str:
        """Dynamo's graphs have `example_value`, and all others `val`, whatever the stage."""
        keys = ("example_value", "val") if self.stage == "pre_grad" else ("val", "example_value")
        return next((key for node in self.nodes for key in keys if key in node.meta), keys[0])

    @cached_property
    def types(self) -> Types:
        # A `val` has been detached, and so does not tell whether it needs a gradient.
        return Types(Sizes(self.mirror.bound), with_grad=self.value_key == "example_value")

    @cached_property
    def fakes(self) -> Fakes:
        tensors = (tensor for node in self.nodes for tensor in tensors_in(self.value(node)))
        # A subclass, such as DTensor, has its fake tensors inside it.
        mode = next(filter(None, map(maybe_get_fake_mode, tensors)), None)
        return Fakes(mode or detect_fake_mode() or FakeTensorMode(), self.types.sizes)

    @cached_property
    def tracer(self) -> Tracer:
        kept = (op for rules in self._rules for op in rules.untraced)
        return Tracer([rules.compiled for rules in self._rules], self.stage, kept)

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.types, self.fakes, self.tracer)

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self.graph, self.nodes, self.stage, self.value_key)

    def modes_at(self, node: Node) -> Modes:
        return self._survey.modes_at(node)

    def value(self, node: Node) -> Any:
        return example_value(node, self.value_key)

    def origin(self, number: int) -> Node:
        return self.nodes[self.mirror.origin(number) or number]

    def can_call(self, node: Node) -> bool:
        if callable(node.target):
            return bool(_SAFE_TO_CALL.match(self.names.target(node.target)))
        return node.op == "call_method"

    # The engine's callbacks.

    def type_of(self, number: int) -> str | None:
        if number >= len(self.nodes):
            return None
        node = self.nodes[number]
        value = self.value(node)
        if value is MISSING:
            self._valueless.add(number)
            return None
        if self.types.with_grad and has_stale_value(node, value):
            return None
        if node in self._survey.trained_in_loop:
            value = map_leaves(value, needing_gradient)
        return self._give(number, self.types.of_example(value))

    def infer(self, number: int) -> str | None:
        try:
            form, name, args, kwargs = self.mirror.call(number, self.operand)
        except _Untyped:
            return None
        if form == _native.FUNCTION and _SAFE_TO_CALL.match(name):
            call = TypedCall(self.names.lookup(name), args, kwargs)
        elif form == _native.METHOD:
            call = TypedCall(name, args, kwargs)
        else:
            return None
        origin = self.origin(number)
        if self._survey.follows_dual(origin):
            return None  # a fake tensor has no tangent, to show that the op has a derivative for it
        is_seeded = torch.Tag.nondeterministic_seeded in getattr(call.target, "tags", ())
        if is_seeded and self._survey.forbids_seeded_ops:
            return None
        outcome = self.evaluator.outcome(call, self.modes_at(origin), expand=True)
        return self._give(number, outcome.type) if outcome else None

    def meta(self, number: int, key: str) -> object:
        # The engine and the shipped rules ask for these keys, which no node holds.
        if key == "engine.region":
            return directives_of(self.origin(number))
        if key == "engine.unfolded":
            return True if TracingContext.try_get() and not self._will_be_folded(number) else None
        if key == "engine.returned":
            return True if self._survey.is_returned(self.origin(number)) else None
        is_new = number >= len(self.nodes)
        if key == "engine.module":
            return module_name(self.origin(number))
        if key == "engine.kernel":
            return None if is_new else kernel_name(self.nodes[number])
        if is_new and key in NOT_INHERITED:
            return None
        return _for_engine(self.origin(number).meta.get(key))

    def _will_be_folded(self, number: int) -> bool:
        """Inductor folds what is computed from frozen inputs alone, and from no factory."""
        pending, seen = [number], {number}
        while pending:
            each = pending.pop()
            if each < len(self.nodes) and self.nodes[each] in self._inputs.to_freeze:
                continue
            inputs: list[int] = []
            self.mirror.call(each, inputs.append)
            if not inputs:
                return False
            pending += set(inputs) - seen
            seen.update(inputs)
        return True

    def zone_of(self, number: int) -> int:
        if number >= len(self.nodes):
            return 0
        node = self.nodes[number]
        if node.op == "output" and self._survey.is_written_around:
            return _native.WRITTEN_AROUND
        if self._survey.is_preserved or is_preserved(node):
            return _native.PRESERVED
        if node.op == "output" and self._survey.keeps_result_types:
            return _native.PRESERVED
        return self._zones.setdefault(placement(node), len(self._zones))

    def constant(self, number: int) -> object:
        return elements_of(self._real_tensor(number))

    def _real_tensor(self, number: int) -> torch.Tensor | None:
        """To read a frozen weight bypasses caches, so the shipped rules alone never do."""
        constants = Constants(
            self.nodes, lambda each: bool(self.mirror.flags(each) & _native.CONSTANT), self.params
        )
        return constants.tensor(number, lambda: any(r.reads_elements for r in self._rules))

    def call_extern(self, name: str, arguments: tuple[object, ...]) -> object:
        unknown: list[object] = []

        def value_for(argument: Any) -> Any:
            if isinstance(argument, Type):
                return self.fakes.make(argument)
            if argument is UNKNOWN:
                unknown.append(argument)
            return argument

        values = map_leaves(arguments, value_for)
        if unknown:
            return UNKNOWN
        extern = next(rules.externs[name] for rules in self._rules if name in rules.externs)
        try:
            with without_guards(self.types.sizes.environment), taking_real(self.fakes.mode):
                return _for_engine(extern(*values))
        except GuardNeeded:
            return UNKNOWN

    def extern_operand(self, number: int) -> object:
        if (real := self._real_tensor(number)) is not None:
            return real
        try:
            return self.operand(number)
        except _Untyped:
            return UNKNOWN

    def operand(self, number: int) -> Type:
        """The type that the engine now has for a node, which a rewrite may have changed."""
        text = self.mirror.type(number)
        given = self._given.get(number)
        if given is not None and given.text == text and (text != "?" or number < len(self.nodes)):
            return given
        found = self.types.read(text)
        if found is None:
            raise _Untyped
        return found

    def _give(self, number: int, given: Type) -> str | None:
        self._given[number] = given
        return None if given.text == "?" else given.text


def _for_engine(value: Any) -> object:
    return map_leaves(value, lambda item: UNKNOWN if isinstance(item, SYMBOLIC) else item)
