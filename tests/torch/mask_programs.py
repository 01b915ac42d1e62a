"""Random programs of the ops that masks are made of, as graph text that Python can also run."""

import itertools
import random
import re

import torch
import torch.nn.functional as F
from torch.fx.graph import dtype_abbrs

# The values of the symbolic sizes n and m. A static program has one of these.
SIZES = [(5, 5), (3, 7), (6, 2), (4, 3), (2, 2), (1, 4), (3, 1), (1, 1)]
FITTED = 5  # a shape is read off so many of them, in which no size is 1

# fmt: off
FILLERS = {
    "size": ["n", "m", "n", "m", "3", "1"],
    "int": ["0", "1", "-1", "2", "-2", "3", "n", "m"],
    "small": ["0", "1", "-1", "2", "-2"],
    "step": ["1", "2", "3"],
    "dim": ["0", "1", "-1", "-2"],
    "bound": ["None", "0", "1", "2", "-1", "-2", "n", "m"],
    "number": ["0", "1", "0", "1", "-1", "2", "0.0", "1.0", "0.5", "2.5", "0.1", "100", "257",
               "2049", "16777217", "4611686018427387904", "-1e9", "-inf", "inf", "nan", "-65504.0",
               "-3.4028234663852886e+38", "True", "n"],
    "dtype": [f"torch.{name}" for name in (
        "bool", "bool", "int64", "int64", "int32", "int8", "uint8", "float32", "float32", "float16",
        "bfloat16", "float64")],
    "compare": ["<", "<=", ">", ">=", "==", "!="],
    "binary": ["add", "sub", "mul", "minimum", "maximum", "floor_divide", "remainder", "fmod",
               "logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or",
               "bitwise_xor"],
    "update": ["add_", "sub_", "mul_", "floor_divide_", "remainder_", "logical_and_", "logical_or_",
               "logical_xor_", "bitwise_and_", "bitwise_or_", "bitwise_xor_", "copy_", "lt_", "le_",
               "gt_", "ge_", "eq_", "ne_"],
    "unary": ["neg", "abs", "relu", "sign", "logical_not", "bitwise_not", "log", "exp",
              "nan_to_num"],
    "test": ["isnan", "isinf", "isneginf", "isposinf", "isfinite"],
    "copy": ["clone", "contiguous", "detach", "t", "flatten", "flipud", "fliplr", "bool", "float"],
    "triangle": ["tril", "triu"],
    "reduce": ["any", "all", "sum"],
    "flag": ["True", "False"],
    "item": ["slice(None, None, None)", "slice({bound}, {bound}, None)", "{small}", "None",
             "Ellipsis", "slice({bound}, {bound}, {step})", "{i}"],
}

# x and y are any tensors, b is a bool one, and i an integer one.
SOURCES = [
    "torch.arange({size})", "torch.arange({small}, {size}, {step}, dtype={dtype})",
    "torch.arange({size}, -1, -1)", "torch.arange(254, 260, dtype={dtype})",
    "torch.ones({size}, {size}, dtype={dtype})", "torch.zeros(({size}, {size}), dtype={dtype})",
    "torch.full(({size}, {size}), {number}, dtype={dtype})", "torch.eye({size}, {size})",
    "torch.tensor({number}, dtype={dtype})", "torch.tensor([{number}, {number}, {number}])",
    "torch.tensor([[1, 0, {small}], [1, {small}, 0]])", "torch.scalar_tensor({number})",
    "rows {compare} columns", "rows - columns", "rows * {step}",
]
STEPS = [
    "{x} {compare} {y}", "{x} {compare} {number}", "{x} {compare} {int}", "{x}.{binary}({y})",
    "{x}.{binary}({number})", "{i}.{binary}({int})", "{number} - {x}", "{x} * {number}", "~{b}",
    "{b} & {b}", "{b} | {b}", "{x}.{unary}()", "{x}.{test}()", "{x}.{copy}()", "{x}.to({dtype})",
    "{x}.type_as({y})", "{x}.clamp({small}, {number})", "{x}.clamp_min({y})",
    "{x}.clamp_max({number})", "torch.div({i}, {small}, rounding_mode='floor')",
    "torch.div({i}, {step}, rounding_mode='trunc')", "torch.where({b}, {x}, {y})",
    "torch.where({b}, {number}, {number})", "{x}.masked_fill({b}, {number})",
    "{x}.{triangle}({int})", "torch.full_like({x}, {number})", "{x}.new_ones(({size},))",
    "torch.outer({x}, {y})", "{x}.unsqueeze({dim})", "{x}.transpose({dim}, {dim})",
    "{x}.permute(1, 2, 0)", "{x}.movedim({dim}, {dim})", "{x}.reshape({size}, -1)",
    "{x}.view(-1, {size})", "{x}.expand({size}, {size})", "{x}.expand(2, -1, -1)",
    "{x}.flip({dim})", "{x}.roll({int}, {dim})", "{x}.repeat({step}, {step})",
    "{x}.repeat_interleave({step}, {dim})", "{x}.narrow({dim}, {small}, {step})",
    "{x}.select({dim}, {small})", "{x}.diagonal({small})", "{x}.diag({small})",
    "{x}.diag_embed({small})", "{x}.unfold({dim}, 2, {step})", "{x}[{item}]",
    "{x}[({item}, {item})]", "{x}[({item}, {item}, {item})]", "{x}[({i}, {i})]",
    "{x}.index_select({dim}, {i})", "{x}.gather({dim}, {i})", "torch.cat([{x}, {y}], {dim})",
    "torch.stack([{x}, {y}], {dim})", "F.pad({x}, ({small}, {small}), value={number})",
    "F.pad({x}, (0, 1, {small}, 0))", "{x}.{reduce}({dim}, {flag})", "{x}.{reduce}()",
    "{x}.cumsum({dim})", "{x}.diff(dim={dim})", "torch.diff({x}, prepend={y})",
    "{x}.slice_scatter({y}, {dim}, {bound}, {bound}, {step})",
    "{x}.select_scatter({y}, {dim}, {small})", "{x}.diagonal_scatter({y}, {small})",
    "{x}.index_put(({i}, {i}), {y})", "torch.meshgrid({x}, {y}, indexing='xy')[{small}]",
    "torch.meshgrid({x}, {y}, indexing='ij')[{small}]", "torch.broadcast_tensors({x}, {y})[0]",
    "{x}.unbind({dim})[{small}]", "{x}.split({step}, {dim})[1]", "{x}.sin()",
    "{x}.rot90({small})", "torch.hstack([{x}, {y}])", "torch.vstack([{x}, {y}])",
    "F.one_hot({i}, 8)", "{x} / {step}",
]
WRITES = [
    "{x}.{update}({y})", "{x}.{update}({number})", "{x}.{unary}_()", "{x}.{triangle}_({int})",
    "{x}.masked_fill_({b}, {number})", "{x}.fill_({number})", "{x}.zero_()", "{x}.sin_()",
    "{x}.fill_diagonal_({number})", "{x}.clamp_({small}, {number})", "{x}[{item}] = {number}",
    "{x}[({item}, {item})] = {number}", "{x}[({item}, {item})] = {y}", "{x}[{b}] = {number}",
    "{x}[(Ellipsis, {b})] = {number}", "{x}[({i}, {i})] = {number}", "spoil({x})",
    "torch.add({x}, 1, out={y})",
]
# fmt: on

INPUTS = 'n: "Sym({n})", m: "Sym({m})", data: "f32[{n}, {m}]", pad: "b8[{m}]"'
FIRST_STEPS = {
    "down": "torch.arange(n)",
    "rows": "down[(slice(None, None, None), None)]",
    "columns": "torch.arange(m)",
}


def namespace(n, m):
    """What the text of a program needs to run, with new data."""
    data = torch.randint(-2, 3, (n, m)).float()
    data[0, 0] = torch.nan
    return {
        **{"torch": torch, "F": F, "inf": torch.inf, "nan": torch.nan, "device": torch.device},
        **{"n": n, "m": m, "data": data, "pad": torch.rand(m) < 0.5},
        "spoil": lambda x: x.fill_(1),
    }


def fitted_size(values):
    """A size in n and m that has these values, or None."""
    for a, b, c in itertools.product((0, 1, 2, 3), repeat=3):
        rests = {v - a * n - b * m - c * n * m for v, (n, m) in zip(values, SIZES, strict=False)}
        if len(rests) == 1:
            terms = [f"{k}*{each}" for k, each in [(a, "s0"), (b, "s1"), (c, "s0*s1")] if k]
            return " + ".join([*terms, str(rests.pop())])
    return None


class Program:
    """Statements that run at each of `sizes`, and now and then show a tensor to `probe.ask`."""

    def __init__(self, seed, symbolic, writes):
        self.random = random.Random(seed)
        self.symbolic = symbolic
        self.sizes = SIZES[:FITTED] if symbolic else [self.random.choice(SIZES)]
        self.worlds = [namespace(n, m) for n, m in self.sizes]
        self.names = ["data", "pad"]
        self.lines = []
        self.asked = 0
        for name, source in FIRST_STEPS.items():
            self.add(name, source)
        for count in range(24):
            kinds = [SOURCES] if count < 4 else [STEPS] * 5 + [SOURCES] + [WRITES] * 2 * writes
            self.add_some(f"v{count}", self.random.choice(self.random.choice(kinds)))
        for name in self.names[2:] if writes else []:
            self.ask(name)

    def add_some(self, name, template):
        for _ in range(6):
            if self.add(name, self.filled(template)):
                return

    def filled(self, template):
        return re.sub(r"\{(\w+)\}", lambda found: self.filler(found[1]), template)

    def filler(self, kind):
        if kind in FILLERS:
            return self.filled(self.random.choice(FILLERS[kind]))
        dtype = {"b": torch.bool, "i": torch.int64}.get(kind)
        names = [name for name in self.names if dtype in (None, self.worlds[0][name].dtype)]
        return self.random.choices(names, range(1, len(names) + 1))[0]

    def add(self, name, source):
        if several := re.fullmatch(r"(.*\))(\[-?\d\])", source):
            if self.run(f"{name}_all = {several[1]}") and self.run(f"{name}_all{several[2]}"):
                self.lines.append(f"{name}_all = {several[1]}")
                return self.add(name, f"{name}_all{several[2]}")
            return False
        if " = " in source:
            runs = self.run(source)
            self.lines += [f"{source}; {name} = None"] * runs
            return runs
        annotation = self.run(f"{name} = {source}") and self.annotation(name)
        if annotation:
            self.lines.append(f'{name}: "{annotation}" = {source}')
            self.names.append(name)
            self.ask(name)
        return bool(annotation)

    def run(self, statement):
        try:
            for world in self.worlds:
                exec(statement, world)
        except (RuntimeError, TypeError, IndexError, ValueError, AttributeError, OverflowError):
            return False
        return True

    def annotation(self, name):
        tensors = [world[name] for world in self.worlds]
        if any(not 0 < t.numel() <= 400 or t.dim() != tensors[0].dim() for t in tensors):
            return None
        sizes = [fitted_size(values) for values in zip(*(t.shape for t in tensors), strict=True)]
        if None in sizes:
            return None
        strides = "" if self.symbolic else list(tensors[0].stride())
        return f"{dtype_abbrs[tensors[0].dtype]}[{', '.join(sizes)}]{strides}"

    def ask(self, name):
        self.lines.append(f"asked{self.asked} = torch.ops.probe.ask({name}, {self.asked})")
        self.asked += 1

    @property
    def text(self):
        n, m = ("s0", "s1") if self.symbolic else self.sizes[0]
        lines = [f"def forward(self, {INPUTS.format(n=n, m=m)}):", *self.lines]
        outputs = "".join(f"asked{i}, " for i in range(self.asked))
        return "\n    ".join([*lines, f"return ({outputs})"]) + "\n"

    def shown(self, n, m):
        """The tensors that it shows. They end where a statement fails, or has another type."""
        tensors = []
        world = {**namespace(n, m), "ask": lambda x, _: tensors.append(x.clone())}
        for line in self.lines:
            try:
                exec(line.replace("torch.ops.probe.", ""), world)
            except (RuntimeError, IndexError, ValueError):
                break
            typed = re.match(r'(\w+): "\w+(\[.*?\])', line)
            if typed and list(world[typed[1]].shape) != eval(typed[2], {"s0": n, "s1": m}):
                break
        return tensors
