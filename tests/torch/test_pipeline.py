"""Pipelines on live modules: signature passes, freezing and custom passes."""

import copy
import random

import pytest
import torch
import transformers
from fx_graphs import (
    NEGATED_SUM,
    RECORDED,
    assert_values_are_true,
    aten,
    calls,
    only,
    record,
    state_of,
    traced,
)
from torch import nn
from torch._functorch.aot_autograd import aot_export_module
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

import rewright

X, Y = torch.randn(2, 4), torch.randn(2, 4)


class Stateful(nn.Module):
    """It reads `linear`, writes `count`, returns a view of `shown`, and has effects."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("shown", torch.randn(4))
        self.register_buffer("count", torch.zeros(1))

    def forward(self, x, y):
        self.count.add_(1)
        return record(-record(self.linear(x)) + y) * self.count, self.shown[1:]


def run(steps, module, stage="pre_grad", **marks):
    result = rewright.Pipeline(**{stage: steps}).run(module, stage, **marks)
    result.module.graph.lint()
    return result


def call(result, **inputs):
    """The outputs, without any token."""
    values = {"token": torch.empty(0), **result.params, **inputs}
    return result.module(*(values[name] for name in result.inputs))["token" in result.inputs :]


def attributes(module):
    return [node.target for node in module.graph.find_nodes(op="get_attr")]


def with_statistics(model):
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.running_mean, layer.running_var, layer.weight, layer.bias):
                tensor.data.uniform_(0.5, 1.5)
    return model.eval()


def test_a_frozen_resnet_18_has_no_batch_norm():
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512]
    )
    model = with_statistics(transformers.ResNetForImageClassification(config))
    images = torch.randn(2, 3, 32, 32)
    result = run(["freeze", "std/frozen.rw"], torch.export.export(model, (images,)))
    assert result.fired == {"fold_batch_norm": 20}
    assert {str(target).split(".")[1] for target in calls(result.module) if callable(target)} == {
        *("conv2d", "relu", "max_pool2d", "add_", "adaptive_avg_pool2d", "flatten", "linear")
    }
    assert len(result.module.state_dict()) == 2 * 21
    expected = model(images).logits
    assert_close(result.module(images).logits, expected, rtol=1e-4, atol=1e-4)


class Projections(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = nn.Linear(4, 8), nn.Linear(4, 8), nn.Linear(4, 2)

    def forward(self, x):
        return (self.q(x) @ self.k(x).t()).softmax(-1) @ self.v(x)


@pytest.mark.parametrize("stage", ["pre_grad", "post_grad"])
def test_frozen_projections_become_one_product(stage):
    model = Projections()
    program = torch.export.export(model, (X,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    if stage == "post_grad":
        program = program.run_decompositions()
    result = run(["freeze", "std/frozen.rw"], program, stage)
    assert sum(result.fired.values()) == 1
    assert sorted(tensor.numel() for tensor in result.module.state_dict().values()) == [18, 72]
    assert aten.cat.default not in calls(result.module)
    longer = torch.randn(5, 4)
    assert_close(result.module(longer), model(longer))


def test_what_is_written_or_returned_is_not_frozen():
    program = torch.export.export(Stateful(), (X, Y))
    result = run(["lift-params", "freeze"], program, static="y")
    assert sorted(attributes(result.module)) == ["linear.bias", "linear.weight"]
    assert sorted(result.inputs[:2]) == ["count", "shown"]
    assert result.inputs[2:] == ["x", "y"]
    assert result.static_inputs == [0, 1, 3]


def test_a_later_pipeline_knows_what_a_called_module_may_write():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.called = nn.Linear(4, 4)
            self.other = nn.Parameter(torch.randn(4))

        def forward(self, x):
            return self.called(x) @ self.called.weight.t() + self.other

    model = Tied()
    lifted = run(["lift-params"], torch.fx.symbolic_trace(model))
    result = run(["freeze"], lifted.module, "joint", params=lifted.params)
    assert (result.inputs, attributes(result.module)) == (["called_weight", "x"], ["other"])


def test_a_pipeline_can_be_copied(rules):
    pipeline = copy.deepcopy(rewright.Pipeline(joint=[rules(NEGATED_SUM)]))
    assert pipeline.run(traced(lambda x, y: -x + y, X, Y), "joint").fired == {"negated_sum": 1}


def test_only_what_cannot_change_is_folded():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("w", torch.ones(4))
            self.register_buffer("state", torch.ones(2, 4))
            self.register_buffer("row", self.state[0])

        def forward(self, x):
            total = (self.w * 2).add_(x[0])
            self.state.mul_(2)
            return total + self.row.exp() + self.w.sin(), self.w.cos(), self.w.bernoulli() * 0

    module = traced(Model(), X, mode="real")
    result = run("freeze", module)
    assert set(calls(module)) - set(calls(result.module)) == {aten.sin.default}
    model = Model()
    model.state.mul_(2)
    for _ in range(2):
        assert_close(result.module(X), model(X))


def test_lifting_and_tokens_agree_with_pytorch():
    class Model(nn.Linear):
        def forward(self, x):
            return (record(super().forward(x)),)

    model = Model(4, 4)
    theirs, signature = aot_export_module(model, (X,), trace_joint=False)
    result = run(["lift-params", "thread-effects"], torch.export.export(model, (X,)))
    assert len(signature.input_tokens) == 1
    assert result.inputs == ["token", *signature.parameters, "x"]
    assert result.static_inputs == [1, 2]
    arguments = torch.empty(0), model.weight, model.bias, X
    assert_close(result.module(*arguments), theirs(*arguments))
    assert_values_are_true(result.module, *arguments)

    back = run("drop-tokens", result.module)
    assert (back.inputs, back.static_inputs) == (["weight", "bias", "x"], [0, 1])
    assert_close(back.module(*arguments[1:]), model(X))


def test_static_inputs_keep_their_identity_in_any_order_of_passes(rules):
    model = Stateful()
    program = torch.export.export(model, (X, Y)).module()
    choices = ["lift-params", "thread-effects", "drop-tokens", "freeze", lambda graph: None]
    choices.append(rewright.Pass(rules(NEGATED_SUM), "pre_grad", mutation="precise"))
    before = state_of(program.graph)
    generator = random.Random(0)

    def effects_of(function):
        model.count.zero_()
        RECORDED.clear()
        return list(function()), list(RECORDED)

    expected = effects_of(lambda: model(X, Y))
    for _ in range(40):
        steps = generator.choices(choices, k=generator.randrange(7))
        result = run(steps, program, static=["y"])
        static = {result.inputs[position] for position in result.static_inputs}
        assert static == set(result.inputs) - {"x", "token"}, steps
        assert set(result.params) == static - {"y"}, steps
        assert_close(effects_of(lambda: call(result, x=X, y=Y)), expected)  # noqa: B023
    assert state_of(program.graph) == before


def test_inputs_are_frozen_with_the_values_that_are_given():
    module = traced(lambda w, x: x * w.exp(), X, Y)
    result = run("freeze", module, "post_grad", params={"w_1": X})
    assert (result.inputs, calls(result.module)) == (["x_1"], [aten.mul.Tensor])
    assert_close(result.module(Y), Y * X.exp())


def test_flattening_a_tensor_subclass():
    pair = TwoTensor(X, Y)
    module = torch.export.export(nn.Bilinear(4, 4, 2), (X, pair)).module()
    result = run(rewright.Flatten("input2"), module, static="input2")
    assert (result.inputs, result.static_inputs) == (["input1", "input2_a", "input2_b"], [1, 2])
    assert_close(result.module(X, X, Y)[0].b, module(X, pair).b)


def test_flattening_a_nested_list():
    module = torch.fx.symbolic_trace(lambda xs, y: torch.cat(xs[0]) + xs[1] * y)
    xs, y = module.graph.find_nodes(op="placeholder")
    xs.meta["val"], y.meta["val"] = [[X[0], Y[0]], 3], torch.ones(8)
    result = run([rewright.Flatten("xs"), rewright.Flatten("xs_0")], module, static="xs")
    assert (result.inputs, result.static_inputs) == (["xs_0_0", "xs_0_1", "xs_1", "y"], [0, 1])
    assert_close(result.module(X[0], Y[0], 3, 2), module([[X[0], Y[0]], 3], 2))


def test_steps_run_in_order_and_a_custom_pass_need_not_set_values(rules):
    def negate_sine(graph):
        (sine,) = graph.find_nodes(op="call_function", target=aten.sin.default)
        with graph.inserting_after(sine):
            negated = graph.call_function(aten.neg.default, (sine,))
        sine.replace_all_uses_with(negated, lambda user: user is not negated)

    module = traced(lambda x, y: (x.sin() + y).t(), X, Y)
    only(module, aten.add.Tensor).meta["stack_trace"] = "model.py"
    path = rules(NEGATED_SUM)
    assert run([path, negate_sine], module).fired == {}
    result = run([negate_sine, path], module)
    assert result.fired == {"negated_sum": 1}
    assert only(result.module, aten.sub.Tensor).meta["stack_trace"] == "model.py"
    assert_close(result.module(X, Y), (Y - X.sin()).t())
    assert_values_are_true(result.module, X, Y)


def test_subgraphs_and_modes_are_kept():
    class Model(nn.Linear):
        def forward(self, x):
            with torch.no_grad(), torch.autocast("cpu"):
                y = (x @ self.weight.exp()).float()
            return torch.cond(x.sum() > 0, lambda y: y + self.bias, lambda y: y.cos(), (y,))

    model = Model(4, 4)
    result = run(["freeze", lambda graph: None], torch.export.export(model, (X,)))
    for x in (X.abs(), -X.abs()):
        assert_close(result.module(x), model(x))


def test_an_exception_in_a_custom_pass_is_the_cause():
    with pytest.raises(rewright.Error, match="ZeroDivisionError") as caught:
        run([lambda graph: 1 / 0], traced(torch.sin, X))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("steps", "marks", "message"),
    [
        (["frieze"], {}, "'frieze' is not a step"),
        ([], {"static": ["z"]}, "'z' is not an input: the inputs are x_1"),
        ([rewright.Flatten("z")], {}, "cannot flatten z: the inputs are x_1"),
        ([rewright.Flatten("x_1")], {}, "it is no list, tuple or traceable tensor subclass"),
        ([rewright.Pass([], "joint")], {}, "a joint pass cannot be a step of pre_grad"),
        (
            [rewright.Pass([], "pre_grad", mutation=mode) for mode in ("off", "precise")],
            {},
            "pre_grad has off and precise",
        ),
        (
            [rewright.Pass([], "pre_grad", mutation=mode) for mode in ("barrier", "precise")],
            {},
            "pre_grad has barrier and precise",
        ),
    ],
)
def test_wrong_arguments(steps, marks, message):
    with pytest.raises(rewright.Error, match=message):
        run(steps, traced(lambda x: x.sin(), X), **marks)
