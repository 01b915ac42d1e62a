"""The signature passes on graph text, against what PyTorch does to the same programs."""

import json
import random
import re
import subprocess
from collections import namedtuple
from pathlib import Path

import graph_text
import pytest
import torch
from torch._functorch.aot_autograd import aot_module_simplified
from torch._higher_order_ops.effects import has_effects
from torch._inductor.freezing import replace_params_with_constants

ROOT = Path(__file__).resolve().parents[2]
aten = torch.ops.aten

Outcome = namedtuple("Outcome", "text inputs static")


@pytest.fixture
def opt(tool):
    def run(text, passes, *words, stage="pre_grad"):
        command = [tool, "opt", "-", "--stage", stage, "--stats", "-", *words]
        command += [f"--pass={name}" for name in passes.split()]
        done = subprocess.run(command, input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        start = done.stdout.rindex("\n{\n") + 1
        stats = json.loads(done.stdout[start:])
        return Outcome(done.stdout[:start], stats["inputs"], stats["static_inputs"])

    return run


def text_of(module):
    return module.print_readable(print_output=False, include_stride=True, include_device=True)


def input_names(module):
    return [node.name for node in module.graph.find_nodes(op="placeholder")]


class Model(torch.nn.Module):
    """It reads `scale`, writes `count`, and returns a view of `table`."""

    def __init__(self, prints=False):
        super().__init__()
        self.prints = prints
        self.scale = torch.nn.Parameter(torch.randn(4))
        self.table = torch.nn.Parameter(torch.randn(2, 4))
        self.shift = torch.nn.Buffer(torch.randn(4))
        self.count = torch.nn.Buffer(torch.zeros(4))

    def forward(self, x, fixed):
        y = x * self.scale + self.table[0] + self.shift
        if self.prints:
            aten._print("one")
        self.count.add_(y)
        if self.prints:
            aten._print("two")
        return (y + fixed, self.table[1])


def pre_grad(model, *inputs):
    """A module whose graph reads the model's tensors as attributes."""
    module = torch.export.export(model, inputs).module(check_guards=False)
    module.graph.set_codegen(torch.fx.graph.CodeGen())
    module.recompile()
    return module


def lower(module, inputs, static=(), inspect=lambda graph, metadata: None):
    """The graph that AOTAutograd hands to a compiler, and its static positions."""
    seen = []

    def compiler(graph, _):
        metadata = torch._guards.TracingContext.get().fw_metadata
        seen.append((graph, text_of(graph), list(metadata.static_input_indices)))
        inspect(graph, metadata)
        return graph

    # What Dynamo would leave on the module to say which inputs are static.
    module.meta["dynamo_compile_id"] = None
    module._param_name_to_source = {
        name: torch._dynamo.source.LocalSource(name) for name in module.state_dict()
    }
    for node in module.graph.find_nodes(op="placeholder"):
        node._dynamo_source = torch._dynamo.source.LocalSource(node.name)
        node.meta["tensor_dict"] = {"_dynamo_static_input_type": node.name in static}
    with torch.no_grad(), torch._guards.tracing(torch._guards.TracingContext(None)):
        aot_module_simplified(module, inputs, compiler, keep_inference_input_mutations=True)
    return seen[0]


@pytest.fixture
def inputs():
    return [torch.randn(4), torch.randn(4)]


def test_lifting_agrees(opt, inputs):
    module = pre_grad(Model(), *inputs)
    lifted = opt(text_of(module), "lift-params", "--static=fixed")
    theirs, _, static = lower(module, inputs, static=["fixed"])
    assert lifted.inputs == [*module.state_dict(), "x", "fixed"]
    assert lifted.static == static == [0, 1, 2, 3, 5]

    def flat():
        return [tensor.clone() for tensor in [*module.state_dict().values(), *inputs]]

    torch.testing.assert_close(graph_text.run(lifted.text, flat()), tuple(theirs(*flat())))


def effects(text):
    return re.findall(r"with_effects\(\w+, (.*)\)", text)


def test_tokens_agree(opt, inputs, capfd):
    module = pre_grad(Model(prints=True), *inputs)
    threaded = opt(text_of(module), "lift-params thread-effects", "--static=fixed")
    theirs, their_text, static = lower(module, inputs, static=["fixed"])
    assert threaded.static == [1, 2, 3, 4, 6]
    if torch.__version__ >= "2.14":  # 2.10 does not move the positions past the token
        assert static == threaded.static
    assert effects(threaded.text) == effects(their_text) != []

    flat = [torch.tensor([]), *module.state_dict().values(), *inputs]
    capfd.readouterr()
    ours = graph_text.run(threaded.text, [tensor.clone() for tensor in flat])
    assert capfd.readouterr().out == "one\ntwo\n"
    torch.testing.assert_close(ours, tuple(theirs(*[tensor.clone() for tensor in flat])))

    # PyTorch's own graph loses its token as when PyTorch takes it away. The positions that PyTorch
    # then reports are not compared: 2.14.1 does not move them back.
    names = input_names(theirs)
    dropped = opt(their_text, "drop-tokens", "--static", ",".join(names[1:5] + names[6:]))
    with torch._functorch.config.patch(unlift_effect_tokens=True):
        unlifted, unlifted_text, _ = lower(module, inputs, static=["fixed"])
    assert (dropped.inputs, dropped.static) == (input_names(unlifted), [0, 1, 2, 3, 5])
    expected = unlifted(*[tensor.clone() for tensor in flat[1:]])
    actual = graph_text.run(dropped.text, [tensor.clone() for tensor in flat[1:]])
    torch.testing.assert_close(actual, tuple(expected))
    again = opt(unlifted_text, "thread-effects")
    assert (again.inputs, effects(again.text)) == (["token", *names[1:]], effects(their_text))


def test_the_ops_that_get_a_token_are_those_that_pytorch_gives_one(opt):
    """Of all the ops of the shipped schemas that some rule file calls stateful."""
    declarations = "".join(path.read_text() for path in ROOT.glob("rules/torch/*.rw"))
    blocks = re.findall(r"(?m)^op ([\w:.,\s]+)\{[^}]*\bstateful\b", declarations)
    samples = {"Tensor": "x", "List[Tensor]": "[x]", "str": "'s'", "bool": "True"}
    ops = []
    for namespace, name in re.findall(r"(aten|prims)::(\w+)", " ".join(blocks)):
        packet = getattr(getattr(torch.ops, namespace), name, None)
        ops += [getattr(packet, overload) for overload in (packet.overloads() if packet else [])]
    lines = []
    for op in ops:
        given = [a for a in op._schema.arguments if not a.has_default_value()]
        values = [
            samples.get(
                str(a.type),
                "[1]" if "List" in str(a.type) else "None" if "Opt" in str(a.type) else "1",
            )
            for a in given
        ]
        arguments = ", ".join(f"{a.name}={v}" for a, v in zip(given, values, strict=True))
        lines.append(f"    torch.ops.{op}({arguments})\n")
    text = opt(f"def forward(self, x):\n{''.join(lines)}    return x", "thread-effects").text
    wrapped = set(re.findall(r"with_effects\(\w+, torch\.ops\.([\w.]+)", text))
    # PyTorch 2.10 does not keep the checks of linear algebra in order.
    expected = {str(op) for op in ops if has_effects(op)} | {"aten._linalg_check_errors.default"}
    assert len(ops) > 20
    assert wrapped == expected


def test_freezing_agrees(opt, inputs):
    module = pre_grad(Model(), *inputs)
    parameters = list(module.state_dict().values())
    kept = []

    def freeze(graph, metadata):
        kept.extend(input_names(graph)[: len(parameters)])
        replace_params_with_constants(graph, parameters, metadata)

    theirs, text, _ = lower(module, inputs, inspect=freeze)
    fixed = input_names(theirs)[-1]
    frozen = opt(text, "freeze", "--params", ",".join(kept), "--static", fixed, stage="joint")
    assert frozen.inputs == input_names(theirs) == [kept[1], kept[3], *frozen.inputs[2:]]
    assert frozen.static == [0, 1, 3]
    assert opt(text_of(module), "lift-params freeze").inputs == ["table", "count", "x", "fixed"]

    root = torch.nn.Module()
    vars(root).update(zip(kept, parameters, strict=True))
    flat = [parameters[1], parameters[3], *inputs]
    ours = graph_text.load(frozen.text, root)(*[tensor.clone() for tensor in flat])
    torch.testing.assert_close(ours, tuple(theirs(*[tensor.clone() for tensor in flat])))


class Branching(Model):
    def forward(self, x, fixed):
        y, row = super().forward(x * 1, fixed)
        return (torch.cond(y.sum() > 0, lambda t: t.sin() * 1, lambda t: t.cos(), (y,)) + 1, row)


def as_exported(model, inputs):
    return text_of(torch.export.export(model, tuple(inputs)).module(check_guards=False))


def as_dynamo_renames_inputs(model, inputs):
    text = text_of(pre_grad(model, *inputs))
    text = re.sub(r"(def forward\(self, )x(:.*\n)", r"\1L_x_\2        x = L_x_\n", text, count=1)
    assert "L_x_" in text
    return text


def as_printing_in_a_branch(model, inputs):
    text = text_of(pre_grad(model, *inputs))
    return re.sub(r"(?m)^( {12})return", r"\1torch.ops.aten._print('branch')\n\1return", text)


@pytest.mark.parametrize("write", [as_exported, as_dynamo_renames_inputs, as_printing_in_a_branch])
def test_any_sequence_of_passes_runs_and_computes_the_same(opt, rules, inputs, capfd, write):
    model = Branching().requires_grad_(False)
    source = write(model, inputs).replace(
        "        add_:", "        aten._print('a')\n        add_:"
    )
    source = source.replace(" aten._print", " torch.ops.aten._print")
    words = ("-r", rules("rule drop_mul_one { match x * 1 rewrite x }"))

    def observe(outcome):
        root = torch.nn.Module()
        vars(root).update({name: value.clone() for name, value in model.state_dict().items()})
        values = vars(root) | {"token": torch.tensor([]), "x": inputs[0], "L_x_": inputs[0]}
        values["fixed"] = root.fixed = inputs[1]
        capfd.readouterr()
        outputs = graph_text.load(outcome.text, root)(*[values[name] for name in outcome.inputs])
        return [*outputs["token" in outcome.inputs :], root.count], capfd.readouterr().out

    start = opt(source, "", "--params=fixed")
    expected, printed = observe(start)
    assert printed.startswith("a\n")
    for seed in range(15):
        generator = random.Random(seed)
        passes = generator.choices(["lift-params", "thread-effects", "drop-tokens", "freeze"], k=5)
        stepwise = start
        for name in passes:
            stepwise = opt(stepwise.text, name, *(words if generator.random() < 0.3 else ()))
        at_once = opt(source, " ".join(passes), "--params=fixed", *words)
        assert at_once[1:] == stepwise[1:], passes
        for outcome in (at_once, stepwise):
            static = [name for name in outcome.inputs if name not in ("x", "L_x_", "token")]
            assert [outcome.inputs[i] for i in outcome.static] == static, passes
            actual, output = observe(outcome)
            torch.testing.assert_close(actual, expected)
            assert output == printed, passes
