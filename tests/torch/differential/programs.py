"""Writes random programs, running each statement as it goes and keeping those that work.

Every value is a small whole number, so that a right rule changes no result by rounding. Only the
programs for the library's norms, activations and attention have fractions.
"""

import functools
import linecache
import random
import re
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F

from . import ops, regions
from . import templates as t

# A program has one theme and one setting. Each is given with how often it is drawn, and with how
# often each kind of template begins: where no other is under way, and within one.
THEMES = {
    "own rules": (55, {t.SINGLE_OPS: (4, 0.5), t.PATTERNS: (10, 1)}),
    "library": (25, {t.LIBRARY_EXACT: (14, 1.5)}),
    "rounded library": (20, {t.LIBRARY_ROUNDED: (11, 0.3), t.LIBRARY_EXACT: (3, 0.7)}),
}
SETTINGS = {
    "plain": (56, {}),
    "custom ops": (14, {t.CUSTOM_OPS: (9, 3)}),
    "collectives": (10, {t.COLLECTIVES: (8, 3)}),
    "streams": (10, {t.STREAMS: (5, 0.5)}),
    "regions": (10, {t.REGIONS: (25, 5)}),
}
SURROUNDINGS = {
    t.VIEWS: (3, 1),
    t.WRITES: (5, 3),
    t.UNRELATED_WRITES: (0, 7),
    t.RESHAPES: (0.6, 0.2),
    t.OTHERS: (2, 1),
}

NO_GRAD = "torch.no_grad()"
AUTOCAST = "torch.autocast('cpu', torch.bfloat16)"
# A CPU has no memory pools, but a pool leaves nothing in a graph except this annotation.
ZONES = ["FIRST", "SECOND", "torch.fx.traceback.annotate({'mempool': 1})"]
_SCOPE = {"torch": torch, "F": F, "FIRST": torch.Stream("cpu"), "SECOND": torch.Stream("cpu")}
_ASSIGNS = re.compile(
    r" [*+]?= |^[\w.]*(accumulate|_foreach_add_|add_flipped|note|wait_stream|dist\.\w+)\("
)
_NOT_FOR_DYNAMO = re.compile(
    r"[abc]\.(\w*squeeze|t|transpose)_\(|torch._foreach_add_\(\[(\w+), \2\]"
)
_NOT_FOR_A_BODY = re.compile(r"rand|bernoulli|dropout|\.data|accumulate")
_LARGEST = 100

_templates = functools.cache(t.parse)


@dataclass(frozen=True)
class Input:
    name: str
    needs_grad: bool = False
    is_transposed: bool = False


@dataclass(frozen=True)
class Program:
    seed: int
    source: str
    inputs: tuple = tuple(map(Input, "abc"))
    theme: str = "own rules"
    setting: str = "plain"

    @property
    def is_rounded(self):
        return self.theme == "rounded library"

    @property
    def sharing(self):
        """The inputs that share storage, in a call where some do."""
        return self.choose("sharing", ("ab", "ac", "bc", "abc", "abc"))

    def choose(self, purpose, choices):
        """The same for one seed and purpose, and unrelated to all else that the seed decides."""
        return random.Random(f"{self.seed} {purpose}").choice(choices)

    def function(self, for_dynamo=True):
        scope = _SCOPE | ops.SCOPE | (regions.TRACED if for_dynamo else regions.PLAIN)
        name = f"<program {self.seed}>"
        linecache.cache[name] = (0, None, self.source.splitlines(keepends=True), name)
        exec(compile(self.source, name, "exec"), scope)
        return scope["program"]

    def arguments(self, shared=()):
        """New tensors by name. Those named in `shared` are one storage."""
        generator = torch.Generator().manual_seed(self.seed)
        numbers = torch.randint(-3, 4, (4, 4, 4), generator=generator).float()
        if self.is_rounded:
            numbers = numbers / 2 + torch.rand(4, 4, 4, generator=generator)
        common, *own = numbers
        common = common.clone()
        tensors = {}
        for entry, data in zip(self.inputs, own, strict=False):
            data = common if entry.name in shared else data.clone()
            data = data.t() if entry.is_transposed else data
            tensors[entry.name] = data.detach().requires_grad_(entry.needs_grad)
        return tensors


class _Writer:
    """Writes one function, whose inputs are those of `blank`."""

    def __init__(self, blank, chance, kinds, modes=(), preamble=""):
        self.random = chance
        self.is_rounded = blank.is_rounded
        self.kinds = dict(kinds)
        self.modes = modes
        self.scope = _SCOPE | ops.SCOPE | regions.PLAIN
        exec(preamble, self.scope)
        self.inputs = blank.arguments()
        self.scope |= self.inputs
        self.names = list(self.inputs)
        self.recent = []  # what the last statement read and made
        self.unread = set()
        self.inner = set()  # values that a template will still read
        self.lines = []
        self.mode = None

    def operand(self):
        """Recent values come up most, so that statements bear on one another."""
        names = [n for n in self.names if n not in self.inner or self.random.random() < 0.15]
        weights = [
            (1 + 4 * (name in self.recent) + (name in self.unread))
            * (3 if self.scope[name].shape == (4, 4) else 1)
            for name in names
        ]
        return self.random.choices(names, weights)[0]

    def statements(self, template):
        """Adds one statement at each step, and ends early if one fails."""
        bound = {letter: self.operand() for letter in "XYZ"}
        parts = template.split("; ")
        for number, part in enumerate(parts):
            if part.startswith(("FIRST: ", "SECOND: ")):
                self.mode, part = part.split(": ")
            text = re.sub(r"\b[XYZ]\b|\$\d", lambda found: bound[found[0]], part)
            name = None if _ASSIGNS.search(text) else f"v{len(self.lines)}"
            if not self.add(text, name):
                break
            bound[f"${number}"] = name
            if number + 1 < len(parts):
                self.inner.add(name)
                yield True
        else:
            if template in _templates(t.REGIONS, self.is_rounded):
                self.kinds[t.REGIONS] = (0, 0)  # each takes as long to trace as a whole program

    def add(self, text, name):
        if _NOT_FOR_DYNAMO.match(text):
            return False
        line = f"{name} = {text}" if name else text
        try:
            exec(
                f"with {self.mode}: {line}" if self.mode in (NO_GRAD, AUTOCAST) else line,
                self.scope,
            )
        except (RuntimeError, IndexError, TypeError, ValueError):
            return False
        self.lines.append((self.mode, line))
        self.recent = re.findall(r"\b(?:v\d+|[abc])\b", line)
        self.unread -= set(self.recent)
        if not name:  # it may have written a mask's fill
            self.names = [n for n in self.names if n in self.inputs or _is_small(self.scope[n])]
        value = self.scope.get(name)
        if isinstance(value, torch.Tensor) and value.numel() and _is_small(value):
            self.names.append(name)
            self.unread.add(name)
        return True

    def change_mode(self):
        if self.modes == ZONES:
            if self.random.random() < 0.4:
                self.mode = self.random.choice([None, *ZONES])
        elif self.modes and self.random.random() < (0.35 if self.mode else 0.06):
            self.mode = None if self.mode else self.random.choice(self.modes)

    def write(self, length):
        begun = []
        while begun or len(self.lines) < length:
            self.change_mode()
            if len(self.lines) < length and (not begun or self.random.random() < 0.5):
                weights = [weight[bool(begun)] for weight in self.kinds.values()]
                (kind,) = self.random.choices(list(self.kinds), weights)
                template = self.random.choice(_templates(kind, self.is_rounded))
                begun.append(self.statements(template))
                steps = begun[-1]
            else:
                steps = self.random.choice(begun)
            if not next(steps, False):
                begun.remove(steps)

    def outputs(self):
        """Some values leave as they are, and others only by their elements."""
        chosen = [
            name
            for name in self.names[len(self.inputs) :]
            if self.random.random() < (0.85 if name in self.unread else 0.12)
        ]
        outputs = [
            self.random.choice([name, name, f"{name}.tril()", f"{name}.sum()"])
            if self.scope[name].dim() > 1
            else self.random.choice([name, f"{name}.sum()"])
            for name in chosen
            if self.has_gradient(self.scope[name])
        ]
        return outputs or ["a.sum()"]

    def has_gradient(self, value):
        """False if it needs one, and a write has spoilt that."""
        try:
            if value.requires_grad:
                leaves = [x for x in self.inputs.values() if x.requires_grad]
                torch.autograd.grad(value.sum(), leaves, retain_graph=True, allow_unused=True)
        except RuntimeError:
            return False
        return True

    def source(self, name, result):
        lines = [f"def {name}({', '.join(self.inputs)}):"]
        current = None
        for mode, line in self.lines:
            if mode and mode != current:
                lines.append(f"    with {mode}:")
            current = mode
            lines.append(" " * (8 if mode else 4) + line)
        return "\n".join([*lines, f"    return {result}", ""])


def _is_small(value):
    return value.detach().float().abs().max() <= _LARGEST


def _body(blank, chance, kinds):
    """A function for a higher-order op: it writes no input, and gives a new one like them."""
    blank = replace(blank, inputs=(Input("a"), Input("b")))
    while True:
        writer = _Writer(blank, chance, kinds)
        writer.write(chance.randint(2, 4))
        name = writer.names[-1]
        result, inputs = writer.scope[name], writer.inputs.values()
        source = writer.source("body", chance.choice([name, *[f"{name} + a.flip(0) - b"] * 2]))
        is_alike = (result.dtype, result.shape, result.stride()) == (torch.float32, (4, 4), (4, 1))
        is_apart = not any(x._version or torch._C._is_alias_of(x, result) for x in inputs)
        if is_alike and is_apart and not _NOT_FOR_A_BODY.search(source):
            return f"{source}region = as_region(body)\n"


def _draw(chance, table):
    return chance.choices(list(table), [weight for weight, _ in table.values()])[0]


def generate(seed):
    """It needs `ops.process_groups`."""
    torch.default_generator.manual_seed(seed)
    chance = random.Random(seed)
    theme, setting = _draw(chance, THEMES), _draw(chance, SETTINGS)
    grad_chance = chance.choice([0, 0.6])
    inputs = [Input(name, chance.random() < grad_chance, chance.random() < 0.1) for name in "abc"]
    blank = Program(seed, "", tuple(inputs), theme, setting)

    kinds = THEMES[theme][1] | SURROUNDINGS
    preamble = _body(blank, chance, kinds) if setting == "regions" else ""
    modes = (
        ZONES if setting == "streams" else [NO_GRAD] if blank.is_rounded else [NO_GRAD, AUTOCAST]
    )
    writer = _Writer(blank, chance, kinds | SETTINGS[setting][1], modes, preamble)
    writer.write(chance.randint(5, 13))
    ops.EFFECTS.clear()
    source = writer.source("program", f"{', '.join(writer.outputs())},")
    return replace(blank, source=preamble + source)
