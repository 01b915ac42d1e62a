"""The disk cache of a pipeline."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from fx_graphs import aten, calls, traced
from torch import nn
from torch.testing import assert_close

import rewright

X = torch.randn(2, 4)


class Model(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.q, self.k = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.q(x).sin() * self.k(x)


def sine_to_cosine(graph):
    for node in graph.find_nodes(op="call_function", target=aten.sin.default):
        with graph.inserting_before(node):
            node.replace_all_uses_with(graph.call_function(aten.cos.default, node.args))
        graph.erase_node(node)


def freezing(folder, *customs, **others):
    steps = ["lift-params", *customs, "freeze", "std/frozen.rw"]
    return rewright.Pipeline(pre_grad=steps, cache=folder, **others)


def run(pipeline, model=None):
    return pipeline.run(torch.export.export(model or Model(), (X,)), "pre_grad")


def report(folder):
    result = run(freezing(folder, rewright.CustomPass(sine_to_cosine, "A")))
    return f"{result.cache} {result.fired} {result.module.code}"


def test_another_process_hits_and_gets_the_same_module(tmp_path):
    first = report(tmp_path)
    program = f"import sys, {__name__} as tests; print(tests.report(sys.argv[1]), end='')"
    command = [sys.executable, "-c", program, tmp_path]
    second = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
    assert first.startswith("miss {'concat_linear_weights': 1}")
    assert second == first.replace("miss", "hit", 1)


def test_the_key_has_each_identity_and_the_weights_that_a_custom_pass_could_read(tmp_path):
    graphs = []

    def custom(graph):
        graphs.append(graph)
        sine_to_cosine(graph)

    def use(step, seed=0, **others):
        model = Model(seed)
        graphs.clear()
        result = run(freezing(tmp_path, step, **others), model)
        assert_close(result.module(X), model.q(X).cos() * model.k(X))
        assert bool(graphs) == (result.cache != "hit")
        return result.cache

    a, b = (rewright.CustomPass(custom, identity) for identity in "AB")
    assert [use(step) for step in (a, a, b, custom, custom)] == [
        *("miss", "hit", "miss", "bypass", "bypass")
    ]
    assert use(a, seed=1) == "miss"
    assert use(a, joint=[b]) == "miss"
    assert use(a, joint=[custom]) == "bypass"


def test_a_hit_folds_the_weights_of_the_model_at_hand(tmp_path):
    pipeline = freezing(tmp_path)
    for model in (Model(0), Model(1)):
        result = run(pipeline, model)
        assert calls(result.module).count(aten.linear.default) == 1
        assert_close(result.module(X), model(X))
    assert pipeline.cache_counts == {"hit": 1, "miss": 1, "bypass": 0}


def new_weight(graph):
    (node,) = graph.find_nodes(op="get_attr")
    setattr(graph.owning_module, node.target, torch.ones(4))


def written_weight(graph):
    next(graph.owning_module.buffers()).mul_(1)


def note(graph):
    graph.output_node().meta["note"] = 1


def local_function(graph):
    (node,) = graph.find_nodes(op="call_function", target=aten.mul.Tensor)
    node.target = lambda x, w: x * w


@pytest.mark.parametrize("custom", [new_weight, written_weight, note, local_function])
def test_what_an_entry_cannot_hold_is_not_stored(tmp_path, custom):
    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("w", torch.ones(4))

        def forward(self, x):
            return x * self.w

    module = traced(Scale(), X, mode="real")
    pipeline = rewright.Pipeline(joint=[rewright.CustomPass(custom, "1")], cache=tmp_path)
    for _ in range(2):
        assert_close(pipeline.run(module, "joint").module(X), X)
    assert pipeline.cache_counts == {"hit": 0, "miss": 0, "bypass": 2}


def test_the_key_has_the_identity_of_each_extern(rules, tmp_path):
    path = rules("""
        extern ask() -> bool
        rule r { match aten.sin(x) where ask() rewrite aten.cos(x) }
    """)
    module = traced(lambda x: x.sin(), X)

    def use(answer):
        ask = rewright.Extern(lambda: answer, str(answer))
        step = rewright.Pass(path, "joint", externs={"ask": ask})
        result = rewright.Pipeline(joint=[step], cache=tmp_path / "cache").run(module, "joint")
        return result.cache, result.fired

    assert list(map(use, [True, False, True])) == [
        ("miss", {"r": 1}),
        ("miss", {}),
        ("hit", {"r": 1}),
    ]
