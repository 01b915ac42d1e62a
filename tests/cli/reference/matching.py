"""Every match of a pattern, in the order that the language promises, by plain recursion."""

from dataclasses import dataclass, field, replace
from itertools import count

from .graphs import DEFAULTS, INPUTS, PARAMETERS, RANK, Ref, refs, same
from .patterns import (
    AllResults,
    Call,
    Constant,
    Each,
    Either,
    Items,
    Name,
    Named,
    Pick,
    Shared,
    Use,
)

MOST_STEPS = 20000
TESTS = {
    "{0}.is_input": lambda a, *_: isinstance(a, Ref) and a.name in INPUTS,
    "not {0}.is_input": lambda a, *_: not (isinstance(a, Ref) and a.name in INPUTS),
    "isinstance({0}, Tensor)": lambda a, *_: isinstance(a, Ref),
    "{0} is not {1}": lambda a, b: not same(a, b),
}


class UnspecifiedError(Exception):
    """The case turns on something that this model leaves out, or would take it too long."""


@dataclass(frozen=True)
class Scope:
    """What names mean: in a rule, in one use of a named pattern, or in one item of a list."""

    path: tuple = ()
    meanings: dict = field(default_factory=dict)  # name -> pattern, and its scope if not this one
    outer: "Scope | None" = None  # of an item, which has only its `target` to itself
    target: str | None = None

    def find(self, name):
        """The key of the name's value, and the pattern and scope that it stands for, if any."""
        if self.outer and name != self.target:
            return self.outer.find(name)
        pattern, scope = self.meanings.get(name, (None, None))
        if isinstance(pattern, Name) and pattern.name != "_" and not pattern.kind:
            return (scope or self).find(pattern.name)
        return (self.path, name), pattern, scope or self

    def for_item(self, each, item):
        return Scope((*self.path, id(each), item), {}, self, each.target)

    def for_use(self, use):
        definition = use.definition
        meanings = {name: (let, None) for name, let in definition.body.lets.items()}
        for parameter, argument in zip(definition.parameters, use.arguments, strict=True):
            meanings[parameter] = (argument, self)
        return Scope((*self.path, id(use)), meanings)


@dataclass(frozen=True)
class Match:
    values: dict = field(default_factory=dict)
    nodes: frozenset = frozenset()  # the ops and results that it has gone through
    shared: frozenset = frozenset()
    guards: tuple = ()  # with their scopes

    def get(self, scope, name):
        return self.values.get(scope.find(name)[0])

    def bind(self, key, value):
        if key not in self.values:
            yield replace(self, values={**self.values, key: value})
        elif same(self.values[key], value):
            yield self

    def guarded(self, guards, scope):
        return replace(self, guards=(*self.guards, *((guard, scope) for guard in guards if guard)))

    def passes(self, first=0):
        return all(
            TESTS[guard.test](*(self.get(scope, name) for name in guard.names))
            for guard, scope in self.guards[first:]
        )


def readings(node):
    """The ways to see a call: each is an op and its arguments by name."""
    op, arguments = node.op, node.arguments
    yield op, dict(zip(PARAMETERS[op], arguments, strict=True))
    if op == "twice":
        yield "add", {"a": arguments[0], "b": arguments[0], "alpha": 1}
    if op == "add" and arguments[2] == 1:
        yield "add", {"a": arguments[1], "b": arguments[0], "alpha": 1}


@dataclass(frozen=True)
class Matcher:
    graph: dict
    steps: count
    scope: Scope
    sharing: bool = False

    def within(self, scope):
        return replace(self, scope=scope)

    def through(self, match, *nodes):
        shared = match.shared | set(nodes) if self.sharing else match.shared
        return replace(match, nodes=match.nodes | set(nodes), shared=shared)

    def all(self, pairs, match):
        """Matches each pattern with its value, from left to right."""
        if not pairs:
            yield match
            return
        for partial in self.matches(*pairs[0], match):
            yield from self.all(pairs[1:], partial)

    def matches(self, pattern, value, match):
        if next(self.steps) > MOST_STEPS:
            raise UnspecifiedError
        is_result = isinstance(value, Ref) and value.index is not None
        match pattern:
            case Constant(constant) if same(constant, value):
                yield match
            case Name(name, kind) if kind is None or (kind == "Tensor") == isinstance(value, Ref):
                yield from self.name(name, value, match)
            case Named(name, inner):
                yield from self.all([(Name(name), value), (inner, value)], match)
            case Either(first, second):
                yield from self.matches(first, value, match)
                yield from self.matches(second, value, match)
            case Shared(inner):
                yield from replace(self, sharing=True).matches(inner, value, match)
            case Call() if isinstance(value, Ref) and not is_result and value.name in self.graph:
                yield from self.call(
                    pattern, readings(self.graph[value.name]), self.through(match, value)
                )
                yield from self.written_out(pattern, value, match)
            case Pick(inner, index) if is_result and self.may_pick(index, value):
                from_end = isinstance(index, Constant) and index.value < 0
                pairs = [(inner, Ref(value.name)), (index, value.index - 2 * from_end)]
                yield from self.all(pairs, self.through(match, value))
            case AllResults(inner) if isinstance(value[0], Ref):
                name = value[0].name
                if value == (Ref(name, 0), Ref(name, 1)):
                    yield from self.matches(inner, Ref(name), self.through(match, *value))
            case Items():
                yield from self.items(pattern, value, match)
            case Each():
                yield from self.each(pattern, value, (), match)
            case Use(definition):
                scope = self.scope.for_use(pattern)
                match = match.guarded(definition.body.guards, scope)
                yield from self.within(scope).matches(definition.body.roots[0], value, match)

    def may_pick(self, index, result):
        """Only a constant index finds a result that nothing reads."""
        read = any(result in refs(node.arguments) for node in self.graph.values())
        return read or isinstance(index, Constant)

    def name(self, name, value, match):
        if name == "_":
            yield match
            return
        key, meaning, scope = self.scope.find(name)
        for bound in match.bind(key, value):
            if meaning is None:
                yield bound
            elif key not in match.values:
                yield from self.within(scope).matches(meaning, value, bound)
            else:
                yield self.through(bound, *({value} & match.nodes))

    def call(self, pattern, calls, match):
        for op, given in calls:
            if op not in pattern.ops:
                continue
            if "dim" in given:
                given["dim"] %= RANK
            pairs = [(Name(pattern.op_variable or "_"), op)]
            for parameter, argument in pattern.arguments.items():
                if parameter == "dim" and isinstance(argument, Constant):
                    argument = Constant(argument.value % RANK)
                pairs.append((argument, given.pop(parameter)))
            if pattern.rest is None:
                pairs += [(Constant(DEFAULTS[name]), value) for name, value in given.items()]
            elif pattern.rest != "...":
                pairs.append((Name(pattern.rest), tuple(given.values())))
            yield from self.all(pairs, match)

    def written_out(self, pattern, ref, match):
        """`fused(a, b)` means `sub(f(a), b)`, and with `keep`, `sub(g(a), b)`."""
        outer = self.graph[ref.name]
        if pattern.ops != ["fused"] or outer.op != "sub":
            return
        first, second = outer.arguments
        inner = self.graph.get(first.name) if isinstance(first, Ref) else None
        if inner and inner.op in ("f", "g"):
            given = {"a": inner.arguments[0], "b": second, "keep": inner.op == "g"}
            yield from self.call(pattern, [("fused", given)], self.through(match, ref, first))

    def items(self, pattern, values, match):
        start, end = len(pattern.before), len(values) - len(pattern.after)
        if start == end or (start < end and pattern.middle):
            patterns = [*pattern.before, pattern.middle or Name("_"), *pattern.after]
            parts = [*values[:start], values[start:end], *values[end:]]
            yield from self.all(list(zip(patterns, parts, strict=True)), match)

    def item(self, each, value, label, match):
        """The matches of one item of a list or one sibling, each with its target's value."""
        scope = self.scope.for_item(each, label)
        start = match.guarded([each.guard], scope)
        for found in self.within(scope).matches(each.element, value, start):
            if found.passes(len(match.guards)):
                yield replace(found, guards=match.guards), found.get(scope, each.target)

    def each(self, pattern, values, targets, match):
        if len(targets) == len(values):
            yield from self.name(pattern.collection, targets, match)
            return
        for found, target in self.item(pattern, values[len(targets)], len(targets), match):
            yield from self.each(pattern, values, (*targets, target), found)
