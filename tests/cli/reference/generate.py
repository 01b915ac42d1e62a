"""Random graphs, and rules drawn from their nodes with slips, so that many nearly match."""

import contextlib
import re

from .graphs import DEFAULTS, INPUTS, PARAMETERS, Node, Ref, reach, refs, same
from .matching import TESTS, UnspecifiedError
from .patterns import (
    AllResults,
    Body,
    Call,
    Constant,
    Definition,
    Each,
    Either,
    Guard,
    Items,
    Name,
    Named,
    Optional,
    Pick,
    Rule,
    Shared,
    Use,
)
from .rewriting import outcomes

NUMBERS = (1, 1.0, 2, True)
CHOICES = {"alpha": (1, 1, 1, 2), "dim": (0, 1, -1, -2), "keep": (False, False, True)}
OP_CHOICES = ("f", "f", "g", "add", "add", "add", "sub", "twice", "sum", "sum", "cat", "two")
OP_CHOICES += ("sub", "fused")
FORMS = ("one",) * 4 + ("several", "optional", "named", "siblings") * 2 + ("twins", "batch")


def random_graph(rng):
    graph, values = {}, [Ref(name) for name in INPUTS]

    def tensor():
        return rng.choice(values[-4:] if rng.random() < 0.7 else values)

    def argument(parameter):
        if parameter == "xs":
            if rng.random() < 0.5 and values[-1].index:
                return tuple(values[-2:])
            return tuple(tensor() for _ in range(rng.choice([1, 2, 2, 3, 3, 4, 18])))
        if parameter == "b" and rng.random() < 0.3:
            return rng.choice(NUMBERS)
        return rng.choice(CHOICES[parameter]) if parameter in CHOICES else tensor()

    # Now and then one value is busy: it has so many users that the engine indexes them.
    busy = rng.random() < 0.05
    for i in range(rng.randint(4, 14)):
        op = rng.choice(OP_CHOICES)
        arguments = tuple(map(argument, PARAMETERS[op]))
        written = [name for name, node in graph.items() if node.op in ("f", "g")]
        if op == "sub" and written and rng.random() < 0.6:  # what `fused` means
            arguments = (Ref(written[-1]), arguments[1])
        elif graph and rng.random() < 0.25:  # a sibling of an earlier node
            op, first = rng.choice([(node.op, node.arguments[0]) for node in graph.values()])
            arguments = (first, *map(argument, PARAMETERS[op][1:]))
        graph[f"v{i}"] = Node(op, arguments)
        values += [Ref(f"v{i}", 0), Ref(f"v{i}", 1)] if op == "two" else [Ref(f"v{i}")]
    outputs = []
    for value in reversed(values[len(INPUTS) :]):
        chance = 0.1 if value in reach(graph, outputs) else 0.6 if value.index == 1 else 1
        outputs += [value] * (rng.random() < chance)
    if busy:
        outputs += rng.sample(values[:5], 3) * 32
    return graph | {"out": Node("use", (tuple(outputs),))}


class Writer:
    """Writes the patterns of one rule, or of one named pattern."""

    def __init__(self, rng, graph, definitions):
        self.rng = rng
        self.graph = graph
        self.definitions = definitions
        self.names = {}  # of the values that it has met
        self.variables = []
        self.lets = {}
        self.target = None  # within a comprehension, the value that is its target

    def chance(self, probability):
        return self.rng.random() < probability

    def fresh(self, letter):
        self.variables.append(f"{letter}{len(self.variables)}")
        return self.variables[-1]

    def variable(self, letter, value):
        known = [name for name in self.variables if name[0] == letter]
        if known and self.chance(0.04):
            return self.rng.choice(known)
        if (letter, value) not in self.names or self.chance(0.08):
            self.names[letter, value] = self.fresh(letter)
        return self.names[letter, value]

    def leaf(self, value):
        if value == self.target:
            return Name("item")
        if self.chance(0.08):
            return Name("_")
        if not isinstance(value, Ref) and self.chance(0.5):
            return Constant(value if self.chance(0.7) else self.rng.choice(NUMBERS))
        kind = self.rng.choice(["Tensor", "Tensor", "Scalar"]) if self.chance(0.1) else None
        return Name(
            self.variable("a", value), kind and ("Tensor" if isinstance(value, Ref) else kind)
        )

    def is_op(self, value):
        return isinstance(value, Ref) and value.name in self.graph

    def any_op(self):
        return self.rng.choice(
            [
                ref
                for ref in refs(tuple(n.arguments for n in self.graph.values()))
                if self.is_op(ref)
            ]
        )

    def pattern(self, value, depth):
        if ("let", value) in self.names and self.chance(0.8):
            pattern = Name(self.names["let", value])
            return Shared(pattern) if self.chance(0.2) else pattern
        if not self.is_op(value) or depth <= 0 or self.chance(0.2) or value == self.target:
            return self.leaf(value)
        pattern = self.op(value, depth)
        if self.chance(0.15):
            other = self.leaf(value) if self.chance(0.5) else self.op(self.any_op(), depth - 1)
            pattern = Either(*self.rng.sample([pattern, other], 2))
        if self.chance(0.35):
            pattern = Shared(pattern)
        if self.target is None and self.chance(0.1):
            return Named(self.fresh("a"), pattern)
        if self.target is None and self.chance(0.25):
            name = self.names["let", value] = f"let{len(self.lets)}"
            self.lets[name] = pattern
            return Name(name)
        return pattern

    def op(self, value, depth):
        if self.chance(0.12) and self.target is None:
            return self.use([value], depth)
        call = self.call(self.graph[value.name], depth)
        if value.index is None:
            return call
        index = self.rng.choice([value.index, value.index, value.index - 2, 1 - value.index])
        return Pick(
            call,
            Name(self.variable("i", index)) if depth < 2 and self.chance(0.3) else Constant(index),
        )

    def call(self, node, depth):
        op, given = node.op, dict(zip(PARAMETERS[node.op], node.arguments, strict=True))
        if op == "twice" and self.chance(0.5):
            op, given = "add", {"a": given["x"], "b": given["x"], "alpha": 1}
        if op == "sub" and self.is_op(given["a"]) and self.chance(0.7):
            inner = self.graph[given["a"].name]
            if inner.op in ("f", "g"):
                op = "fused"
                given |= {"a": inner.arguments[0], "keep": inner.op == "g"}
        if op == "add" and self.chance(0.4):
            given["a"], given["b"] = given["b"], given["a"]
        call = Call([op], {}, 0)
        if op in ("f", "g") and self.chance(0.4):
            call.ops = self.rng.choice([["f", "g"], ["g", "f"], ["g"]])
            call.op_variable = self.variable("o", op) if self.chance(0.5) else None
        if op == "sum" and self.chance(0.3):
            call.rest = self.variable("r", (given.pop("dim") % 2, given.pop("keep")))
        elif self.chance(0.15):
            call.rest = "..."
        for parameter, value in given.items():
            usual = parameter in DEFAULTS and same(value, DEFAULTS[parameter])
            if not (parameter in DEFAULTS and self.chance(0.8 if usual or call.rest else 0.2)):
                call.arguments[parameter] = self.argument(parameter, value, depth - 1)
        while list(call.arguments)[: call.positional + 1] == list(given)[: call.positional + 1]:
            if call.positional == len(given) or self.chance(0.15):
                break
            call.positional += 1
        return call

    def argument(self, parameter, value, depth):
        if parameter == "xs":
            return self.items(value, depth)
        if parameter not in CHOICES:
            return self.pattern(value, depth)
        if self.chance(0.5):
            return Name(
                self.variable("d", value % 2)
                if parameter == "dim"
                else self.variable("k", parameter)
            )
        return Constant(value if self.chance(0.6) else self.rng.choice(CHOICES[parameter]))

    def items(self, values, depth):
        if values[0].index == 0 and self.chance(0.6):
            return AllResults(self.call(self.graph[values[0].name], depth))
        if self.target is None and self.chance(0.35):
            return self.each(self.rng.choice(values), max(depth, 1), self.pattern)
        if len(values) < 5 and self.chance(0.5):
            return Items([self.pattern(value, depth) for value in values])
        before = [self.pattern(value, depth) for value in values[: self.rng.randint(0, 2)]]
        after = [self.pattern(value, depth) for value in values[-1:] if self.chance(0.4)]
        return Items(before, Name(self.variable("s", values)), after)

    def each(self, value, depth, write):
        arguments = self.graph[value.name].arguments if self.is_op(value) else (value,)
        self.target = self.rng.choice(refs(arguments) + list(arguments[1:2]))
        element = write(value, depth)
        if write == self.pattern and self.chance(0.4):
            element = Either(element, Name("item"))
        self.target = None
        guard = Guard(self.rng.choice(list(TESTS)[:3]), ["item"]) if self.chance(0.2) else None
        return Each(element, "item", self.fresh("s"), guard)

    def guards(self, tests):
        names = [name for name in self.variables if name[0] == "a"]
        if not names or self.chance(0.6):
            return []
        return [Guard(self.rng.choice(tests), self.rng.choices(names, k=2))]

    def use(self, values, depth):
        """A named pattern for the values. Some of its variables become its parameters."""
        inner = Writer(self.rng, self.graph, self.definitions)
        roots = [inner.root(value, max(depth - 1, 1)) for value in values]
        body = Body(inner.lets, roots, inner.guards(list(TESTS)[:3]))
        given = {
            name: value
            for (letter, value), name in inner.names.items()
            if letter == "a" and self.chance(0.8)
        }
        if len(values) > 1:  # a constant would not connect the roots
            given = {name: value for name, value in given.items() if isinstance(value, Ref)}
        definition = Definition(f"pattern{len(self.definitions)}", list(given), body)
        self.definitions.append(definition)
        return Use(definition, [self.pattern(value, depth - 2) for value in given.values()])

    def root(self, value, depth):
        pattern = self.op(value, depth)
        if self.chance(0.12):
            other = value if self.chance(0.6) else self.any_op()
            return Either(*self.rng.sample([pattern, self.op(other, depth)], 2))
        return pattern

    def neighbour(self, value):
        """Another value that shares an operand with this one, or that it reads."""
        near = set(refs(self.graph[value.name].arguments))
        others = [
            Ref(name, self.rng.randint(0, 1) if node.op == "two" else None)
            for name, node in self.graph.items()
            if name != "out" and (near & set(refs(node.arguments)) or Ref(name) in near)
        ]
        return self.rng.choice([other for other in others if other != value] or [value])

    def twins(self):
        """Two roots of one form, which share one operand."""
        starts = [(node.op, node.arguments[0]) for node in self.graph.values()]
        ops = [op for op, first in starts if starts.count((op, first)) > 1]
        op = self.rng.choice([op for op in ops if op not in ("two", "cat")] or ["sub"])
        first, *others = PARAMETERS[op]
        common = {first: Name(self.fresh("a"))}
        letter = "d" if op == "sum" else "a"
        return [
            Call([op], common | {name: Name(self.fresh(letter)) for name in others[:1]}, 0, "...")
            for _ in range(self.rng.choice([2, 2, 2, 3]))
        ]

    def batch(self, value):
        """Siblings that share no tensor."""
        op = self.graph[value.name].op
        op = "f" if op in ("two", "cat") else op
        tensors = [name for name in PARAMETERS[op] if name not in CHOICES]
        arguments = {name: Name("_") for name in tensors} | {self.rng.choice(tensors): Name("item")}
        if op == "sum" and self.chance(0.5):
            arguments["dim"] = Name(self.fresh("d"))
        guard = Guard(self.rng.choice(list(TESTS)[:2]), ["item"]) if self.chance(0.2) else None
        return Each(Call([op], arguments, 0, "..."), "item", self.fresh("s"), guard)

    def rule(self, number, forms):
        value, depth = self.any_op(), self.rng.randint(1, 3)
        form = self.rng.choice(forms)
        if form == "twins":
            roots = self.twins()
        elif form == "batch":
            roots = [self.batch(value)]
        elif form == "named":
            roots = [self.use([value, self.neighbour(value)], 2)]
        elif form == "siblings":
            roots = [self.each(value, min(depth, 2), self.op)]
        else:
            roots = [self.root(value, depth)]
        if form in ("several", "optional"):
            for _ in range(self.rng.choice([1, 1, 2]) if form == "several" else 1):
                other = self.neighbour(value)
                if self.chance(0.15) and len(roots) == 1 and form == "several":
                    roots.append(self.each(other, 1, self.op))
                elif ("let", other) in self.names and isinstance(
                    self.lets[self.names["let", other]], Call
                ):
                    roots.append(Name(self.names["let", other]))
                else:
                    roots.append(self.root(other, self.rng.randint(1, 2)))
        if form == "optional":
            roots[-1] = Optional(roots[-1])
        shapes = [root.collection if isinstance(root, Each) else None for root in roots]
        tensors = [name for name in self.variables if name[0] == "a"]
        forwards = (
            self.rng.choice(tensors) if form == "one" and tensors and self.chance(0.3) else None
        )
        body = Body(self.lets, roots, self.guards(list(TESTS)))
        priority = self.rng.choice([0, 0, 1, -1])
        phase = self.rng.choice([0, 0, 0, 0, 1, -1])
        shapes += [None] * (form == "named")
        return Rule(number, phase, priority, body, self.variables, forwards, shapes)


def names_in(pattern, lets):
    names = set(re.findall(r"\b(?:a|let)\d+", str(pattern)))
    return names.union(*(names_in(lets[name], lets) for name in names if name in lets))


def is_connected(body):
    names = [names_in(root, body.lets) for root in body.roots]
    return all(names[i] & set().union(*names[:i]) for i in range(1, len(names)))


def random_case(rng, forms=FORMS, most_rules=5):
    """A graph, rules for it, and their text. The reference has an answer for each rule alone."""
    graph, definitions, rules = random_graph(rng), [], []
    for number in range(rng.randint(1, most_rules)):
        while len(rules) == number:
            known = list(definitions)
            rule = Writer(rng, graph, known).rule(number, forms)
            with contextlib.suppress(UnspecifiedError):
                if all(is_connected(owner.body) for owner in [rule, *known]):
                    outcomes([rule], graph)
                    rules, definitions = [*rules, rule], known
    return graph, rules, "".join(map(str, definitions + rules))
