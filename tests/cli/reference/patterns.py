"""Patterns and rules as data. `str` gives each one's text in the rule language."""

from dataclasses import dataclass, field


def listed(items):
    return ", ".join(map(str, items))


@dataclass
class Name:
    """A variable, a `let`, a parameter, or `_`."""

    name: str
    kind: str | None = None

    def __str__(self):
        return f"({self.name}: {self.kind})" if self.kind else self.name


@dataclass
class Constant:
    value: object

    def __str__(self):
        return repr(self.value)


@dataclass
class Call:
    ops: list
    arguments: dict  # by parameter
    positional: int  # how many of them are written without their names
    rest: str | None = None  # "...", or the name after `**`
    op_variable: str | None = None

    def __str__(self):
        callee = " | ".join(f"p.{op}" for op in self.ops)
        if self.op_variable or len(self.ops) > 1:
            callee = f"({self.op_variable} := {callee})" if self.op_variable else f"({callee})"
        parts = [
            pattern if i < self.positional else f"{parameter}={pattern}"
            for i, (parameter, pattern) in enumerate(self.arguments.items())
        ]
        rest = [self.rest if self.rest == "..." else f"**{self.rest}"] if self.rest else []
        return f"{callee}({listed(parts + rest)})"


@dataclass
class Either:
    first: object
    second: object

    def __str__(self):
        return f"({self.first} | {self.second})"


@dataclass
class Named:
    name: str
    inner: object

    def __str__(self):
        return f"({self.name} := {self.inner})"


@dataclass
class Shared:
    inner: object

    def __str__(self):
        return f"shared({self.inner})"


@dataclass
class Pick:
    inner: object
    index: object

    def __str__(self):
        return f"{self.inner}[{self.index}]"


@dataclass
class AllResults:
    inner: object

    def __str__(self):
        return f"[*{self.inner}]"


@dataclass
class Items:
    before: list
    middle: object = None  # the pattern after `*`
    after: list = field(default_factory=list)

    def __str__(self):
        middle = [f"*{self.middle}"] if self.middle else []
        return f"[{listed(self.before + middle + self.after)}]"


@dataclass
class Guard:
    test: str  # a key of TESTS
    names: list

    def __str__(self):
        return self.test.format(*self.names)


@dataclass
class Each:
    """A list of any length; as a root, siblings."""

    element: object
    target: str
    collection: str
    guard: Guard | None = None

    def __str__(self):
        condition = f" if {self.guard}" if self.guard else ""
        return f"[{self.element} for {self.target} in {self.collection}{condition}]"


@dataclass
class Optional:
    inner: object

    def __str__(self):
        return f"optional({self.inner})"


@dataclass
class Body:
    lets: dict
    roots: list
    guards: list

    def __str__(self):
        lets = [f"let {name} = {pattern}" for name, pattern in self.lets.items()]
        guards = [f"where {guard}" for guard in self.guards]
        return "".join(f"    {s}\n" for s in [*lets, f"match {listed(self.roots)}", *guards])


@dataclass
class Definition:
    name: str
    parameters: list
    body: Body

    def __str__(self):
        return f"pattern {self.name}({listed(self.parameters)}) {{\n{self.body}}}\n"


@dataclass
class Use:
    """A call of a named pattern."""

    definition: Definition
    arguments: list

    def __str__(self):
        return f"{self.definition.name}({listed(self.arguments)})"


@dataclass
class Rule:
    """Replaces each root with a `mark` that records the variables, or with one of them."""

    number: int
    phase: int
    priority: int
    body: Body
    recorded: list
    forwards: str | None
    shapes: list  # for each root, the list that siblings collect, or None

    def __str__(self):
        values = f"[{listed(RECORDS.get(name[0], '{0}').format(name) for name in self.recorded)}]"
        marks = [
            f"[p.mark({self.number}, n, {values}) for n in range(len({siblings}))]"
            if siblings
            else f"p.mark({self.number}, {-1 - i}, {values})"
            for i, siblings in enumerate(self.shapes)
        ]
        head = f"rule r{self.number} phase {self.phase} priority {self.priority}"
        return f"{head} {{\n{self.body}    rewrite {self.forwards or listed(marks)}\n}}\n"


# A name's first letter tells a dimension, an op and a `**rest` from the other variables.
RECORDS = {
    "d": "None if {0} is None else {0} % 2",
    "o": "{0} is p.f",
    "r": 'None if {0} is None else [{0}["dim"] % 2, {0}["keep"]]',
}
