"""Writes random programs, running each statement as it goes and keeping those that work.

Every value is a small whole number, so that a right rule changes no result by rounding.
"""

import contextlib
import linecache
import random
import re
from dataclasses import dataclass

import torch
import torch.nn.functional as F


@torch.library.custom_op("differential::accumulate", mutates_args=["total"])
def accumulate(total: torch.Tensor, x: torch.Tensor) -> None:
    total.add_(x.sum().clamp(1, 2).to(total.dtype))


# In a template, `;` divides statements, and others may come between them. A statement without `=`
# gets a new name, which later ones know as $0, $1 and so on. X, Y and Z are earlier values.
SINGLE_OPS = """
    X * 1 | 1 * X | X * 1.0 | X + 0 | X.clone() | X[2:].clone() | X.view(4, 4) | X.contiguous()
    X.to(torch.float32) | X[0:4] | X[0:3] | F.dropout(X, 0.5, False) | F.threshold(X, 0, 0)
    X.flatten(0, 0) | X.expand_as(X) | +X | X / 1 | X * 4 | X - 1 | X - 2 | X[1].repeat(4, 1)
    X * 5 | X + 9 | X.roll(4, 0) | X.roll(1, 0) | X.roll(3, 0)
"""
PATTERNS = """
    -X; $0 + Y                            | -X; Y + $0                  | X.neg(); torch.add($0, Y)
    -X; torch.add($0, Y, alpha=2)         | X * 2; $0 + X               | -X; $0 * Y
    X @ Y; $0 + Z                         | X.abs(); Y.abs(); $0 * $1   | X.abs(); $0.relu()
    X.detach(); $0.detach()               | X.t(); $0.t()
    X.split(2); torch.cat([$0[0], $0[1]]) | X.split(2); torch.cat([$0[1], $0[0]])
    X.sign(); X.sign()                    | X @ Y; X @ Z                | X ** 1; X.t(); $1 ** 1
    X.add(Y, alpha=2); $0.add(Z, alpha=3) | X * 6; $0.permute(0, 1)
    X.add(Y, alpha=2); $0.relu(); $0.add($1, alpha=3)
    X.add(Y, alpha=2); $0.abs(); Z.relu(); $0.add($2, alpha=3)
    X + Y; $0.relu_()                     | X + Y; F.relu($0, inplace=True)
    -X; $0 += Y; $0.relu_()               | -X; $0.add_(Y); torch.relu_($1)
    X.view(-1); $0.relu_(); $1.sum()      | X.add_(2); $0 * 3
    X[::2].clone(); $0.contiguous()       | X - 2; $0 * 3; $1.view(-1)  | X - 1; $0.reshape(-1)
    X * 8; X * 8                          | X * 8; X * 8; $0 + $1
    X.relu(); $0 + 7                      | X.abs(); $0 + 7
    torch.randint(3, (4, 4)); $0 + 1      | torch.randint(4, (4, 4)); $0 * 0
    torch.randint(5, (4, 4)); -$0
    torch.randint(6, (4, 4)); torch.randint(7, (4, 4)); $0 - $1
"""
VIEWS = """
    X.t() | X.T | X.view(-1) | X.reshape(2, 8) | X.reshape(4, 4) | X.flatten() | X[1] | X[:, 1]
    X[1:3] | X[::2] | X[...] | X[None] | X[:, :1].expand(4, 4) | X[1, 1:] | X.diagonal()
    X.narrow(0, 1, 2) | X.unsqueeze(0) | X.squeeze() | X.transpose(0, -1) | X.unfold(0, 2, 1)
    X.chunk(2)[1] | X.unbind()[2] | X.split(4)[0] | X.detach() | X.view_as(Y) | X.movedim(0, -1)
    X.as_strided((2, 2), (1, 2), 1) | X.as_strided((4,), (1,)) | X.float() | X.type_as(Y)
    torch.atleast_2d(X) | torch.broadcast_tensors(X, Y)[0] | torch.einsum('ij->ji', X) | X.ravel()
    X.mT | X.real | X.unflatten(0, (2, 2)) | X.tensor_split(2)[1] | X.cpu() | torch.as_tensor(X)
    X.sum_to_size(4, 4) | X.broadcast_to(4, 4) | torch.meshgrid(X[0], Y[1])[1]
"""
WRITES = """
    X.add_(1) | X.mul_(2) | X.sub_(Y) | X.copy_(Y) | X.zero_() | X.neg_() | X *= 2 | X += Y
    X[0] = 3 | X[:, 1] = Y[0] | X[Y > 0] = 2 | X.view(-1).mul_(3) | X.t().add_(1) | X[1].fill_(5)
    F.relu(X, inplace=True) | F.hardtanh(X, -1.0, 1.0, True) | torch.mul(Y, 3, out=X)
    X.masked_fill_(Y > 0, 4) | X.detach().add_(1) | torch._foreach_add_([X, Y], 1) | X.clamp_(-1, 1)
    accumulate(X, Y) | torch.ops.differential.accumulate(X, Y) | X.bernoulli_(0.5)
    X.index_add_(0, torch.arange(4), Y) | X.index_put_((torch.arange(4).flip(0),), Y) | X.tril_()
    X.data.mul_(2) | X.fill_diagonal_(3) | F.leaky_relu(X, 2.0, True)
    F.dropout(X, 0.5, True, True) | torch.cat([Y[:2], Z[:2]], out=X)
    torch.nn.init.constant_(X, 2)
"""
RESHAPES = "X.unsqueeze_(0) | X.t_() | X.squeeze_() | X.transpose_(0, -1) | X.unsqueeze_(1)"
OTHERS = """
    X + Y | X - Y | X * Y | X.relu() | X.flip(0) | X.sum(0) | X.amax(0) | torch.cat([X, Y])[2:6]
    X.long() | X > 0 | X.bfloat16() | X.t().contiguous() | torch.where(X > 0, X, Y)
    F.dropout(X, 0.5) | (torch.rand(4, 4) * 4).floor() | torch.randint_like(X, 3)
    X.max(0)[0] | X.sort(1)[0] | X.masked_fill(Y > 0, 1) | F.linear(X, Y)
"""
UNRELATED_WRITES = """
    X.new_ones(4, 4).add_(Y) | X.flip(0).mul_(2) | X.tril().t().neg_() | accumulate(X.triu(), Y)
    F.relu(X.flip(0), inplace=True) | X.new_zeros(4); $0[1] = 2
"""
# How often each kind begins: where no template is under way, and within one.
KINDS = {
    SINGLE_OPS: (4, 0.5),
    PATTERNS: (10, 1),
    VIEWS: (3, 1),
    WRITES: (5, 3),
    UNRELATED_WRITES: (0, 7),
    RESHAPES: (0.6, 0.2),
    OTHERS: (2, 1),
}
TEMPLATES = [[item.strip() for item in re.split(r"[|\n]", kind.strip())] for kind in KINDS]

MODES = {
    None: contextlib.nullcontext,
    "torch.no_grad()": torch.no_grad,
    "torch.autocast('cpu', torch.bfloat16)": lambda: torch.autocast("cpu", torch.bfloat16),
}
SCOPE = {"torch": torch, "F": F, "accumulate": accumulate}
_ASSIGNS = re.compile(r" [*+]?= |^[\w.]*(accumulate|_foreach_add_)\(")
_NOT_FOR_DYNAMO = re.compile(r"[abc]\.(\w*squeeze|t|transpose)_\(")
_LARGEST = 100


@dataclass(frozen=True)
class Input:
    name: str
    needs_grad: bool
    is_transposed: bool


@dataclass(frozen=True)
class Program:
    seed: int
    inputs: tuple
    source: str

    def function(self):
        scope = dict(SCOPE)
        name = f"<program {self.seed}>"
        linecache.cache[name] = (0, None, self.source.splitlines(keepends=True), name)
        exec(compile(self.source, name, "exec"), scope)
        return scope["program"]

    def arguments(self, shared=()):
        """New tensors by name. Those named in `shared` are one storage."""
        generator = torch.Generator().manual_seed(self.seed)
        common, *own = torch.randint(-3, 4, (4, 4, 4), generator=generator).float()
        common = common.clone()
        tensors = {}
        for entry, data in zip(self.inputs, own, strict=True):
            data = common if entry.name in shared else data.clone()
            data = data.t() if entry.is_transposed else data
            tensors[entry.name] = data.detach().requires_grad_(entry.needs_grad)
        return tensors


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        grad_chance = self.random.choice([0, 0.6])
        inputs = [
            Input(name, self.random.random() < grad_chance, self.random.random() < 0.1)
            for name in "abc"
        ]
        self.blank = Program(seed, tuple(inputs), "")
        self.values = self.blank.arguments()
        self.names = list(self.values)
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
            * (3 if self.values[name].shape == (4, 4) else 1)
            for name in names
        ]
        return self.random.choices(names, weights)[0]

    def statements(self, template):
        """Adds one statement at each step, and ends early if one fails."""
        bound = {letter: self.operand() for letter in "XYZ"}
        parts = template.split("; ")
        for number, part in enumerate(parts):
            text = re.sub(r"\b[XYZ]\b|\$\d", lambda found: bound[found[0]], part)
            name = None if _ASSIGNS.search(text) else f"v{len(self.lines)}"
            if not self.add(text, name):
                break
            bound[f"${number}"] = name
            if number + 1 < len(parts):
                self.inner.add(name)
                yield True

    def add(self, text, name):
        if _NOT_FOR_DYNAMO.match(text):
            return False
        line = f"{name} = {text}" if name else text
        try:
            with MODES[self.mode]():
                exec(line, SCOPE, self.values)
        except (RuntimeError, IndexError, TypeError, ValueError):
            return False
        self.lines.append((self.mode, line))
        self.recent = re.findall(r"\b(?:v\d+|[abc])\b", line)
        self.unread -= set(self.recent)
        value = self.values.get(name)
        if isinstance(value, torch.Tensor) and value.numel() and _is_small(value):
            self.names.append(name)
            self.unread.add(name)
        return True

    def write(self):
        begun = []
        length = self.random.randint(5, 13)
        while begun or len(self.lines) < length:
            if self.random.random() < (0.35 if self.mode else 0.06):
                self.mode = None if self.mode else self.random.choice(list(MODES)[1:])
            if len(self.lines) < length and (not begun or self.random.random() < 0.5):
                weights = [weight[bool(begun)] for weight in KINDS.values()]
                (kind,) = self.random.choices(TEMPLATES, weights)
                begun.append(self.statements(self.random.choice(kind)))
                steps = begun[-1]
            else:
                steps = self.random.choice(begun)
            if not next(steps, False):
                begun.remove(steps)
        return Program(self.blank.seed, self.blank.inputs, self.source())

    def outputs(self):
        """Some values leave as they are, and others only by their elements."""
        chosen = [
            name
            for name in self.names[3:]
            if self.random.random() < (0.85 if name in self.unread else 0.12)
        ]
        outputs = [
            self.random.choice([name, name, f"{name}.tril()", f"{name}.sum()"])
            if self.values[name].dim() > 1
            else self.random.choice([name, f"{name}.sum()"])
            for name in chosen
            if _has_gradient(self.values[name], self.values)
        ]
        return outputs or ["a.sum()"]

    def source(self):
        lines = ["def program(a, b, c):"]
        current = None
        for mode, line in self.lines:
            if mode and mode != current:
                lines.append(f"    with {mode}:")
            current = mode
            lines.append(" " * (8 if mode else 4) + line)
        return "\n".join([*lines, f"    return {', '.join(self.outputs())},", ""])


def _is_small(value):
    return value.detach().float().abs().max() <= _LARGEST


def _has_gradient(value, values):
    """False if it needs one, and a write has spoilt that."""
    try:
        if value.requires_grad:
            leaves = [values[name] for name in "abc" if values[name].requires_grad]
            torch.autograd.grad(value.sum(), leaves, retain_graph=True, allow_unused=True)
    except RuntimeError:
        return False
    return True


def generate(seed):
    torch.default_generator.manual_seed(seed)
    return _Writer(seed).write()
