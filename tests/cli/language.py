"""Runs rules on small graphs through the tool, and gives a result that is easy to check.

A graph is written as its signature and a body, and comes back as one nested expression for each
output, without `torch.ops.` and without overloads:

    engine.rewrite("rule r { match x * 1 rewrite x }", "aten.sin(x * 1)").outputs == ["aten.sin(x)"]
"""

import ast
import json
import math
import re
import resource
import subprocess
import textwrap
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STAGES = ("pre_grad", "joint", "post_grad")
INPUTS = 'x: "f32[4, 4][4, 1]cpu", y: "f32[4, 4][4, 1]cpu", z: "f32[4, 4][4, 1]cpu"'

# Every run has these. `saw` records what a rule bound; `use` keeps a value from being an output.
OPS = """
op t::saw(Any what) -> Tensor
op t::use(Any what) -> Tensor
op t::f(Tensor x) -> Tensor { returns like(x) }
op t::g(Tensor x) -> Tensor { returns like(x) }
op t::h(Tensor x) -> Tensor { returns like(x) }
op t::two(Tensor x) -> (Tensor, Tensor) { returns like(x), like(x) }
"""


def rule(body, header=""):
    return f"rule r {header} {{\n    {body}\n}}"


def graph(body, inputs=INPUTS):
    """Graph text. The last of the statements, which `;` or lines divide, lists the outputs."""
    *statements, outputs = (s.strip() for s in re.split(r"[;\n]", body.strip()))
    lines = [f"def forward(self, {inputs}):", *statements, f"return ({outputs},)"]
    return (
        re.sub(r"(?<![\w.])(t|demo|higher_order)\.", r"torch.ops.\1.", "\n    ".join(lines)) + "\n"
    )


class _Inliner(ast.NodeTransformer):
    def __init__(self):
        self.values = {}

    def visit_Name(self, node):
        return self.values.get(node.id, node)

    def visit_Attribute(self, node):
        parts = ast.unparse(node).split(".")
        if parts[:2] == ["torch", "ops"]:
            return ast.parse(".".join(parts[2:4]), mode="eval").body
        return self.generic_visit(node)


def statements(text):
    """The name and the syntax tree of each node that a graph computes, then of its `return`."""
    forward = next(n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef))
    for statement in forward.body:
        value = statement.value
        if isinstance(statement, ast.AnnAssign):
            yield statement.target.id, value
        elif isinstance(statement, ast.Return):
            yield "return", value
        elif not (isinstance(value, ast.Constant) and value.value is None):
            yield statement.targets[0].id, value


@dataclass
class Result:
    text: str
    fired: dict
    refused: dict
    stats: dict
    messages: str

    @property
    def outputs(self):
        inliner = _Inliner()
        for name, value in statements(self.text):
            inliner.values[name] = inliner.visit(value)
        return [ast.unparse(output) for output in inliner.values["return"].elts]

    @property
    def calls(self):
        """The op of each node that calls one, in order and with its overload."""
        return re.findall(r"(?m)^[^=#]+= torch\.ops\.([\w.]+)\(", self.text)


@dataclass
class Fault:
    file: str
    line: int
    column: int
    message: str
    text: str  # the source line from the column on
    messages: str


class Engine:
    """The tool, in a folder of its own."""

    def __init__(self, tool, folder):
        self.tool = tool
        self.folder = folder
        self.write("ops.rw", OPS)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")

    def run(self, rules, body, *options, inputs=INPUTS, stage="post_grad", memory=None):
        """`memory` caps the address space, but not under AddressSanitizer, which maps terabytes."""
        capped = memory and b"__asan_init" not in self.tool.read_bytes()
        self.write("rules.rw", rules)
        text = body if "def forward" in body else graph(body, inputs)
        command = [self.tool, "opt", "-r", "ops.rw", "-r", "rules.rw", "-", "--stage", stage]
        return subprocess.run(
            [*command, "--stats", "-", *options],
            cwd=self.folder,
            input=text,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_AS, (memory,) * 2)
            if capped
            else None,
        )

    def rewrite(self, rules, body, *options, **where):
        done = self.run(rules, body, *options, **where)
        assert done.returncode == 0, done.stderr
        start = done.stdout.rindex("\n{\n") + 1
        stats = json.loads(done.stdout[start:])
        return Result(done.stdout[:start], stats["fired"], stats["refused"], stats, done.stderr)

    def fault(self, rules, body="t.f(x)", *options, **where):
        """The first error of a run that must fail."""
        done = self.run(rules, body, *options, **where)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        found = re.search(r"(?m)^(.+?):(\d+):(\d+): error: (.*)\n.*\n[ \t]*\^", done.stderr)
        assert found, done.stderr
        file, line, column = found[1], int(found[2]), int(found[3])
        source = (self.folder / file).read_text(encoding="utf-8").split("\n")[line - 1]
        return Fault(file, line, column, found[4], source[column - 1 :], done.stderr)

    def bindings(self, pattern, body, shown="", *options, before="", **where):
        """The text of the list `[shown]` once the pattern matches the output; None if it does not.

        `pattern` may go on with `let` and `where`, and `before` has declarations for it.
        """
        rule = f"rule probe allow unchecked {{ match {pattern} rewrite t.saw([{shown}]) }}"
        body = re.sub(r"([^;\n]+)$", r"t.use(\1)", body.strip())
        (output,) = self.rewrite(f"{before}\n{rule}", body, *options, **where).outputs
        found = re.fullmatch(r"t\.use\(t\.saw\(\[(.*)\]\)\)", output)
        return found and found[1]

    def matches(self, pattern, body, *options, **where):
        return self.bindings(pattern, body, "", *options, **where) is not None

    def value(self, expression, *options, **where):
        """A constant that an expression gives, where `x`, `y` and `z` are the inputs."""
        text = self.bindings("t.use([x, y, z])", "t.use([x, y, z])", expression, *options, **where)
        assert text is not None, f"{expression} has no value"
        return eval(text, {"inf": math.inf, "nan": math.nan})

    def truth(self, condition, operands="x, y, z", *options, before="", **where):
        """True or False if a guard can prove so, else None. `x`, `y` and `z` are the `operands`.

        Statements may stand before the operands.
        """
        *setup, operands = operands.split(";")
        names = ", ".join("xyz"[: len(ast.parse(f"[{operands}]", mode="eval").body.elts)])
        rules = [
            f"rule {name} allow unchecked {{ match t.use([{names}]) where {guard}"
            " rewrite t.saw(0) }"
            for name, guard in (("yes", condition), ("no", f"not ({condition})"))
        ]
        body = ";".join([*setup, f"t.use([{operands}])"])
        fired = self.rewrite("\n".join([before, *rules]), body, *options, **where).fired
        return "yes" in fired if fired else None
