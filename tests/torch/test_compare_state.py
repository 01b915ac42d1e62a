"""`compare` and `tune` leave the model, its inputs, the random state and Dynamo as they were."""

import copy
import random
from dataclasses import dataclass

import pytest
import torch
from torch import nn
from trials import compiled, options_of  # noqa: F401

import rewright

RIGHT = "rule right in pre_grad { match aten.neg(aten.neg(x)) rewrite aten.clone(x) }"


@dataclass(slots=True)
class Tally:
    calls: int = 0


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
        self.register_buffer("last", torch.zeros(4))
        self.tally = Tally()

    def forward(self, x, *, history):
        self.tally.calls += 1
        x += self.layers[0].bias
        y = self.layers(x).neg().neg()
        self.last = y.detach().mean(0)
        history.append(y)
        return y


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("trial", [rewright.compare, rewright.tune])
def test_state_is_left_as_it_was(trial):
    model, x, history = Restless(), torch.randn(8, 4), []
    first = model.layers[0]
    gradient = first.weight.grad = torch.ones(4, 4)
    pending = (x * first.bias).sum()
    options = options_of(RIGHT)

    def state():
        return model.state_dict(), x, gradient, torch.get_rng_state()

    before, python_random, last = copy.deepcopy(state()), random.getstate(), model.last
    result = trial(model, (x,), {"history": history}, options=options)
    assert "right" in str(result)
    assert result
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert random.getstate() == python_random
    assert first.weight.grad is gradient
    assert first.bias.grad is None
    assert model.last is last
    assert (history, model.tally.calls, x.requires_grad) == ([], 0, False)
    assert options["pre_grad_custom_pass"].fired == {}
    pending.backward()


@pytest.mark.usefixtures("compiled")
def test_a_whole_training_step_in_a_closure():
    model = nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def step(x):
        model(x).sin().sum().backward()
        optimizer.step()

    before = copy.deepcopy(model.state_dict())
    rule = "rule slope in post_grad { match aten.cos(x) rewrite aten.tanh(x) }"
    result = rewright.compare(step, (torch.randn(8, 4),), options=options_of(rule))
    assert result.culprit == "slope"
    # Each step makes new momentum buffers, and Dynamo guards their identities.
    assert "compiles again in every step" in str(result)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.weight.grad is None
    assert not optimizer.state


@pytest.mark.usefixtures("compiled")
def test_an_input_keeps_its_history():
    source = torch.randn(40, requires_grad=True)
    x = source.exp() - 1
    result = rewright.compare(lambda x: x.relu_().neg().neg(), (x,), options=options_of(RIGHT))
    assert result.agrees
    x.sum().backward()
    torch.testing.assert_close((x, source.grad), (source.exp() - 1, source.exp()))


class Broken(nn.Module):
    def forward(self, x):
        x = x.neg().neg()
        torch._dynamo.graph_break()
        return x.sin()


def test_the_users_compiled_functions_are_not_disturbed(compiled):  # noqa: F811
    model, x = nn.Sequential(nn.Tanh()), torch.randn(4)
    theirs = torch.compile(model)
    theirs(x)
    rule = "rule wrong in pre_grad { match aten.tanh(x) rewrite aten.sin(x) }"
    assert rewright.compare(theirs, (x,), options=options_of(rule)).culprit == "wrong"
    compiled.clear()
    torch.testing.assert_close(theirs(x), x.tanh())
    assert not compiled


def test_a_later_compilation_is_as_if_it_were_the_first(compiled):  # noqa: F811
    """Dynamo's limit would be spent, and another shape would make the graphs dynamic."""
    model = Broken()
    with torch._dynamo.config.patch(recompile_limit=1):
        assert rewright.compare(model, (torch.randn(4),), options=options_of(RIGHT)).agrees
        compiled.clear()
        torch.compile(model)(torch.randn(5))
    assert [len(each.graph.find_nodes(op="placeholder")) for each in compiled] == [1, 1]


def test_no_cached_graph_hides_a_rule_or_is_spoiled():
    """With the whole of Inductor and its caches. Products need no kernel to be built."""

    def products(a, b):
        return a @ b @ b

    options = options_of("rule swap once { match (a @ b) @ c rewrite c @ (a @ b) }")
    a, b = torch.randn(2, 6, 6)
    wrong = torch.compile(products, options=options)(a, b)
    assert not torch.allclose(wrong, products(a, b))
    assert rewright.compare(products, (a, b), options=options).culprit == "swap"
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(products, options=options)(a, b), wrong)
