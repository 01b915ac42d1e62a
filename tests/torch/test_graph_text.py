"""What PyTorch prints goes through the tool with no rules, and must compute the same."""

import ast
import collections
import copy
import enum
import math
import operator
import re
import subprocess
from pathlib import Path

import graph_text
import pytest
import torch
import torch.nn.functional as F
from torch import fx
from torch._dynamo import functional_export
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.graph import _BoxedCodeGen, _ExportCodeGen, _PyTreeInfo
from torch.utils import _pytree as pytree

SAMPLES = sorted((Path(__file__).parent.parent / "graphs").glob("*.py"))

Pair = collections.namedtuple("Pair", "first second")


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


def pick(pair, side):
    return pair.first if side is Side.LEFT else pair.second


def total(tensors):
    return sum(tensors)


def rewrite(tool, text):
    command = [tool, "opt", "--stage", "pre_grad", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr + text
    return done.stdout


def lines_of(text):
    """The lines that must come back as they were."""
    lines = (line.rstrip() for line in text.strip().splitlines())
    kept = (line for line in lines if line and "_symbolic_trace.wrap(" not in line)
    return [re.sub(r"class <(\w+)>", r"class _\1_", line) for line in kept]


def printings(module):
    yield module.code
    yield module.print_readable(print_output=False)
    yield module.print_readable(
        print_output=False, include_stride=True, include_device=True, expanded_def=True
    )


def assert_same_result(module, text, inputs):
    scope = {
        name: value
        for part in module.modules()
        if isinstance(part, fx.GraphModule)
        for name, value in part.graph.python_code("self").globals.items()
    }
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    with torch.no_grad():
        torch.manual_seed(0)
        result = graph_text.load(text, root=module, scope=scope)(*ours)
        torch.manual_seed(0)
        expected = module(*theirs)
    torch.testing.assert_close((result, ours), (expected, theirs), rtol=0, atol=0, equal_nan=True)


def assert_round_trips(tool, module, inputs):
    for text in printings(module):
        written = rewrite(tool, text)
        assert lines_of(written) == lines_of(text)
        assert_same_result(module, written, inputs)


def arithmetic(x, y):
    a = (-x + 2 * y - 1 / (y + 3)) ** 2 // 0.25 % 3
    bits = ((x > y) & (x <= 0.5) | (x != y) ^ ~(x == 0)).long()
    return +a @ y.T, bits << 2 >> 1, 2**x, x * -1, x * 1e-7, x >= -0.0, x < 1e30


def indexing(x, y):
    order = y[0].argsort()
    return x[1:, None], x[..., ::2], x[-1, 2], x[order], x[:, order].mT, x[: y.shape[0] - 1]


def constants(x, y):
    a = x.to(torch.float16).masked_fill(y > 0, -math.inf).clamp(max=math.inf)
    b = torch.full_like(x, math.nan, device=torch.device("cpu"), layout=torch.strided)
    c = x.contiguous(memory_format=torch.contiguous_format) * (1 + 2j) + complex(0, -1)
    return a, b, c, torch.einsum("ij,jk->ik", x, y), F.gelu(x, approximate="tanh"), None


def several_results(x, y):
    values, indices = torch.max(x, dim=1)
    left, right = y.split(2, dim=-1)
    return {"values": values, "it's": [indices, (left,)], "right": torch.cat([right, left], 1)}


def writes(x, y):
    view = x[:, 1:3]
    view += 1
    x[0] = 2.0
    y *= x
    F.relu(y, inplace=True)
    x.view(-1).mul_(3)
    return view, x - y, torch.rand_like(x)


def sizes(x, y):
    count = x.shape[0]
    count += 1
    return torch.cat([x, y]).reshape(-1, 2) / math.sqrt(count), x.new_ones(count * 2, count // 2)


def branches(x, y):
    def inner(t):
        return torch.cond(t.max() > 1, torch.sin, torch.cos, (t,))

    return torch.cond(x.sum() > 0, inner, torch.tanh, (y,))


def modes(x, y):
    with torch.no_grad(), torch.autocast("cpu"):
        return x @ y


class Program(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        return self.function(x, y)


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stack = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
        self.scales = torch.nn.ParameterList([torch.randn(4)])
        self.register_buffer("offset", torch.randn(4))

    def forward(self, x, y):
        return self.stack(x) * self.scales[0] + self.offset + y


def by_symbolic_trace(program, inputs):
    return fx.symbolic_trace(program), inputs


def by_make_fx(program, inputs):
    return make_fx(program)(*copy.deepcopy(inputs)), inputs


def by_make_fx_with_symbols(program, inputs):
    return make_fx(program, tracing_mode="symbolic")(*inputs), inputs


def by_export(program, inputs):
    return torch.export.export(program, inputs).module(), inputs


def by_dynamo(program, inputs):
    captured = []

    def backend(module, _):
        def record(*arguments):
            captured.append((module, copy.deepcopy(arguments)))
            return module(*arguments)

        return record

    torch._dynamo.reset()
    torch.compile(program, backend=backend, fullgraph=True, dynamic=True)(*copy.deepcopy(inputs))
    return captured[0]


EVERYWHERE = [arithmetic, indexing, constants, several_results]
TRACES = [
    *((by_symbolic_trace, program) for program in [*EVERYWHERE, sizes, Layers]),
    *((by_make_fx, program) for program in [*EVERYWHERE, writes, Layers]),
    *((by_make_fx_with_symbols, program) for program in [indexing, sizes]),
    *((by_export, program) for program in [constants, several_results, branches, modes, Layers]),
    *((by_dynamo, program) for program in [*EVERYWHERE, writes, sizes, branches, modes, Layers]),
]


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return torch.randn(4, 4), torch.randn(4, 4)


@pytest.mark.parametrize(("trace", "program"), TRACES, ids=lambda item: item.__name__)
def test_traced_program(tool, inputs, trace, program):
    module = program() if isinstance(program, type) else Program(program)
    assert_round_trips(tool, *trace(module, inputs))


def test_python_signature(tool, inputs):
    def program(input: torch.Tensor, rest: list[torch.Tensor], scale: float = 2.0) -> torch.Tensor:
        return input * scale + rest[0]

    def variadic(x, *others, **named):
        return x + others[0]

    assert_round_trips(tool, fx.symbolic_trace(program), (inputs[0], [inputs[1]]))
    assert_round_trips(tool, fx.symbolic_trace(variadic), inputs)


def test_pytree_arguments(tool, inputs):
    def program(named, pair):
        return {"sum": named["x"] + pair[0], "rest": (pair[1].neg(), named["x"])}

    x, y = inputs
    arguments = ({"x": x}, [y, x + 1])
    assert_round_trips(tool, make_fx(program)(*arguments), arguments)


def test_export_with_shuffling_graphs(tool, inputs):
    module = fx.symbolic_trace(lambda x, y: (x - y, x.sin()))
    spec = pytree.tree_structure(inputs)
    vars(module).update(
        _in_shuffle_graph=lambda first, second: (second, first),
        _out_shuffle_graph=lambda first, _, difference, sine: (sine, difference + first),
    )
    info = _PyTreeInfo(["a", "b"], spec, spec)
    module.graph.set_codegen(_ExportCodeGen(info, None, None, ["leaf_0", "leaf_1"], None))
    module.recompile()
    assert_round_trips(tool, module, inputs)


def test_export_that_flattens_by_bytecode(tool, inputs):
    module = functional_export.dynamo_graph_capture_for_export(Program(several_results))(*inputs)
    assert "_dynamo_bytecode_flatten" in module.code
    assert_same_result(module, rewrite(tool, module.code), inputs)


def test_boxed_inputs(tool, inputs):
    module = fx.symbolic_trace(arithmetic)
    module.graph.set_codegen(_BoxedCodeGen())
    module.recompile()
    assert_round_trips(tool, module, (list(inputs),))


def test_objects_as_arguments(tool, inputs):
    graph = fx.Graph()
    x, y = graph.placeholder("x"), graph.placeholder("y")
    picked = graph.call_function(pick, (Pair(x, y), Side.RIGHT))
    size = graph.call_function(torch.Size, ([2, 8],))
    large = graph.call_function(operator.mod, (10**30, 7))
    shaped = graph.call_method("view", (graph.call_function(operator.abs, (picked,)), size))
    graph.output(Pair(shaped, large))
    assert_round_trips(tool, fx.GraphModule({}, graph), inputs)


def test_boxed_arguments(tool, inputs):
    graph = fx.Graph()
    call = graph.call_function(total, ([graph.placeholder("x"), graph.placeholder("y")],))
    call.meta["boxed_arg_indices"] = (0,)
    graph.output(call)
    module = fx.GraphModule({}, graph)
    assert_same_result(module, rewrite(tool, module.code), inputs)


def test_metadata_in_docstrings(tool, inputs, monkeypatch):
    module, _ = by_make_fx(Program(indexing), inputs)
    plain = module.print_readable(print_output=False)
    monkeypatch.setenv("FX_GRAPH_SHOW_META", "1")
    assert lines_of(rewrite(tool, module.print_readable(print_output=False))) == lines_of(plain)


def test_colours(tool, inputs):
    module, _ = by_make_fx(Program(constants), inputs)
    coloured = module.print_readable(print_output=False, colored=True)
    assert "\x1b[" in coloured
    assert rewrite(tool, coloured) == rewrite(tool, module.print_readable(print_output=False))


HAND_WRITTEN = {
    "nested": "return (-x + y).sin() * -(2) ** 2, (-2) ** y.round(), 2 ** -x, -x ** 2",
    "reassigned": "x = x + 1\ny, x = x, y\nx = x * y\nreturn x, y",
    "plain_writes": "x += 1\nx[0] = 3\nx[1:, 0] *= y[0, 0]\ny.add_(x)\nreturn x @ y",
    "number_keeps_value": "n = x.size(0)\nm = n\nn += 1\nn *= m\nreturn x * n + m",
    "matmul_rebinds": "old = x\nx @= y;  new = x\nreturn old, new, x",
    "unpacking": "a, (b, c) = x[0], y.split(2)\nv, i = torch.max(b + c, 1)\nreturn a, v, i",
    "shadowing": "a = x[1:]\nslice = a + float('inf')\ninf = slice.clamp(max=1)\nreturn inf[:2]",
    "lines": "z = torch.cat(\n    [x,  # first\n  y],\n    dim=0,\n)\nreturn z \\\n  + 0x10 + 1_0",
    "splats": "parts = [x, y]\nreturn torch.stack([*parts, x], **{'dim': 1})",
    "attribute_write": "x.data = y * 2\nreturn x + (y is not None) + (not x.shape)",
}


@pytest.mark.parametrize("body", HAND_WRITTEN.values(), ids=HAND_WRITTEN)
def test_hand_written_graph(tool, body):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    text = f'def forward(self, x: "f32[4, 4]", y: "f32[4, 4]"):\n{lines}'
    written = rewrite(tool, text)
    assert rewrite(tool, written) == written
    before, after = (list(graph_text.make_inputs(text).values()) for _ in range(2))
    results = graph_text.run(written, after), graph_text.run(text, before)
    torch.testing.assert_close((results[0], after), (results[1], before), rtol=0, atol=0)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_sample_runs_the_same(tool, path):
    text = path.read_text()
    written = rewrite(tool, text)
    ast.parse(written)
    results = [graph_text.run(each, positive="resnet" in path.name) for each in (written, text)]
    torch.testing.assert_close(*results, rtol=0, atol=0)
