"""Compares the `returns` clauses of rules/torch/ with what PyTorch computes.

The tool is given a graph of calls without annotations, and a probe of each result. A rule turns
each probe into a view, and the annotation that it writes for the view shows the inferred type.
"""

import ast
import collections
import dataclasses
import itertools
import pathlib
import re
import subprocess

import numpy
import pytest
import torch
import torch._inductor.inductor_prims
from random_calls import Size, random_arguments, with_symbols
from torch.utils._dtype_abbrs import dtype_abbrs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROOT = pathlib.Path(__file__).parents[2]
CALLS_PER_OP = 40
PROBES = """
op probe::use(Tensor x) -> () { tags reads_type_only }
op probe::tensor(Tensor(a) x) -> Tensor(a)
op probe::offset(Tensor x) -> Tensor
rule tensor allow shape, dtype, strides { match probe.tensor(x) rewrite aten.alias(x) }
rule offset allow shape, dtype, strides { match probe.offset(x) rewrite aten.empty([x.offset]) }
"""
TENSOR_TYPE = re.compile(r"(\w+)\[([^]]*)\](?:\[([^]]*)\])?")


@dataclasses.dataclass
class Layout:
    dtype: str
    shape: list
    strides: list | None
    offset: int | None = None

    def contradicts(self, actual):
        """Whether it says anything untrue. Strides count only where they lead to an element."""
        if (self.dtype, self.shape) != (actual.dtype, actual.shape):
            return True
        if 0 in self.shape:
            return False
        if None not in (self.offset, actual.offset) and self.offset != actual.offset:
            return True
        if self.strides is None or actual.strides is None:
            return False
        pairs = zip(self.shape, self.strides, actual.strides, strict=True)
        return any(size != 1 and ours != theirs for size, ours, theirs in pairs)


def layout_of(x):
    return Layout(dtype_abbrs[x.dtype], list(x.shape), list(x.stride()), x.storage_offset())


def read_layout(annotation):
    """Each symbol has the value in its name."""
    dtype, *lists = TENSOR_TYPE.match(annotation).groups()
    names = {"Min": min, "Max": max, "Mod": lambda a, b: a % b}
    numbers = [
        None if text is None else eval(re.sub(r"\b[su](\d+)", r"\1", f"[{text}]"), names)
        for text in lists
    ]
    return Layout(dtype, *numbers)


class Probed:
    """A graph under construction."""

    def __init__(self, write_size=str):
        self.write_size = write_size
        self.inputs, self.lines, self.probes = [], [], []

    def add_input(self, annotation):
        self.inputs.append(f'x{len(self.inputs)}: "{annotation}"')
        return f"x{len(self.inputs) - 1}"

    def add_node(self, call, annotation=""):
        self.lines.append(f"    n{len(self.lines)}{annotation} = {call}\n")
        return f"n{len(self.lines) - 1}"

    def argument(self, value):
        if isinstance(value, torch.Tensor):
            shape, strides = (
                ", ".join(map(self.write_size, sizes)) for sizes in (value.shape, value.stride())
            )
            return self.add_input(f"{dtype_abbrs[value.dtype]}[{shape}][{strides}]cpu offset=0")
        if isinstance(value, list):
            return f"[{', '.join(map(self.argument, value))}]"
        if isinstance(value, Size) and "s" in self.write_size(value):
            return self.add_input(f"Sym({self.write_size(value)})")
        return repr(value)

    def add_call(self, op, arguments):
        written = [
            f"{parameter.name} = " * parameter.kwarg_only + self.argument(arguments[parameter.name])
            for parameter in op._schema.arguments
        ]
        return self.add_node(f"torch.ops.{op}({', '.join(written)})")

    def probe(self, node):
        """Returns the place of its layout in what `run` gives."""
        for kind in ("tensor", "offset"):
            self.probes.append(self.add_node(f"torch.ops.probe.{kind}({node})", ': "f32[]cpu"'))
        return len(self.probes) // 2 - 1

    def run(self, tool, folder):
        (folder / "probes.rw").write_text(PROBES)
        header = f"def forward(self, {', '.join(self.inputs)}):\n"
        users = [f"    torch.ops.probe.use({probe})\n" for probe in self.probes]
        command = [tool, "opt", "-r", folder / "probes.rw", "-", "--stage", "pre_grad"]
        text = "".join([header, *self.lines, *users, "    return ()\n"])
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        views = dict(
            re.findall(r'(\w+): "([^"]*)" = torch\.ops\.aten\.(?:alias|empty)', done.stdout)
        )
        shown = [views.get(name) for name in re.findall(r"probe\.use\((\w+)\)", done.stdout)]
        layouts = [tensor and read_layout(tensor) for tensor in shown[::2]]
        for layout, offset in zip(layouts, shown[1::2], strict=True):
            if layout and offset:
                layout.offset = read_layout(offset).shape[0]
        return layouts


def typed_ops(path):
    """The functional overloads that the file's blocks name."""
    for space, family, overload in re.findall(r"(\w+)::(\w+)\.?(\w*)", path.read_text()):
        packet = getattr(getattr(torch.ops, space), family)
        for name in [overload] if overload else packet.overloads():
            op = getattr(packet, name)
            registered = torch._C._dispatch_has_kernel(op.name())
            has_named_dimensions = "name" in name.lower()  # earlier releases have such overloads
            if overload or (registered and not op._schema.is_mutable and not has_named_dimensions):
                yield op


def outcome(op, arguments):
    """The layouts of the results, or None if the call fails."""
    try:
        results = op(**arguments)
    except (RuntimeError, IndexError, ValueError, TypeError):
        return None
    results = results if isinstance(results, list | tuple) else [results]
    return [layout_of(x if isinstance(x, torch.Tensor) else torch.empty(x)) for x in results]


def probe_results(graph, op, arguments, count):
    node = graph.add_call(op, arguments)
    kinds = [str(result.type) for result in op._schema.returns]
    several = len(kinds) > 1 or kinds[0].startswith("List")
    nodes = [graph.add_node(f"{node}[{i}]") for i in range(count)] if several else [node]
    if "Tensor" not in kinds[0]:
        nodes = [graph.add_node(f"torch.ops.aten.empty.memory_format([{n}])") for n in nodes]
    return [graph.probe(node) for node in nodes]


def describe(op, arguments):
    def show(value):
        if isinstance(value, list):
            return [show(item) for item in value]
        return layout_of(value) if isinstance(value, torch.Tensor) else value

    return f"{op}({ {name: show(value) for name, value in arguments.items()} })"


def compare(tool, folder, ops, write_size):
    """Returns the faults, and for each op how many calls were valid and how many of those typed."""
    graph, calls = Probed(write_size), []
    for op in ops:
        for seed in range(CALLS_PER_OP):
            arguments = random_arguments(op, seed)
            actual = outcome(op, arguments)
            places = probe_results(graph, op, arguments, 1 if actual is None else len(actual))
            calls.append((op, arguments, actual, places))
    layouts = graph.run(tool, folder)
    faults, valid, typed = [], collections.Counter(), collections.Counter()
    for op, arguments, actual, places in calls:
        inferred = [layouts[place] for place in places]
        dtype = inferred[0].dtype if inferred and inferred[0] else None
        if dtype == "bc32" and not hasattr(torch, "bcomplex32"):
            continue  # earlier releases promote to a wider dtype
        if actual is None and dtype in ("c32", "bc32"):
            continue  # the CPU lacks most kernels for these
        pairs = zip(inferred, actual or [None], strict=False)
        if any(ours and (not theirs or ours.contradicts(theirs)) for ours, theirs in pairs):
            faults.append(f"{describe(op, arguments)} gives {actual}, not {inferred}")
        valid[op] += actual is not None
        typed[op] += actual is not None and all(inferred)
    return faults, valid, typed


@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize(
    "topic", ["pointwise", "reduction", "matmul", "view", "copy", "creation", "layer"]
)
def test_random_calls(tool, tmp_path, topic, symbolic):
    ops = list(dict.fromkeys(typed_ops(ROOT / "rules" / "torch" / f"types_{topic}.rw")))
    faults, valid, typed = compare(tool, tmp_path, ops, with_symbols if symbolic else str)
    assert faults == []
    assert typed.total() >= (0.7 if symbolic else 0.85) * valid.total()
    assert [op for op in ops if not typed[op]] == []


def test_a_call_that_is_said_to_fail_does(tool, tmp_path):
    graph, calls = Probed(), []
    for op in dict.fromkeys(typed_ops(ROOT / "rules" / "torch" / "failures.rw")):
        kinds = {each.name: str(each.type) for each in op._schema.arguments}
        tensors = [name for name, kind in kinds.items() if kind == "Tensor"]
        defaults = {each.name: each.default_value for each in op._schema.arguments}
        for dtypes in itertools.product(
            [torch.bool, torch.int64, torch.float32], repeat=len(tensors)
        ):
            for rank in (2, 3):
                arguments = {
                    name: 1 if kinds[name] in ("number", "int") else value
                    for name, value in defaults.items()
                }
                arguments |= {
                    name: torch.ones([2] * rank, dtype=d)
                    for name, d in zip(tensors, dtypes, strict=True)
                }
                graph.add_node(
                    f"torch.ops.probe.ask({graph.add_call(op, arguments)}, {len(calls)})"
                )
                calls.append((op, arguments))
    rules = tmp_path / "ask.rw"
    rules.write_text("""
        op probe::ask(Tensor x, int n) -> Tensor
        op probe::fails(int n) -> Tensor
        rule ask allow unchecked {
            match probe.ask(x, n) where x.has_tag("fails") rewrite probe.fails(n)
        }
    """)
    text = f"def forward(self, {', '.join(graph.inputs)}):\n{''.join(graph.lines)}    return ()\n"
    command = [tool, "opt", "-r", rules, "-", "--stage", "pre_grad"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    failing = [calls[int(n)] for n in re.findall(r"probe\.fails\.default\((\d+)", done.stdout)]
    assert len(failing) > 200
    assert [describe(*call) for call in failing if outcome(*call)] == []


def test_indexing(tool, tmp_path):
    choices = "0 | -1 | 3 | None | ... | : | 1: | :-1:2 | 5: | rows"
    indices = [
        ", ".join(items)
        for n in (2, 3)
        for items in itertools.product(choices.split(" | "), repeat=n)
    ]
    scope = {"x": torch.empty(2, 3, 4), "rows": torch.tensor([[1, 0]])}
    graph = Probed()
    names = {name: graph.argument(value) for name, value in scope.items()}
    cases = [i for i in indices if i.count("...") < 2]
    for index in cases:
        written = repr(eval(f"numpy.s_[{index}]", {"numpy": numpy, "rows": "rows"}))
        written = written.replace("'rows'", names["rows"])
        graph.probe(graph.add_node(f"{names['x']}[({written})]"))
    for index, ours in zip(cases, graph.run(tool, tmp_path), strict=True):
        try:
            theirs = layout_of(eval(f"x[{index}]", scope))
        except IndexError:
            assert ours is None, index
            continue
        is_mixed = "rows" in index and not set(index.split(", ")) <= {"rows", ":"}
        assert ours or is_mixed, index
        assert not (ours and ours.contradicts(theirs)), index


def add_statements(graph, function):
    """Repeats each annotated call on inputs that have its arguments' annotations."""
    renamed = {
        a.arg: graph.add_input(a.annotation.value) for a in function.args.args if a.annotation
    }
    for statement in function.body:
        annotated = isinstance(statement, ast.AnnAssign)
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or not statement.value:
            continue
        target = statement.target if annotated else statement.targets[0]
        source = ast.unparse(statement.value)
        reads = [node for node in ast.walk(statement.value) if isinstance(node, ast.Name)]
        if isinstance(target, ast.Name) and source != "None":
            if all(read.id in renamed or read.id in ("torch", "device", "inf") for read in reads):
                for read in reads:
                    read.id = renamed.get(read.id, read.id)
                renamed[target.id] = graph.add_node(ast.unparse(statement.value))
                if annotated and TENSOR_TYPE.match(statement.annotation.value):
                    yield source, statement.annotation.value, graph.probe(renamed[target.id])
            if annotated:
                renamed[target.id] = graph.add_input(statement.annotation.value)


@pytest.mark.parametrize("name", sorted(p.name for p in (ROOT / "tests" / "graphs").glob("*.*.py")))
def test_sample_graphs(tool, tmp_path, name):
    tree = ast.parse((ROOT / "tests" / "graphs" / name).read_text().replace("<lambda>", "Graph"))
    forward = next(node for node in ast.walk(tree) if getattr(node, "name", "") == "forward")
    graph = Probed()
    probed = list(add_statements(graph, forward))
    layouts = graph.run(tool, tmp_path)
    typed = [
        (call, annotation, layouts[place]) for call, annotation, place in probed if layouts[place]
    ]
    assert [row for row in typed if row[2].contradicts(read_layout(row[1]))] == []
    assert len(typed) >= 0.85 * len(probed) > 0


@pytest.mark.parametrize(("stated", "strides"), [("", None), ("[8, 4, 2, 1]", [8, 4, 2, 1])])
def test_strides_that_rest_on_an_assumption_are_not_written(tool, tmp_path, stated, strides):
    graph = Probed()
    first = graph.add_input("f32[2, 2, 2, 2][8, 1, 4, 2]cpu")
    second = graph.add_input(f"f32[2, 2, 2, 2]{stated}cpu")
    graph.probe(graph.add_node(f"torch.ops.aten.cat.default([{first}, {second}])"))
    assert graph.run(tool, tmp_path) == [Layout("f32", [4, 2, 2, 2], strides, 0)]
